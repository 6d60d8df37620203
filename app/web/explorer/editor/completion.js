// Completion in a kernel's JSON: fields, ops, listed values, types, and the names that are in scope.

import { autocompletion, findNodeAtOffset, getLocation, snippet, startCompletion } from "../../vendor/editor.js";
import { el, prose } from "../common/dom.js";
import { child, nearest } from "../kernel/syntax.js";
import { kernel } from "../state.js";
import { Schemas } from "./schema.js";

export function completion(described) {
  const schemas = new Schemas(described);
  return autocompletion({ override: [(context) => complete(context, schemas)], icons: false, interactionDelay: 0 });
}

function complete(context, schemas) {
  const { tree } = kernel.value.syntax;
  const here = tree && findNodeAtOffset(tree, context.pos);
  const isQuoted = here?.type === "string" && here.offset < context.pos;
  const word = context.matchBefore(/[\w.]*/);
  if (!tree || !(isQuoted || word.text || context.explicit)) return null;

  const { path, isAtPropertyKey } = getLocation(kernel.value.text, context.pos);
  const owner = nearest(tree, path.slice(0, -1));
  const offers = isAtPropertyKey
    ? fields(schemas.at(tree, path.slice(0, -1)), owner)
    : schemas.at(tree, path).flatMap((schema) => values(schema, schemas, owner));
  const options = offers.map(({ label, about, template }) => ({
    label,
    info: about && (() => el("div", {}, prose(about))),
    apply: (view, option, from, to) => insert(view, option, template, isQuoted ? from - 1 : from, to),
  }));
  return { from: isQuoted ? here.offset + 1 : word.from, options, validFor: /^[\w.]*$/ };
}

/** Replaces the whole token, with its quotes. If that leaves a gap to fill, its completions open at once. */
function insert(view, option, template, from, to) {
  const rest = /^[\w.-]*"?/.exec(view.state.sliceDoc(to, view.state.doc.lineAt(to).to))[0];
  const hasColon = /^\s*:/.test(view.state.sliceDoc(to + rest.length, to + rest.length + 2));
  const wanted = hasColon ? quoted(option.label) : template;
  // Inside its quotes a word leaves the gaps around it intact, so Tab still goes on to the next.
  const isInside = wanted === quoted(option.label) && rest.endsWith('"') && view.state.sliceDoc(from, from + 1) === '"';
  if (isInside) snippet(wanted.slice(1, -1))(view, option, from + 1, to + rest.length - 1);
  else snippet(wanted)(view, option, from, to + rest.length);
  if (wanted.includes("#{}")) startCompletion(view);
}

function fields(choices, owner) {
  const properties = choices.flatMap((schema) => Object.entries(schema.properties ?? {}));
  return properties
    .filter(([name]) => !child(owner, name))
    .map(([name, schema]) => ({ label: name, about: schema.description, template: fieldTemplate(name, schema) }));
}

function values(schema, schemas, owner) {
  if (schema.tags)
    return Object.entries(schema.tags).map(([tag, reference]) => tagged(tag, schemas.named(reference), owner));
  if (schema.type === "boolean") return ["true", "false"].map((label) => ({ label, template: label }));
  return words(schema, owner).map((label) => ({ label, template: quoted(label) }));
}

function words(schema, owner) {
  if (schema.name === "IrOperand") return namesInScope(owner);
  if (schema.name === "IrType") return Array.from(schema.description.matchAll(/`([^`"]+)`/g), (match) => match[1]);
  return (schema.enum ?? []).filter((value) => typeof value === "string");
}

/** An op or a format. A new op comes with the fields that it needs. */
function tagged(tag, schema, owner) {
  const isNew = owner.children.every((property) => ["op", "result"].includes(property.children[0].value));
  const needed = isNew ? schema.required.filter((name) => !child(owner, name)) : [];
  const template = [quoted(tag), ...needed.map((name) => fieldTemplate(name, schema.properties[name]))].join(", ");
  return { label: tag, about: schema.description, template };
}

function fieldTemplate(name, schema) {
  if (schema.type === "array") return `"${name}": [#{}]`;
  return ["boolean", "integer", "number"].includes(schema.type) ? `"${name}": #{}` : `"${name}": "#{}"`;
}

/** Braces are escaped, since a snippet would take them for gaps. */
function quoted(text) {
  return JSON.stringify(text).replace(/[{}]/g, "\\$&");
}

/** The parameters, the results before this op in each region around it, and those regions' arguments. */
function namesInScope(op) {
  const names = [];
  for (let node = op; node.parent; node = node.parent) {
    const around = node.parent;
    if (around.type === "array") {
      const earlier = around.children.slice(0, around.children.indexOf(node));
      names.push(earlier.flatMap((other) => [child(other, "result"), ...(child(other, "results")?.children ?? [])]));
    } else if (around.type === "object") {
      names.push(
        child(around, "args")?.children,
        child(around, "params")?.children?.map((param) => child(param, "name")),
      );
    }
  }
  return [
    ...new Set(
      names
        .flat()
        .filter((name) => name?.type === "string")
        .map((name) => name.value),
    ),
  ];
}
