// Takes whole documents: a kernel in any form, a launch, or a request that has both.

import { isObject, objectIn, parse, repeatedField, stringify, take } from "../common/json.js";
import { emptyForm, fieldsText } from "../launch/model.js";
import { Refusal } from "../service.js";
import { opening, runOptions, settings, USUAL_RUN, work } from "../state.js";
import { bareEnvelope, formatOf, isJson, isTextFormat } from "./formats.js";
import { Kernel } from "./kernel.js";
import { laidOut } from "./layout.js";
import { child, readSyntax, textOf } from "./syntax.js";

/** The page chooses these by itself, for each compile, run and profile. */
const OUR_FIELDS = ["kernel", "outputs", "counters", "omit_buffers"];

/** Puts these parts in the place of the work's own, as one step. */
export function open(parts, cause) {
  opening.set(parts, cause);
  work.update(parts, cause);
}

/** "kernel", "launch", "request", or null. */
export function kindOf(text) {
  const fields = objectIn(text, JSON.parse) ?? {};
  if (formatOf(text) || typeof fields.format === "string") return "kernel";
  if (isObject(fields.kernel)) return "request";
  return ("cube_count" in fields || "buffers" in fields) && !("body" in fields) ? "launch" : null;
}

/** As the editor holds a text. */
export function plainText(document) {
  return document.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
}

/** The parts of the work that a document gives. Raises a `Refusal` if reading it would drop a field. */
export function partsOf(text, kind = kindOf(text)) {
  if (kind === "kernel") return partsOfKernel(kernelOf(text));
  const repeated = repeatedField(text);
  if (repeated) throw Refusal.saying(`This ${kind} was not opened. ${repeated}`);
  return kind === "launch" ? { launch: { ...emptyForm(), file: text } } : partsOfRequest(text);
}

/** A seed and the other fields were those of the last kernel. */
export function partsOfKernel(kernel) {
  return { kernel, launch: emptyForm(), runOptions: { ...runOptions.value, seed: "", more: "" } };
}

/** A bare text takes `envelope`. JSON that has a mistake stays as it is, for the editor to show that. */
export function kernelOf(text, envelope = null) {
  if (!isJson(text)) return new Kernel(text, envelope ?? bareEnvelope(formatOf(text)));
  const { text: inner, ...fields } = objectIn(text, JSON.parse) ?? {};
  const canUnwrap = isTextFormat(fields.format) && typeof inner === "string" && !isJson(inner) && !repeatedField(text);
  return canUnwrap ? new Kernel(plainText(inner), JSON.stringify(fields)) : new Kernel(laidOut(text));
}

/** Whatever has no control, or does not fit its control, stays among the other fields, for the service to judge. */
function partsOfRequest(text) {
  const left = Object.fromEntries(Object.entries(parse(text)).filter(([name]) => !OUR_FIELDS.includes(name)));
  const isText = (value) => typeof value === "string";
  const isWord = (value) => isText(value) || typeof value === "number";
  const file = take(left, "launch", isObject);
  const chosen = {
    target: take(left, "target", isText) ?? settings.value.target,
    options: take(left, "options", isObject) ?? {},
  };
  const howToRun = {
    device: take(left, "device", isText) ?? USUAL_RUN.device,
    validate: take(left, "validate", (value) => typeof value === "boolean") ?? USUAL_RUN.validate,
    ...Object.fromEntries(
      ["schedules", "seed", "sample"].map((name) => [name, String(take(left, name, isWord) ?? "")]),
    ),
  };
  return {
    kernel: kernelOf(textOf(child(readSyntax(text).tree, "kernel"), text)),
    launch: file ? { ...emptyForm(), file: stringify(file) } : emptyForm(),
    settings: chosen,
    runOptions: { ...howToRun, more: fieldsText(left) },
  };
}
