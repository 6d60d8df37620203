// The launch form, made from the manifest.

import { watch } from "../common/cell.js";
import { byId, el, fill } from "../common/dom.js";
import { pointerTo } from "../page/fields.js";
import { attempt } from "../page/notice.js";
import { kernel, launch, opening, settings, signature } from "../state.js";
import { argRows } from "./arg-rows.js";
import { argOf, asLaunched, cubeDimOf } from "./args.js";
import { bufferControls } from "./buffer-controls.js";
import { row, textInput } from "./controls.js";
import { fitLaunch, formOf } from "./fitting.js";
import { unpacked } from "./info.js";
import { scalarOf } from "./model.js";
import { launchOf } from "./request.js";

export function mountLaunchForm() {
  const fields = byId("launch-fields");
  let drawn = {};

  /** Keys that are typed into one field have its label as their cause. */
  function edit(changes, label) {
    drawn.form = { ...launch.value, ...changes }; // The controls have it already.
    launch.set(drawn.form, label);
  }

  opening.onChange(() => opening.value.kernel && signature.set({}));
  launch.onChange(fitLaunch);
  watch([signature, launch, kernel], ({ kernel: compiled, manifest }, form, typed) => {
    const isWaiting = !manifest || Boolean(form.file || form.listed);
    fields.classList.toggle("outdated", compiled !== typed);
    if (isWaiting) {
      drawn = {};
      return fill(fields, el("small", {}, "The form appears once the kernel compiles."));
    }
    const launched = asLaunched(form, manifest);
    const layout = layoutOf(form, launched);
    if (drawn.form === form && drawn.layout === layout) return;
    drawn = { form, layout };
    keepingFocus(fields, () => fill(fields, rows(launched, edit)));
  });
}

/** All that the choice of controls depends on. */
function layoutOf(form, manifest) {
  const types = manifest.launch_bounds && manifest.parameters.map((each) => [each, argOf(form, each, manifest).type]);
  return JSON.stringify([manifest.bindings, manifest.scalars, manifest.cube_dim, types]);
}

function keepingFocus(parent, redraw) {
  const { ariaLabel, selectionStart, selectionEnd } = document.activeElement;
  const hadFocus = parent.contains(document.activeElement);
  redraw();
  const control = hadFocus && [...parent.querySelectorAll("[aria-label]")].find((each) => each.ariaLabel === ariaLabel);
  if (!control) return;
  control.focus();
  control.setSelectionRange?.(selectionStart, selectionEnd);
}

function rows(manifest, edit) {
  const form = launch.value;
  const cubes = tripleInputs("Cubes", "cubeCount", "cube_count", form.cubeCount, edit);
  if (manifest.launch_bounds) {
    const units = tripleInputs("Units", "cubeDim", "cube_dim", cubeDimOf(form, manifest), edit);
    const grid = [row("cubes", "gridDim", cubes), row("units", "blockDim", units, sharedInput(edit))];
    return [grid, argRows(manifest, edit), moreRow('{"cooperative": true}', edit)];
  }
  return [
    row("cubes", "gridDim", cubes, el("small", {}, `of ${manifest.cube_dim.join(" × ")} units (threads)`)),
    manifest.bindings.map((binding) => bufferRow(manifest, binding, edit)),
    form.info ? infoRow(manifest) : manifest.scalars.map((slot) => scalarRow(slot, edit)),
    form.more && moreRow("{}", edit),
  ];
}

/** `part` is their name in the form, and `field` in a request. */
function tripleInputs(name, part, field, texts, edit) {
  const inputs = ["x", "y", "z"].map((axis, position) => {
    const pointers = [pointerTo("launch", field, position), pointerTo("launch", field)];
    const input = { label: `${name} in ${axis}`, kind: "tiny", value: texts[position], pointers };
    return textInput(input, (_, label) => edit({ [part]: inputs.map(({ value }) => value) }, label));
  });
  return inputs;
}

function sharedInput(edit) {
  const { sharedBytes: value } = launch.value;
  const input = {
    label: "Dynamic shared bytes",
    kind: "tiny",
    value,
    placeholder: "0",
    pointers: ["/launch/shared_bytes"],
  };
  const control = textInput(input, (sharedBytes, label) => edit({ sharedBytes }, label));
  return [el("small", {}, "with"), control, el("small", {}, "bytes of dynamic shared memory")];
}

function bufferRow(manifest, binding, edit) {
  const { name, element, lanes, kind } = binding;
  const type = [element, lanes > 1 && `× ${lanes}`, kind.replace("_", " ")].filter(Boolean).join(" ");
  return row(name, type, bufferControls(manifest, binding, edit));
}

function scalarRow({ name, type }, edit) {
  const pointers = [pointerTo("launch", "scalars", name)];
  const input = { label: `Value of ${name}`, kind: "short", value: scalarOf(launch.value, name), pointers };
  const change = (text, label) => edit({ scalars: { ...launch.value.scalars, [name]: text } }, label);
  return row(name, type, textInput(input, change));
}

function moreRow(placeholder, edit) {
  const { more: value } = launch.value;
  const input = { label: "Other fields of the launch", kind: "whole", value, placeholder, pointers: ["/launch"] };
  const change = (more, label) => edit({ more }, label);
  return row("other", "fields", textInput(input, change));
}

function infoRow(manifest) {
  const unpack = async () => {
    const form = launch.value;
    const plain = await unpacked(launchOf(form, manifest).launch, manifest, kernel.value, settings.value);
    if (launch.value === form) launch.set(formOf(plain, manifest));
  };
  const button = el("button", { type: "button", onclick: () => attempt(unpack) }, "Unpack to edit");
  return row("info", "packed", el("small", {}, "It holds the scalars, lengths and shapes."), button);
}
