// Two builds of the kernel, side by side. A has the page's own settings.

import { watch } from "../common/cell.js";
import { byId, el, fill, table } from "../common/dom.js";
import { count } from "../common/words.js";
import { problemItems } from "../editor/problems.js";
import { TextPane } from "../editor/view.js";
import { build, compared, kernel, otherBuild, otherSettings, settings, tab, TEXTS } from "../state.js";
import { linesOnlyIn, opcodeCounts } from "./instructions.js";
import { showText } from "./panes.js";
import { FIGURES } from "./resources.js";
import { settingsControls } from "./settings.js";

const MOST_OPCODES = 12;

export function mountCompare(service) {
  const figures = el("div", { class: "differences" });
  const sides = [side("A", settings, service), side("B", otherSettings, service)];
  const choice = el(
    "div",
    { class: "chips", role: "group", "aria-label": "Text to compare" },
    Object.keys(TEXTS).map(chip),
  );
  const legend = el("small", {}, "Marked lines are on one side only, whatever their registers.");
  fill(
    byId("compare"),
    figures,
    el("div", { class: "bar" }, choice, legend),
    el(
      "div",
      { class: "sides" },
      sides.map(({ section }) => section),
    ),
  );

  watch([build, otherBuild, compared, tab], (first, second, chosen, shown) => {
    if (shown !== "compare") return;
    const name = textToCompare(chosen, kernel.value);
    sides[0].show(name, first, second);
    sides[1].show(name, second, first);
    const isReady = Boolean(first.sites && second.sites);
    const isRefused = Boolean(first.refusal || second.refusal);
    figures.classList.toggle("outdated", !isReady && !isRefused);
    if (isReady)
      fill(figures, resourceTable(first.answer, second.answer), opcodeList(name, first.answer, second.answer));
    else if (isRefused) fill(figures, el("p", {}, "The figures come once both sides compile."));
  });
}

function chip(name) {
  const button = el("button", { onclick: () => compared.set(name) }, TEXTS[name]);
  watch([compared, kernel], (chosen, typed) => {
    button.hidden = !typed.form.texts.includes(name);
    button.ariaPressed = textToCompare(chosen, typed) === name;
  });
  return button;
}

function textToCompare(chosen, { form }) {
  return form.texts.includes(chosen) ? chosen : "sass";
}

function side(letter, chosen, service) {
  const bar = el("div", { class: "bar settings" }, el("h2", {}, letter), settingsControls(chosen, service));
  const problems = el("ul", { class: "problems" });
  const section = el("section", { class: "pane", "aria-label": `Side ${letter}` }, bar, problems);
  const editors = Object.keys(TEXTS).map((name) => {
    const parent = section.appendChild(el("div", { class: "editor" }));
    return { name, parent, pane: new TextPane(parent, name, `${TEXTS[name]} of side ${letter}`) };
  });

  function show(name, own, other) {
    const texts = [own, other].map(({ answer }) => answer?.[name]);
    const lines = texts.includes(undefined) ? [] : linesOnlyIn(...texts);
    const marks = new Map(lines.map((line) => [line, { kind: `only-${letter.toLowerCase()}` }]));
    fill(problems, own.refusal && problemItems(own));
    for (const editor of editors) {
      editor.parent.hidden = editor.name !== name;
      if (editor.name === name) showText(section, editor.pane, name, own, marks);
    }
  }
  return { section, show };
}

function resourceTable(first, second) {
  const printed = (answer) => FIGURES.map(([, read, print]) => print(read(answer)));
  const changes = FIGURES.map(([, read, print]) => signed(read(second) - read(first), print));
  const rows = [
    ["A", ...printed(first)],
    ["B", ...printed(second)],
    ["Change", ...changes],
  ];
  return table({ "aria-label": "Resources" }, ["Side", ...FIGURES.map(([name]) => name)], rows);
}

function opcodeList(shown, first, second) {
  const name = shown === "ptx" ? "ptx" : "sass";
  const before = opcodeCounts(name, first[name]);
  const after = opcodeCounts(name, second[name]);
  const changes = [...new Set([...before.keys(), ...after.keys()])]
    .map((opcode) => ({ opcode, change: (after.get(opcode) ?? 0) - (before.get(opcode) ?? 0) }))
    .filter(({ change }) => change)
    .sort((one, other) => Math.abs(other.change) - Math.abs(one.change));
  const items = changes
    .slice(0, MOST_OPCODES)
    .map(({ opcode, change }) => el("code", {}, `${opcode} ${signed(change, count)}`));
  const more = changes.length > MOST_OPCODES && `and ${changes.length - MOST_OPCODES} more`;
  const lead = changes.length
    ? `B's ${TEXTS[name]} against A's:`
    : `Both have the same ${TEXTS[name]} opcodes, as often.`;
  return el("p", { class: "opcodes" }, lead, items, more);
}

function signed(change, print) {
  return change ? `${change > 0 ? "+" : "−"}${print(Math.abs(change))}` : "–";
}
