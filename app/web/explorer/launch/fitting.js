// A file lists its buffers by position, and the form holds them by name. The kernel's first manifest joins the two.

import { elementOf } from "../common/elements.js";
import { isObject, own, parse, take } from "../common/json.js";
import { product } from "../common/words.js";
import { AUTOMATIC, kernel, launch, signature } from "../state.js";
import { argsFrom } from "./args.js";
import { emptyForm, fieldsText, SIZE_SEPARATOR } from "./model.js";
import { areWords, isWord, textOf } from "./numbers.js";
import { refilled } from "./strides.js";

export function learnManifest(compiled, manifest) {
  if (compiled !== kernel.value) return;
  if (signature.value.manifest !== manifest) signature.set({ kernel: compiled, manifest });
  fitLaunch();
}

/** A launch that is opened after its kernel is fitted at once. */
export function fitLaunch() {
  const { kernel: compiled, manifest } = signature.value;
  if (compiled === kernel.value) launch.set(fitted(launch.value, manifest), AUTOMATIC);
}

export function fitted(form, manifest) {
  if (form.listed) return fromList(form, manifest);
  if (!form.file) return form;
  const fromFile = formOf(parse(form.file), manifest);
  return { ...fromFile, buffers: { ...fromFile.buffers, ...form.buffers } };
}

/**
 * From a launch. What fits no control goes to `more`, and what it lacks stays lacking. So a run gets the error that
 * the file itself would.
 */
export function formOf(file, manifest) {
  const left = { ...file };
  const takeTriple = (name) =>
    take(left, name, (sizes) => areWords(sizes) && sizes.length === 3)?.map(textOf) ?? ["", "", ""];
  const form = { ...emptyForm(), cubeCount: takeTriple("cube_count") };
  const listed = take(left, "buffers", (buffers) => Array.isArray(buffers) && buffers.every(isObject)) ?? [];

  let placed;
  if (manifest.launch_bounds) {
    form.cubeDim = takeTriple("cube_dim");
    form.sharedBytes = textOf(take(left, "shared_bytes", isWord) ?? "");
    const read = argsFrom(take(left, "args", Array.isArray) ?? [], listed, manifest);
    form.args = read.args;
    placed = read.placed;
    if (read.spare.length) left.args = read.spare;
  } else {
    form.info = take(left, "info", (info) => typeof info === "string" && info) ?? "";
    const { scalars, spare } = scalarsFrom((!form.info && take(left, "scalars", isObject)) || {}, manifest);
    form.scalars = form.info ? {} : scalars;
    placed = manifest.bindings.map((binding, position) => ({ binding, buffer: listed[position] }));
    if (spare.length) left.scalars = Object.fromEntries(spare);
  }

  const entries = placed.map(({ binding, buffer }) => [binding.name, entryFrom(buffer, binding, manifest)]);
  const spareBuffers = listed.filter((buffer) => !placed.some((place) => place.buffer === buffer));
  if (spareBuffers.length) left.buffers = spareBuffers;
  return { ...form, buffers: Object.fromEntries(entries), more: fieldsText(left) };
}

function scalarsFrom(given, manifest) {
  const names = manifest.scalars.map(({ name }) => name);
  const fits = (name, value) => names.includes(name) && (isWord(value) || (areWords(value) && value.length > 1));
  const texts = names.map((name) => [name, fits(name, own(given, name)) ? textOf(given[name]) : ""]);
  return { scalars: Object.fromEntries(texts), spare: Object.entries(given).filter((scalar) => !fits(...scalar)) };
}

function entryFrom(buffer, binding, manifest) {
  if (!buffer) return { fill: "absent", more: "" };
  const left = Object.fromEntries(Object.entries(buffer).filter(([, value]) => value !== null));
  if (isObject(left.tensor_map)) left.tensor_map = { ...left.tensor_map };
  const shaped = isObject(left.tensor_map) ? left.tensor_map : left;
  const sizes = Array.isArray(shaped.shape) && shaped.shape.every(isCount) ? shaped.shape : [];
  if (sizes.length) delete shaped.shape;

  const entry = { fill: "none", shape: sizes.join(SIZE_SEPARATOR), isAsGiven: true };
  if (binding.kind === "buffer" && manifest.launch_bounds) {
    const type = textOf(take(left, "type", isWord) ?? binding.element ?? ("data" in left ? "u8" : ""));
    if (type !== binding.parameter?.element) entry.type = type; // Or it follows the source.
  }
  if (areWords(left.values)) {
    Object.assign(entry, { fill: "values", values: textOf(left.values) });
    delete left.values;
  } else if (typeof left.data === "string") {
    Object.assign(entry, { fill: "data", data: left.data });
    delete left.data;
  } else if (isCount(left.length)) {
    const scalars = left.length / valuesPerScalar(binding, manifest);
    Object.assign(entry, { fill: "zeros", shape: entry.shape || String(Math.floor(scalars)) });
    if (scalars === (sizes.length ? product(sizes) : Math.floor(scalars))) delete left.length;
  }
  return { ...entry, more: fieldsText(left) };
}

/** The entries of a link of version 1. Their `length` counts values, and gave the size until the user set one. */
function fromList({ listed, ...form }, manifest) {
  const entries = manifest.bindings.slice(0, listed.length).map((binding, position) => {
    const { length, ...entry } = listed[position];
    if (length !== undefined) entry.shape ??= String(length / valuesPerScalar(binding, manifest));
    if (entry.fill && entry.fill !== "data") Object.assign(entry, refilled(entry, entry.fill));
    return [binding.name, { ...entry, isAsGiven: binding.kind !== "buffer" }];
  });
  return { ...form, buffers: Object.fromEntries(entries) };
}

/** `length` and `values` count values, and a tensor's shape counts scalars, which may have two each. */
function valuesPerScalar(binding, manifest) {
  return binding.kind === "tensor" ? elementOf(binding.element, manifest).values : 1;
}

function isCount(value) {
  return Number.isSafeInteger(value) && value >= 0;
}
