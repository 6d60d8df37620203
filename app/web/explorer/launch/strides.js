// What becomes of a buffer's other fields when its size or its contents change.

import { isObject, objectIn } from "../common/json.js";
import { product } from "../common/words.js";
import { fieldsText } from "./model.js";
import { sizesIn } from "./numbers.js";

export function stridesIn(fields) {
  return fields.tensor_map?.strides ?? fields.strides;
}

/** Strides that only repeat the old size go, since they are the default. Any others need the user's word. */
export function resized(entry, shape) {
  const fields = objectIn(entry.more);
  if (!fields) return { shape };
  const strides = stridesIn(fields);
  const old = sizesIn(entry.shape);
  const arePlain = !entry.stridesFor && String(strides) === String(old?.map((_, axis) => product(old.slice(axis + 1))));
  if (strides && !arePlain) return { shape, stridesFor: entry.stridesFor || entry.shape };
  if (!strides && !("length" in fields)) return { shape };
  delete fields.length;
  delete (isObject(fields.tensor_map) ? fields.tensor_map : fields).strides;
  return { shape, more: fieldsText(fields) };
}

/** A file's `length` was that of its zeros. */
export function refilled(entry, fill) {
  const { length, ...fields } = objectIn(entry.more) ?? {};
  return length === undefined || ["zeros", "unwritten"].includes(fill) ? { fill } : { fill, more: fieldsText(fields) };
}
