// The controls for a target and for the compile options, which come from the service's schema.

import { watch } from "../common/cell.js";
import { choose, el, fill, prose, select, selfNamed } from "../common/dom.js";
import { own, stringify } from "../common/json.js";
import { spaced } from "../common/words.js";
import { answering, pointerTo } from "../page/fields.js";

export function settingsControls(cell, { capabilities, schemas }) {
  const described = schemas.CompileOptions.properties;
  const onchange = (event) => cell.update({ target: event.target.value });
  const target = select({ "aria-label": "Target", onchange }, selfNamed(capabilities.targets));
  const summary = el("summary");
  const options = Object.entries(described).map(([name, schema]) => optionControl(cell, name, schema));
  const misfits = el("div");
  watch([cell], (now) => {
    const changed = Object.entries(now.options).filter(([name, value]) => value !== own(described, name)?.default);
    const isMisfit = ([name, value]) => !fits(value, own(described, name));
    const words = changed.map((option) => (isMisfit(option) ? `${option[0]}?` : describe(...option)));
    choose(target, now.target);
    summary.textContent = words.join(", ") || "Options";
    fill(
      misfits,
      changed.filter(isMisfit).map(([name]) => misfitRow(cell, name)),
    );
  });
  return [target, el("details", { class: "menu" }, summary, el("div", {}, misfits, options))];
}

/** A row of a menu: the control, its name, and what it does. */
export function explainedControl(control, name, about) {
  return el("label", { class: "explained" }, el("b", {}, name), control, el("small", {}, prose(about)));
}

function optionControl(cell, name, schema) {
  const property = schema.enum ? "value" : "checked";
  const onchange = () => cell.update({ options: { ...cell.value.options, [name]: control[property] } });
  const attributes = { name, onchange };
  const control = schema.enum
    ? select(attributes, selfNamed(schema.enum))
    : el("input", { type: "checkbox", ...attributes });
  watch([cell], ({ options }) => (control[property] = fits(options[name], schema) ? options[name] : schema.default));
  return explainedControl(control, spaced(name), schema.description);
}

function fits(value, schema) {
  return schema !== undefined && (schema.enum ? schema.enum.includes(value) : typeof value === "boolean");
}

/** An option from a request or a link that no control can show. */
function misfitRow(cell, name) {
  const { [name]: value, ...options } = cell.value.options;
  const row = el(
    "div",
    { class: "explained misfit", role: "group", "aria-label": `Option ${name}`, tabindex: -1 },
    el("code", {}, `${name}: ${stringify(value)}`),
    el("button", { onclick: () => cell.update({ options }) }, "Remove"),
  );
  return answering(row, pointerTo("options", name));
}

function describe(name, value) {
  if (typeof value !== "boolean") return value;
  return value ? spaced(name) : `no ${spaced(name)}`;
}
