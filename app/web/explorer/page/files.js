// Kernels and launches that are chosen, dropped or pasted.

import { byId } from "../common/dom.js";
import { objectIn } from "../common/json.js";
import { bytes } from "../common/words.js";
import { isAllSelected } from "../editor/source.js";
import { bareEnvelope, formatOf, isJson } from "../kernel/formats.js";
import { Kernel } from "../kernel/kernel.js";
import { kernelOf, kindOf, open, partsOf, partsOfKernel, plainText } from "../kernel/opening.js";
import { Refusal } from "../service.js";
import { kernel } from "../state.js";
import { attempt, notify } from "./notice.js";

const HEADER_NAME = /\.(?:cuh|h|hpp)$/i;
const FORMATS_BY_ENDING = new Map([
  ["cu", "cuda"],
  ["ptx", "ptx"],
]);

export function mountFiles({ capabilities }) {
  const openAll = ([...files]) => attempt(() => openFiles(files, capabilities.limits.body_bytes));
  const picker = byId("files");
  byId("open").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => openAll(picker.files).then(() => (picker.value = "")));

  // These come before the editor's own handlers, which would insert the text at the cursor.
  const takeFirst = (type, handle) => addEventListener(type, handle, { capture: true });
  takeFirst("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    keep(event);
    document.body.classList.add("dropping");
  });
  takeFirst("dragleave", () => document.body.classList.remove("dropping"));
  takeFirst("drop", (event) => {
    document.body.classList.remove("dropping");
    if (!event.dataTransfer.files.length) return;
    keep(event);
    openAll(event.dataTransfer.files);
  });
  takeFirst("paste", paste);
}

/** The documents of these files, each a `name` and a `text`, as parts of the work. Raises a `Refusal`. */
export function partsOfFiles(files) {
  const headers = files.filter(({ name }) => HEADER_NAME.test(name));
  const documents = files.filter((file) => !headers.includes(file)).map(partsOfFile);
  const kernels = documents.filter((parts) => parts.kernel);
  const launches = documents.filter((parts) => !parts.kernel);
  if (kernels.length > 1 || launches.length > 1) throw Refusal.saying("Open one kernel and one launch at a time.");
  const parts = Object.assign({}, ...kernels, ...launches);
  return headers.length ? { ...parts, kernel: withHeaders(parts.kernel ?? kernel.value, headers) } : parts;
}

function keep(event) {
  event.preventDefault();
  event.stopPropagation();
}

/** A kernel that is pasted over the whole text is an edit, so the envelope and the launch stay. */
function paste(event) {
  const text = plainText(event.clipboardData.getData("text/plain"));
  const kind = kindOf(text);
  if (!kind || event.target.closest?.("#envelope, input.whole, .cm-panel")) return;
  const isInEditor = byId("source").contains(event.target);
  const replacesText = isInEditor && kind === "kernel" && isAllSelected();
  const addsFunction = isInEditor && formatOf(text) === "cuda" && kernel.value.form.language === "cuda";
  if (addsFunction && !replacesText) return;
  keep(event);
  attempt(() => {
    if (replacesText) return kernel.set(kernelOf(text, kernel.value.envelope));
    open(partsOf(text, kind));
    notify(`Opened the pasted ${kind}.`);
  });
}

async function openFiles(files, mostBytes) {
  const read = await Promise.all(files.map(async (file) => ({ name: file.name, text: await textOf(file, mostBytes) })));
  open(partsOfFiles(read));
  notify(`Opened ${files.map(({ name }) => name).join(" and ")}.`);
}

/** A kernel's JSON opens even if it has a mistake, since the editor is the place to mend that. */
function partsOfFile({ name, text }) {
  const format = FORMATS_BY_ENDING.get(name.split(".").pop().toLowerCase());
  if (format && !isJson(text)) return partsOfKernel(new Kernel(text, bareEnvelope(format)));
  const kind = kindOf(text) ?? (isJson(text) && /"(?:format|body)"\s*:/.test(text) ? "kernel" : null);
  if (kind) return partsOf(text, kind);
  const typed = new Kernel(text);
  const fault = isJson(text) && typed.fault;
  if (fault) throw Refusal.saying(`${name} has a mistake in line ${typed.lineOf(fault)}. ${fault.message}`);
  const kinds = "A kernel is CUDA C++, PTX, CubeCL's text or JSON with a `format`. A launch has `cube_count`.";
  throw Refusal.saying(`${name} is neither a kernel nor a launch. ${kinds}`);
}

function withHeaders({ text, envelope }, headers) {
  const fields = objectIn(envelope);
  if (fields?.format !== "cuda") throw Refusal.saying(`Open ${headers[0].name} with the CUDA kernel that includes it.`);
  const added = Object.fromEntries(headers.map((header) => [header.name, header.text]));
  return new Kernel(text, JSON.stringify({ ...fields, headers: { ...fields.headers, ...added } }));
}

async function textOf(file, mostBytes) {
  if (file.size > mostBytes) throw Refusal.saying(`${file.name} is too large. This service takes ${bytes(mostBytes)}.`);
  try {
    const data = new Uint8Array(await file.arrayBuffer());
    const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[data[0]] ?? "utf-8";
    return plainText(new TextDecoder(encoding, { fatal: true }).decode(data));
  } catch {
    throw Refusal.saying(`${file.name} cannot be read as text. Open a kernel or a launch, in UTF-8 or UTF-16.`);
  }
}
