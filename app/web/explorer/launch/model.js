// The launch form's contents, which are texts, by the kernel's names. What is not set follows from the manifest.

import { own, stringify } from "../common/json.js";
import { product } from "../common/words.js";

export const SIZE_SEPARATOR = " x ";
const TILE = 16;

/**
 * `more` is the JSON of all that has no control of its own. `cubeDim`, `sharedBytes` and `args` are for CUDA and PTX.
 * Until a manifest names its buffers, a form may also hold a launch's `file`, or entries that are `listed` by position.
 */
export function emptyForm() {
  const forArgs = { cubeDim: null, sharedBytes: "", args: {} };
  return { cubeCount: ["1", "1", "1"], buffers: {}, scalars: {}, info: "", more: "", ...forArgs };
}

/**
 * A binding's entry has its `fill`, its `shape`, the `values` or `data` that it was given, and a `more` of its own.
 * `isAsGiven` says that a file gave it and nobody has changed it. `stridesFor` is the size that its strides were for.
 */
export function entryOf(form, manifest, binding) {
  return { ...defaultEntry(manifest, binding), ...own(form.buffers, binding.name) };
}

export function defaultEntry(manifest, binding) {
  const fill = binding.written && !binding.read ? "zeros" : "ramp";
  const blank = { fill, values: "", data: "", more: "", stridesFor: "" };
  if (binding.kind !== "tensor_map") return { ...blank, shape: String(product(manifest.cube_dim) * binding.lanes) };
  const map = { type: binding.element ?? "f32", tile_size: [TILE, TILE] };
  return { ...blank, shape: [2 * TILE, 2 * TILE].join(SIZE_SEPARATOR), more: stringify({ tensor_map: map }) };
}

export function scalarOf(form, name) {
  return own(form.scalars, name) ?? "1";
}

/** As a `more` holds them. */
export function fieldsText(fields) {
  return Object.keys(fields).length ? stringify(fields) : "";
}
