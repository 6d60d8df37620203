// The forms whose kernel is a text in an envelope.

import { objectIn } from "../common/json.js";

const CUBECL = { language: "listing", texts: ["listing", "cuda", "ptx", "sass"] };
/** By `format`: the language of the text, and the panes that it has. */
const FORMATS = {
  "cubecl-0.11": CUBECL,
  "cubecl-0.12": CUBECL,
  cuda: { language: "cuda", texts: ["ptx", "sass"] },
  ptx: { language: "ptx", texts: ["sass"] },
};
const COMMENTS = /\/\/.*|\/\*[^]*?(?:\*\/|$)/g;

export function isJson(text) {
  return /^\s*\{/.test(text);
}

export function isTextFormat(format) {
  return typeof format === "string" && Object.hasOwn(FORMATS, format);
}

/** Any other format has all the panes too. */
export function describedFormat(format) {
  return isTextFormat(format) ? FORMATS[format] : CUBECL;
}

/** The format that a bare text shows itself to have, or null. Only CubeCL 0.12 prints source locations. */
export function formatOf(text) {
  if (isJson(text)) return null;
  if (/^\s*builtin\.module\b/.test(text)) return text.includes("loc: (") ? "cubecl-0.12" : "cubecl-0.11";
  const code = text.replace(COMMENTS, "");
  if (/^\s*\.version\b/.test(code)) return "ptx";
  return /\b__global__\b/.test(code) ? "cuda" : null;
}

/** For a text that came without one. */
export function bareEnvelope(format) {
  const ofCubecl = format.startsWith("cubecl") ? ', "mode": "checked", "scalars": []' : "";
  return `{"format": "${format}"${ofCubecl}}`;
}

/** The given envelope, unless there is none or it is plainly for another language. */
export function envelopeFor(text, given) {
  const shown = formatOf(text);
  const stated = objectIn(given)?.format;
  const isOther = isTextFormat(stated) && describedFormat(stated).language !== describedFormat(shown).language;
  return shown && (given === null || isOther) ? bareEnvelope(shown) : given;
}
