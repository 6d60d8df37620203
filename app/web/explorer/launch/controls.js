// What the rows of the launch form are made of.

import { el } from "../common/dom.js";
import { answering } from "../page/fields.js";

export function row(name, note, ...controls) {
  const title = el("div", { class: "name" }, el("b", {}, name), el("small", {}, note));
  return el("div", { class: "field" }, title, el("div", { class: "controls" }, controls));
}

/** `pointers` are the fields of the request that it answers for. `onInput` gets the text and the label. */
export function textInput({ label, kind, value, placeholder, pointers }, onInput) {
  const oninput = (event) => onInput(event.target.value, label);
  const attributes = { "aria-label": label, title: label, class: kind, value, placeholder, spellcheck: "false" };
  return answering(el("input", { ...attributes, oninput }), ...pointers);
}
