// From the form's texts to a request's `launch`. The service checks it. Only what could be misread is refused here.

import { elementOf } from "../common/elements.js";
import { faultInFields, isObject, objectIn } from "../common/json.js";
import { count, counted, product } from "../common/words.js";
import { pointerTo } from "../page/fields.js";
import { Refusal } from "../service.js";
import { argsOf, asLaunched, cubeDimOf } from "./args.js";
import { decodedLength, generate } from "./fills.js";
import { entryOf, scalarOf } from "./model.js";
import { numberIn, numbersIn, sizesIn } from "./numbers.js";
import { stridesIn } from "./strides.js";

/** Of all buffers together. More would stall the page. */
const MOST_VALUES = 2 ** 21;
const GIVEN_FILLS = ["values", "data", "none"];

/** With the `manifest` as launched, and the `shapes` to show the buffers in, since a request gives only a tensor's. */
export function launchOf(form, compiled, { omitsBuffers = false } = {}) {
  const manifest = asLaunched(form, compiled);
  const slots = manifest.bindings
    .map((binding, position) => ({ binding, position, entry: entryOf(form, manifest, binding) }))
    .filter(({ entry }) => entry.fill !== "absent")
    .map((slot) => ({ ...slot, shape: shapeOf(slot) }));
  refuseTooMany(slots, omitsBuffers);
  const launch = {
    cube_count: tripleOf(form.cubeCount, "cube_count"),
    buffers: slots.map((slot) => bufferOf(slot, manifest, form)),
    ...(manifest.launch_bounds ? fieldsWithArgs(form, manifest) : fieldsWithScalars(form, manifest)),
  };
  return {
    launch: withMore(launch, fieldsIn(form.more, "/launch")),
    manifest,
    shapes: slots.map(({ shape }) => shape),
  };
}

/** Of a `more`. */
export function fieldsIn(text, pointer) {
  if (!text.trim()) return {};
  if (faultInFields(text)) throw Refusal.saying(faultInFields(text), pointer);
  return objectIn(text);
}

/** Spare buffers, scalars and arguments join the form's own. */
function withMore(launch, more) {
  const joined = (ours, theirs) => {
    if (Array.isArray(theirs)) return Array.isArray(ours) ? [...ours, ...theirs] : theirs;
    return isObject(ours) && isObject(theirs) ? { ...ours, ...theirs } : theirs;
  };
  const shared = ["buffers", "scalars", "args"].filter((name) => name in more);
  return { ...launch, ...more, ...Object.fromEntries(shared.map((name) => [name, joined(launch[name], more[name])])) };
}

/** One that is all blank is left out. */
function tripleOf(texts, field) {
  if (!texts.join("").trim()) return undefined;
  const blank = texts.findIndex((text) => !text.trim());
  if (blank >= 0) throw Refusal.saying("Write a number here, such as `1`.", pointerTo("launch", field, blank));
  return texts.map(numberIn);
}

function fieldsWithArgs(form, manifest) {
  return {
    cube_dim: tripleOf(cubeDimOf(form, manifest), "cube_dim"),
    args: argsOf(form, manifest),
    ...(form.sharedBytes.trim() && { shared_bytes: numberIn(form.sharedBytes) }),
  };
}

/** A blank scalar may be among the other fields under a wrong name, which the service then points out. */
function fieldsWithScalars(form, manifest) {
  if (form.info) return { info: form.info };
  const scalars = manifest.scalars.flatMap(({ name }) => {
    const parts = numbersIn(scalarOf(form, name));
    if (parts.length) return [[name, parts.length > 1 ? parts : parts[0]]];
    if (form.more.trim()) return [];
    throw Refusal.saying(`Give \`${name}\` a value.`, pointerTo("launch", "scalars", name));
  });
  return { scalars: Object.fromEntries(scalars) };
}

function refusalAt({ position }, field, message) {
  return Refusal.saying(message, pointerTo("launch", "buffers", position, field));
}

function shapeOf(slot) {
  const { shape, fill } = slot.entry;
  if (!shape.trim() && GIVEN_FILLS.includes(fill)) return null;
  if (sizesIn(shape)) return sizesIn(shape);
  const remedy = /\d[\s,]+\d/.test(shape) ? ", with no comma or space inside a number" : "";
  throw refusalAt(slot, "shape", `Give \`${slot.binding.name}\` a size, such as \`1024\` or \`8 x 32\`${remedy}.`);
}

/** Zeros that do not come back cost the page nothing. */
function refuseTooMany(slots, omitsBuffers) {
  const free = [...GIVEN_FILLS, ...(omitsBuffers ? ["zeros", "unwritten"] : [])];
  const costly = slots.filter(({ entry }) => !free.includes(entry.fill));
  const total = costly.reduce((sum, { shape }) => sum + product(shape), 0);
  if (total <= MOST_VALUES) return;
  const [largest] = costly.sort((one, other) => product(other.shape) - product(one.shape));
  const remedy = "Use smaller buffers, profile over zeros, or use the command `cubekiln run`.";
  throw refusalAt(
    largest,
    "shape",
    `The page takes ${count(MOST_VALUES)} values in all, not ${count(total)}. ${remedy}`,
  );
}

function bufferOf(slot, manifest, form) {
  const { binding, entry, shape, position } = slot;
  const more = fieldsIn(entry.more, pointerTo("launch", "buffers", position));
  const element = elementOf(more.tensor_map?.type ?? binding.element, manifest);
  const sendsShape = shape && binding.kind === "tensor" && !form.info;
  const shapeInValues = sendsShape ? shape.with(-1, shape.at(-1) * element.values) : shape;
  const contents = contentsOf(slot, shapeInValues, element);
  if (stridesIn(more)) refuseOldStrides(slot);
  else if (shape && !entry.isAsGiven && !form.info) refuseOtherSize(slot, contents, product(shapeInValues), element);

  const type = (!more.tensor_map && binding.element) || undefined;
  const ofArg = manifest.launch_bounds && { name: binding.name, type };
  const buffer = { ...ofArg, ...contents, ...more };
  if (shape && isObject(more.tensor_map)) buffer.tensor_map = { shape, ...more.tensor_map };
  if (sendsShape) buffer.shape = shape;
  return buffer;
}

function refuseOldStrides(slot) {
  const { stridesFor, shape } = slot.entry;
  if (!stridesFor || String(sizesIn(stridesFor)) === String(sizesIn(shape))) return;
  const message = `The strides of \`${slot.binding.name}\` were for the size \`${stridesFor}\`. Change or remove them.`;
  throw refusalAt(slot, "strides", message);
}

function refuseOtherSize(slot, { values, data }, wanted, element) {
  const given = data === undefined ? values?.length : (8 * decodedLength(data)) / element.value_bits;
  if (given === undefined || given === wanted) return;
  const misfit = `\`${slot.binding.name}\` has ${counted(given, "value")}, but its size takes ${count(wanted)}.`;
  throw refusalAt(slot, "shape", `${misfit} Give as many, or change or clear the size.`);
}

function contentsOf(slot, shape, element) {
  const { fill, values, data } = slot.entry;
  if (fill === "none") return {};
  if (fill === "data") return { data };
  if (fill === "zeros") return { length: product(shape) };
  if (fill === "unwritten") return { length: product(shape), initialised: false };
  if (fill !== "values") return { values: generate(fill, element, product(shape), shape.at(-1), slot.position) };
  if (/\d,0\d\d\b/.test(values)) throw refusalAt(slot, "values", "A comma ends a value. Write `1024`, not `1,024`.");
  return { values: numbersIn(values) };
}
