// Takes a whole document: a kernel in any form, a launch, or a request that has both.

import { isObject, objectIn, parse } from "../common/json.js";
import { emptyForm, formOf } from "../launch/model.js";
import { forgetRuns } from "../launch/running.js";
import { build, kernel, launch, otherBuild, runOptions, settings } from "../state.js";
import { Kernel } from "./kernel.js";
import { laidOut } from "./layout.js";
import { child, readSyntax, textOf } from "./syntax.js";

/** "kernel", "launch", "request", or null. */
export function kindOf(text) {
  if (/^\s*builtin\.module\b/.test(text)) return "kernel";
  const fields = objectIn(text, JSON.parse) ?? {};
  if (typeof fields.format === "string") return "kernel";
  if (isObject(fields.kernel)) return "request";
  return "cube_count" in fields && "buffers" in fields ? "launch" : null;
}

/** What is of no known kind goes into the editor, which says what is wrong with it. */
export function openDocument(document) {
  const text = document.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const kind = kindOf(text);
  if (kind === "launch") launch.set(formOf(parse(text)));
  else if (kind === "request") openRequest(text);
  else openKernel(text);
}

function openRequest(text) {
  const request = parse(text);
  openKernel(textOf(child(readSyntax(text).tree, "kernel"), text));
  if (typeof request.target === "string") settings.update({ target: request.target });
  if (isObject(request.options)) settings.update({ options: request.options });
  if (isObject(request.launch)) launch.set(formOf(request.launch));
  const texts = ["schedules", "seed", "sample"].map((name) => [name, String(request[name] ?? "")]);
  runOptions.update({ ...Object.fromEntries(texts), validate: request.validate === true });
}

function openKernel(text) {
  const { text: module, ...envelope } = objectIn(text, JSON.parse) ?? {};
  const printed = typeof module === "string" && new Kernel(module.replace(/\r\n?/g, "\n"), JSON.stringify(envelope));
  forgetRuns();
  build.set({});
  otherBuild.set({});
  launch.set(emptyForm());
  runOptions.update({ seed: "" }); // It was an order of the last kernel.
  kernel.set(printed.isPrinted ? printed : new Kernel(laidOut(text)));
}
