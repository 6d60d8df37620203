// Kernels and launches that are chosen, dropped or pasted.

import { byId } from "../common/dom.js";
import { bytes } from "../common/words.js";
import { kindOf, openDocument } from "../kernel/opening.js";
import { Refusal } from "../service.js";
import { notify, notifyOfRefusal } from "./notice.js";

export function mountFiles({ capabilities }) {
  const open = (files) => openFiles([...files], capabilities.limits.body_bytes).catch(notifyOfRefusal);
  const picker = byId("files");
  byId("open").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => open(picker.files).then(() => (picker.value = "")));

  // These come before the editor's own handlers, which would insert the text at the cursor.
  const takeFirst = (type, handle) => addEventListener(type, handle, { capture: true });
  const keep = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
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
    open(event.dataTransfer.files);
  });
  takeFirst("paste", (event) => {
    const text = event.clipboardData.getData("text/plain").replace(/^\uFEFF/, "");
    const kind = kindOf(text);
    if (!kind || byId("envelope").contains(event.target)) return;
    keep(event);
    openDocument(text);
    notify(`Opened the pasted ${kind}.`);
  });
}

async function openFiles(files, mostBytes) {
  const texts = await Promise.all(files.map((file) => textOf(file, mostBytes)));
  const launches = texts.filter((text) => kindOf(text) === "launch");
  const kernels = texts.filter((text) => !launches.includes(text));
  if (kernels.length > 1 || launches.length > 1) {
    throw Refusal.saying("Open one kernel and one launch at a time. A launch is JSON with `cube_count` and `buffers`.");
  }
  for (const text of [...kernels, ...launches]) openDocument(text);
  notify(`Opened ${files.map(({ name }) => name).join(" and ")}.`);
}

async function textOf(file, mostBytes) {
  if (file.size > mostBytes) throw Refusal.saying(`${file.name} is too large. This service takes ${bytes(mostBytes)}.`);
  try {
    const data = new Uint8Array(await file.arrayBuffer());
    const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[data[0]] ?? "utf-8";
    return new TextDecoder(encoding, { fatal: true }).decode(data);
  } catch {
    throw Refusal.saying(`${file.name} cannot be read as text. Open a kernel's JSON, in UTF-8 or UTF-16.`);
  }
}
