// The controls of one buffer.

import { el, select } from "../common/dom.js";
import { own } from "../common/json.js";
import { bytes } from "../common/words.js";
import { answering, pointerTo } from "../page/fields.js";
import { launch } from "../state.js";
import { textInput } from "./controls.js";
import { decodedLength, FILLS, FILLS_FROM_FILES } from "./fills.js";
import { defaultEntry, entryOf } from "./model.js";
import { refilled, resized } from "./strides.js";

export function bufferControls(manifest, binding, edit) {
  const { name, kind } = binding;
  const at = (...steps) => pointerTo("launch", "buffers", manifest.bindings.indexOf(binding), ...steps);
  const entry = () => entryOf(launch.value, manifest, binding);
  const change = (fields, label) => {
    const changed = { ...own(launch.value.buffers, name), ...fields, isAsGiven: false };
    edit({ buffers: { ...launch.value.buffers, [name]: changed } }, label);
    showEntry();
  };

  const shapePointers = [at("shape"), at("length"), at("tensor_map", "shape")];
  const shape = textInput(
    { label: `Size of ${name}`, kind: "short", placeholder: "8 x 32", pointers: shapePointers },
    (text, label) => change(resized(entry(), text), label),
  );
  const values = textInput(
    { label: `Values of ${name}`, kind: "long", placeholder: "1, 2, 3", pointers: [at("values")] },
    (text, label) => change({ values: text }, label),
  );
  const more = textInput(
    { label: `Other fields of ${name}`, kind: "whole", placeholder: '{"initialised": false}', pointers: [at()] },
    (text, label) => change({ more: text, stridesFor: "" }, label),
  );
  const onchange = ({ target }) => change({ ...refilled(entry(), target.value), ...sizeFor(target.value) });
  const choice = answering(select({ "aria-label": `Contents of ${name}`, onchange }, fillsOf(entry())), at("data"));

  /** Values need no size, unless the user has chosen one. Generated contents do. */
  function sizeFor(fill) {
    const usual = defaultEntry(manifest, binding).shape;
    if (fill !== "values") return entry().shape ? {} : { shape: usual };
    return kind !== "tensor_map" && own(launch.value.buffers, name)?.shape === undefined ? { shape: "" } : {};
  }

  function showEntry() {
    const now = entry();
    const texts = new Map([
      [choice, now.fill],
      [shape, now.shape],
      [values, now.values],
      [more, now.more],
    ]);
    for (const [control, text] of texts) if (control.value !== text) control.value = text;
    values.hidden = now.fill !== "values";
  }

  showEntry();
  if (launch.value.info) {
    // `info` would keep the old length. The size of given contents only says how to show them.
    choice.disabled = true;
    values.disabled = true;
    shape.disabled = !["data", "values"].includes(entry().fill);
  }
  return [choice, shape, values, toggleOf(more, name), more];
}

function fillsOf({ fill, data }) {
  if (data) return { ...FILLS, data: `${bytes(decodedLength(data))} from a file` };
  return fill in FILLS ? FILLS : { ...FILLS, [fill]: FILLS_FROM_FILES[fill] };
}

function toggleOf(input, name) {
  const show = (isShown) => {
    input.hidden = !isShown;
    toggle.ariaExpanded = isShown;
  };
  const attributes = { type: "button", "aria-label": `More for ${name}`, title: "Strides and other fields" };
  const toggle = el("button", { ...attributes, onclick: () => show(input.hidden) }, "⋯");
  input.addEventListener("reveal", () => show(true));
  show(input.value !== "");
  return toggle;
}
