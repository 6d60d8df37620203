// The controls for a target and for the compile options, which come from the service's schema.

import { watch } from "../common/cell.js";
import { el, prose, select, selfNamed } from "../common/dom.js";
import { spaced } from "../common/words.js";

export function settingsControls(cell, { capabilities, schemas }) {
  const described = Object.entries(schemas.CompileOptions.properties);
  const choose = (event) => cell.update({ target: event.target.value });
  const target = select({ "aria-label": "Target", onchange: choose }, selfNamed(capabilities.targets));
  const summary = el("summary");
  const options = described.map(([name, schema]) => optionControl(cell, name, schema));
  watch([cell], (now) => {
    const changed = described.filter(([name, schema]) => (now.options[name] ?? schema.default) !== schema.default);
    target.value = now.target;
    summary.textContent = changed.length
      ? changed.map(([name]) => describe(name, now.options[name])).join(", ")
      : "Options";
  });
  return [target, el("details", { class: "menu" }, summary, el("div", {}, options))];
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
  watch([cell], (now) => (control[property] = now.options[name] ?? schema.default));
  return explainedControl(control, spaced(name), schema.description);
}

function describe(name, value) {
  if (typeof value !== "boolean") return value;
  return value ? spaced(name) : `no ${spaced(name)}`;
}
