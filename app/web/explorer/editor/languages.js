// Highlighting. The colours are in styles/editor.css.

import {
  cpp,
  Decoration,
  EditorView,
  HighlightStyle,
  json,
  simpleMode,
  StreamLanguage,
  syntaxHighlighting,
  tags,
} from "../../vendor/editor.js";

const STRING = [/"(?:[^"\\]|\\.)*"?/, "string"];
const COMMENT = [/\/\/.*|\/\*.*?\*\//, "comment"];
const NUMBER = [/-?(?:0[xfd][\da-fA-F]+|\d+(?:\.\d*)?(?:e[-+]?\d+)?)/, "number"];
const WORD = [/[\w$]+/, null];
const TYPE = /(?:[iuf](?:8|16|32|64)|bf16|tf32|bool|ptr|array|vec|matrix|barrier|token)\b(?!\.)/;

function language(...rules) {
  return StreamLanguage.define(simpleMode({ start: rules.map(([regex, token]) => ({ regex, token })) }));
}

/** To JSON an op's name is a string like any other, but a reader looks for it first. */
function opNames({ state, visibleRanges }) {
  const marks = visibleRanges.flatMap(({ from, to }) =>
    Array.from(state.sliceDoc(from, to).matchAll(/(?<="op": ?)"[\w.]+"/g), ({ index, 0: name }) =>
      Decoration.mark({ class: "op-name" }).range(from + index, from + index + name.length),
    ),
  );
  return Decoration.set(marks);
}

export const LANGUAGES = {
  json: [json(), EditorView.decorations.of(opNames)],
  cuda: StreamLanguage.define(cpp),
  listing: language(
    STRING,
    [/(^\s{2,}|= )([a-z_]+\.\w+)/, [null, "keyword"]],
    [/[a-z_]+\.\w+/, "type"],
    [TYPE, "type"],
    [/\w+(?==)/, "property"],
    NUMBER,
    WORD,
  ),
  ptx: language(
    COMMENT,
    STRING,
    [/@!?%\w+|\$\w+/, "labelName"],
    [/%[\w.]+/, "property"],
    [/\.[\w:]+/, "type"],
    [/[a-z][a-z\d]*(?=[.;]|\s+[%$\d])/, "keyword"],
    NUMBER,
    WORD,
  ),
  sass: language(
    COMMENT,
    STRING,
    [/@!?U?P\w+|\.L_\w+/, "labelName"],
    [/(?:U?[RP](?:\d+|Z|T)|SR_[\w.]+)\b/, "property"],
    [/\.\w+/, "type"],
    [/[A-Z][A-Z\d_]+\b/, "keyword"],
    NUMBER,
    WORD,
  ),
};

export const highlighting = syntaxHighlighting(
  HighlightStyle.define([
    { tag: tags.keyword, class: "keyword" },
    { tag: [tags.typeName, tags.standard(tags.variableName)], class: "type" },
    { tag: [tags.number, tags.bool, tags.null, tags.atom], class: "number" },
    { tag: tags.string, class: "string" },
    { tag: tags.propertyName, class: "property" },
    { tag: [tags.comment, tags.meta], class: "comment" },
    { tag: tags.labelName, class: "label" },
  ]),
);
