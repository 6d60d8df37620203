// The arguments of a CUDA or PTX kernel. Each has a `type` that says how its `text` is meant.
//
//   buffer, tensor_map   The form's buffer of the parameter's own name.
//   i32, f32, ...        A number.
//   json                 An entry of `args`, such as a struct. It names buffers where a launch numbers them.
//   absent               A file had none.

import { elementOf } from "../common/elements.js";
import { faultInFields, isObject, objectIn, own, stringify } from "../common/json.js";
import { Refusal } from "../service.js";
import { isWord, numberIn, textOf } from "./numbers.js";

const POINTER_BYTES = 8;
const TENSOR_MAP_BYTES = 128;
const USUAL_UNITS = 64;
const USUAL_ELEMENT = "f32";
const NUMBER_TYPES = ["u8", "i8", "bool", "u16", "i16", "f16", "bf16", "u32", "i32", "f32", "u64", "i64", "f64"];
const REFERENCES = ["buffer", "tensor_map"];

/** The likeliest comes first. PTX does not tell a pointer from a `u64`, but most are pointers. */
export function typesFor({ type, bytes }, manifest) {
  const numbers = NUMBER_TYPES.filter((name) => elementOf(name, manifest).value_bits === 8 * bytes);
  const mayPoint = bytes === POINTER_BYTES && (type === "pointer" || manifest.abi === "ptx");
  const stated = [(type === "pointer" || (mayPoint && type !== "f64")) && "buffer", numbers.includes(type) && type];
  const others = [bytes === TENSOR_MAP_BYTES && "tensor_map", type === "struct" && "json", ...numbers, "json"];
  return [...new Set([...stated, ...others].filter(Boolean))];
}

export function argOf(form, parameter, manifest) {
  const [type] = typesFor(parameter, manifest);
  return own(form.args, parameter.name) ?? { type, text: usualText(type, parameter) };
}

export function usualText(type, { bytes }) {
  if (type === "json") return stringify({ data: new Uint8Array(bytes).toBase64(), holds: [] });
  return REFERENCES.includes(type) ? "" : "1";
}

export function cubeDimOf(form, { launch_bounds: bounds }) {
  return form.cubeDim ?? (bounds.cube_dim ?? [Math.min(USUAL_UNITS, bounds.most_units), 1, 1]).map(String);
}

/** The manifest with the cube and the bindings that this launch gives it, so that it reads like any other. */
export function asLaunched(form, manifest) {
  if (!manifest.launch_bounds) return manifest;
  const references = manifest.parameters.flatMap((parameter) => {
    const { type, text } = argOf(form, parameter, manifest);
    if (REFERENCES.includes(type)) return [{ name: parameter.name, kind: type, parameter }];
    return type === "json" ? referencesIn(objectIn(text)).map(([holder, kind]) => ({ name: holder[kind], kind })) : [];
  });
  const named = references.filter(({ name }) => typeof name === "string");
  const bindings = [...Map.groupBy(named, ({ name }) => name)].map(([name, uses]) => {
    const kind = uses.some((use) => use.kind === "tensor_map") ? "tensor_map" : "buffer";
    return bindingOf(name, kind, uses.find((use) => use.parameter)?.parameter, own(form.buffers, name)?.type, manifest);
  });
  const cubeDim = cubeDimOf(form, manifest).map((text, axis) => Number(text) || manifest.cube_dim[axis] || 1);
  return { ...manifest, cube_dim: cubeDim, bindings };
}

/** The `args` of a request. `manifest` is as launched. */
export function argsOf(form, manifest) {
  const positionOf = (name) => manifest.bindings.findIndex((binding) => binding.name === name);
  return manifest.parameters.flatMap((parameter, position) => {
    const { type, text } = argOf(form, parameter, manifest);
    const refusal = (message) => Refusal.saying(message, `/launch/args/${position}`);
    if (type === "absent") return [];
    if (REFERENCES.includes(type)) return { [type]: positionOf(parameter.name) };
    if (!text.trim()) throw refusal(`Give \`${parameter.name}\` a value.`);
    if (type !== "json") return { [type]: numberIn(text) };
    if (faultInFields(text)) throw refusal(faultInFields(text));
    const arg = objectIn(text);
    for (const [holder, kind] of referencesIn(arg)) {
      if (typeof holder[kind] === "string") holder[kind] = positionOf(holder[kind]);
    }
    return arg;
  });
}

/** From a launch: the form's `args`, each buffer that they use `placed` at its binding, and the `spare` ones. */
export function argsFrom(given, buffers, manifest) {
  const { parameters } = manifest;
  const uses = new Map(); // From a buffer to its binding, as far as the kernel and the arguments settle that.
  const isPlain = (arg, type) => isObject(arg) && Object.keys(arg).join() === type;
  parameters.forEach((parameter, position) => {
    const kind = REFERENCES.find((type) => isPlain(given[position], type));
    const buffer = kind && Number.isInteger(given[position][kind]) && buffers[given[position][kind]];
    if (buffer && !uses.has(buffer))
      uses.set(buffer, { name: parameter.name, kind, parameter, element: parameter.element });
  });

  const unused = (name) => (parameters.some((parameter) => parameter.name === name) ? unused(`${name}_`) : name);
  const argFrom = (parameter, arg) => {
    const use = [...uses.values()].find((each) => each.parameter === parameter);
    const number = NUMBER_TYPES.find((type) => isPlain(arg, type) && isWord(arg[type]));
    if (arg === undefined || use) return { type: use?.kind ?? "absent", text: "" };
    if (number) return { type: number, text: textOf(arg[number]) };
    for (const [holder, kind] of referencesIn(arg)) {
      const buffer = Number.isInteger(holder[kind]) && buffers[holder[kind]];
      const element = holder === arg ? parameter.element : null;
      if (buffer && !uses.has(buffer)) uses.set(buffer, { name: unused(`buffer${holder[kind]}`), kind, element });
      if (buffer) holder[kind] = uses.get(buffer).name;
    }
    return { type: "json", text: stringify(arg) };
  };
  const args = parameters.map((parameter, position) => [parameter.name, argFrom(parameter, given[position])]);
  const placed = [...uses].map(([buffer, binding]) => ({ buffer, binding }));
  return { args: Object.fromEntries(args), placed, spare: given.slice(parameters.length) };
}

function bindingOf(name, kind, parameter, chosenType, manifest) {
  const element = chosenType ?? parameter?.element ?? USUAL_ELEMENT;
  const lanes = (element === parameter?.element && parameter.lanes) || 1;
  const itemBytes = (lanes * elementOf(element, manifest).value_bits) / 8;
  return { name, kind, element, lanes, item_bytes: itemBytes, written: true, read: true, parameter };
}

/** Each object in an argument that points to a buffer, with the field that does. */
function referencesIn(arg) {
  const holders = [arg, ...(Array.isArray(arg?.holds) ? arg.holds : [])].filter(isObject);
  return holders.flatMap((holder) => REFERENCES.filter((kind) => holder[kind] != null).map((kind) => [holder, kind]));
}
