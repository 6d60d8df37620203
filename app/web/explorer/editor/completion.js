// Completion in a kernel's JSON: fields, ops, listed values, types, and the names that are in scope.

import { autocompletion, getLocation } from "../../vendor/editor.js";
import { el, prose } from "../common/dom.js";
import { child, nearest } from "../kernel/syntax.js";
import { kernel } from "../state.js";
import { GAP, gaps, insertTemplate } from "./gaps.js";
import { Schemas } from "./schema.js";
import { tokenAt } from "./tokens.js";

const NAME_OR_NOTHING = /^(?:[^\W\d][\w.]*)?$/;

export function completion(described) {
  const schemas = new Schemas(described);
  const override = [(context) => complete(context, schemas)];
  return [autocompletion({ override, icons: false, interactionDelay: 0 }), gaps];
}

function complete(context, schemas) {
  const { tree } = kernel.value.syntax;
  const token = tokenAt(context.state);
  const { typed } = token.inner ?? token;
  const isBegun = typed !== "" || (token.isQuoted && !token.inner);
  const isNumber = /^[-\d]/.test(typed);
  if (tree?.type !== "object" || isNumber || !(isBegun || context.explicit)) return null;

  const { path, isAtPropertyKey } = getLocation(kernel.value.text, context.pos);
  const owner = nearest(tree, path.slice(0, -1));
  const offers = isAtPropertyKey
    ? fields(schemas.at(tree, path.slice(0, -1)), schemas, owner)
    : schemas.at(tree, path).flatMap((schema) => values(schema, schemas, owner));
  const options = offers.map(({ label, about, template }) => ({
    label,
    info: about && (() => el("div", {}, prose(about))),
    apply: (view) => insert(view, label, template),
  }));
  return { from: context.pos - typed.length, options, validFor: NAME_OR_NOTHING };
}

function insert(view, label, template) {
  const token = tokenAt(view.state);
  const hasColon = /^\s*:/.test(view.state.sliceDoc(token.to, token.to + 2));
  if (token.inner) insertTemplate(view, token.inner, label);
  else insertTemplate(view, token, hasColon ? quoted(label) : template);
}

function fields(choices, schemas, owner) {
  const properties = choices.flatMap((schema) => Object.entries(schema.properties ?? {}));
  return properties
    .filter(([name]) => !child(owner, name))
    .map(([name, schema]) => ({
      label: name,
      about: schema.description,
      template: fieldTemplate(name, schemas.choices(schema)),
    }));
}

function values(schema, schemas, owner) {
  if (schema.tags) return Object.entries(schema.tags).map(([tag, named]) => tagged(tag, named, schemas, owner));
  if (schema.type === "boolean") return ["true", "false"].map((label) => ({ label, template: label }));
  return words(schema, owner).map((label) => ({ label, template: quoted(label) }));
}

function words(schema, owner) {
  if (schema.name === "IrOperand") return namesInScope(owner);
  if (schema.name === "IrType") return Array.from(schema.description.matchAll(/`([^`"]+)`/g), (match) => match[1]);
  return (schema.enum ?? []).filter((value) => typeof value === "string");
}

/** An op or a format. A new op comes with the fields that it needs. */
function tagged(tag, reference, schemas, owner) {
  const { required, properties, description } = schemas.named(reference);
  const isNew = owner.children?.every((field) => ["op", "format", "result"].includes(field.children?.[0]?.value));
  const isMissing = (name) => !child(owner, name) && properties[name].const !== tag;
  const needed = isNew ? required.filter(isMissing) : [];
  const templates = needed.map((name) => fieldTemplate(name, schemas.choices(properties[name])));
  return { label: tag, about: description, template: [quoted(tag), ...templates].join(", ") };
}

/** A gap that may take a number has no quotes. A name gets them when it is completed. */
function fieldTemplate(name, choices) {
  const types = choices.flatMap((schema) => (schema.tags ? "string" : schema.type));
  if (types.includes("number")) return `"${name}": ${GAP}`;
  if (types.includes("array")) return `"${name}": [${GAP}]`;
  if (types.includes("object")) return `"${name}": {${GAP}}`;
  return types.includes("string") ? `"${name}": "${GAP}"` : `"${name}": ${GAP}`;
}

function quoted(text) {
  return JSON.stringify(text);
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
