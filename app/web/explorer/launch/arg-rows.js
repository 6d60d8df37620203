// The rows of a CUDA or PTX kernel's parameters, and of the buffers that only its structs point to.

import { select, selfNamed } from "../common/dom.js";
import { elementNames } from "../common/elements.js";
import { own } from "../common/json.js";
import { counted } from "../common/words.js";
import { answering, pointerTo } from "../page/fields.js";
import { launch } from "../state.js";
import { argOf, typesFor, usualText } from "./args.js";
import { bufferControls } from "./buffer-controls.js";
import { row, textInput } from "./controls.js";

const TYPE_LABELS = { buffer: "pointer", tensor_map: "tensor map", json: "JSON", absent: "not given" };

/** `manifest` is as launched. */
export function argRows(manifest, edit) {
  const held = manifest.bindings.filter((binding) => !binding.parameter);
  return [
    manifest.parameters.map((parameter, position) => argRow(manifest, parameter, position, edit)),
    held.map((binding) => row(binding.name, binding.kind.replace("_", " "), pointeeControls(manifest, binding, edit))),
  ];
}

function argRow(manifest, parameter, position, edit) {
  const { name } = parameter;
  const { type, text } = argOf(launch.value, parameter, manifest);
  const pointers = [pointerTo("launch", "args", position)];
  const change = (arg, label) => edit({ args: { ...launch.value.args, [name]: arg } }, label);
  const onchange = ({ target }) => change({ type: target.value, text: usualText(target.value, parameter) });
  const types = [...typesFor(parameter, manifest), type].map((each) => [each, own(TYPE_LABELS, each) ?? each]);
  const choice = select({ "aria-label": `Type of ${name}`, onchange }, Object.fromEntries(types), type);

  const binding = manifest.bindings.find((each) => each.parameter === parameter);
  if (binding || type === "absent") {
    const controls = binding && pointeeControls(manifest, binding, edit);
    return row(name, declaredType(parameter), answering(choice, ...pointers), controls);
  }
  const input = { label: `Value of ${name}`, kind: type === "json" ? "whole" : "short", value: text, pointers };
  return row(
    name,
    declaredType(parameter),
    choice,
    textInput(input, (typed, label) => change({ type, text: typed }, label)),
  );
}

/** The user says what a buffer holds, unless the source does. A tensor map has that among its other fields. */
function pointeeControls(manifest, binding, edit) {
  const { name, kind, element, parameter } = binding;
  const onchange = ({ target }) => {
    const entry = { ...own(launch.value.buffers, name), type: target.value };
    edit({ buffers: { ...launch.value.buffers, [name]: entry } });
  };
  const choice = select({ "aria-label": `Elements of ${name}`, onchange }, selfNamed(elementNames()), element);
  const isOpen = kind === "buffer" && element !== parameter?.element;
  return [isOpen && choice, bufferControls(manifest, binding, edit)];
}

function declaredType({ type, element, lanes, bytes }) {
  if (type === "pointer") return `${element ?? "void"}${lanes > 1 ? ` × ${lanes}` : ""} *`;
  return type && type !== "struct" ? type : counted(bytes, "byte");
}
