// Between the texts of the form and the numbers of a launch.

import { stringify } from "../common/json.js";

const DECIMAL = /^[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?$/i;
const SEPARATORS = /[\s,;[\]"]+/;

/** What is no number stays a word, for the service to take or refuse. */
export function numberIn(text) {
  const word = text.trim();
  if (word === "true" || word === "false") return word === "true";
  const number = Number(word);
  const wouldRound = /^-?\d+$/.test(word) && !Number.isSafeInteger(number);
  return DECIMAL.test(word) && Number.isFinite(number) && !wouldRound ? number : word;
}

export function numbersIn(text) {
  return text.split(SEPARATORS).filter(Boolean).map(numberIn);
}

/** Whether a text can hold this value of a file, and give it back. */
export function isWord(value) {
  return typeof value === "string"
    ? value !== "" && !SEPARATORS.test(value)
    : ["number", "boolean"].includes(typeof value);
}

export function areWords(values) {
  return Array.isArray(values) && values.every(isWord);
}

export function textOf(words) {
  return [words]
    .flat()
    .map((word) => (typeof word === "string" ? word : stringify(word).replaceAll('"', "")))
    .join(", ");
}

/** `64`, or `8 x 32`. Null for anything else, since `1,024` could mean either. */
export function sizesIn(text) {
  const sizes = text.trim().split(/\s*[x×*]\s*/i);
  return sizes.every((size) => /^\d+$/.test(size)) ? sizes.map(Number) : null;
}
