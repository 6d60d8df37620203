import { objectIn } from "../common/json.js";
import { nearest, readSyntax } from "./syntax.js";

/** For a module that came without one. Only CubeCL 0.12 prints source locations. */
function bareEnvelope(text) {
  return `{"format": "cubecl-${text.includes("loc: (") ? "0.12" : "0.11"}", "scalars": []}`;
}

/**
 * The editor's contents at one moment. `text` is a kernel's JSON, or a module as CubeCL prints it. Such a module is
 * shown unescaped, and `envelope` is the JSON of the fields around it.
 */
export class Kernel {
  #syntax;
  #lineStarts;

  constructor(text, envelope = bareEnvelope(text)) {
    this.text = text;
    this.envelope = envelope;
    this.isPrinted = /^\s*[a-z]/.test(text);
  }

  get syntax() {
    this.#syntax ??= readSyntax(this.text);
    return this.#syntax;
  }

  /** Why it cannot be sent, as a diagnostic that has its own `range`, or null. */
  get fault() {
    const error = (message, range) => ({ severity: "error", message, range });
    if (this.isPrinted) return objectIn(this.envelope) ? null : error("The envelope must be a JSON object.");
    if (!this.text.trim()) return error("Write a kernel here, paste one, or choose an example.");
    const { fault } = this.syntax;
    return fault && error(fault.message, fault);
  }

  get json() {
    return this.isPrinted ? JSON.stringify({ ...objectIn(this.envelope), text: this.text }) : this.text;
  }

  /** The range of the text that a diagnostic, a finding or an op's place means. Null if it is elsewhere. */
  rangeOf(place) {
    if (place.range) return place.range;
    if (this.isPrinted) return place.line ? this.#rangeOfLine(place.line) : null;
    const node = this.nodeAt(place.pointer);
    if (!node) return null;
    const start = node.parent?.type === "property" ? node.parent.offset : node.offset;
    const firstLine = this.#rangeOfLine(this.lineAt(node.offset));
    return { from: start, to: Math.min(node.offset + node.length, firstLine.to) };
  }

  nodeAt(pointer) {
    const [, root, ...steps] = (pointer ?? "").split("/");
    const unescaped = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    return root === "kernel" ? nearest(this.syntax.tree, unescaped) : undefined;
  }

  lineOf(place) {
    const range = this.rangeOf(place);
    return range && this.lineAt(range.from);
  }

  /** From 1. */
  lineAt(offset) {
    const starts = this.lineStarts;
    let low = 0;
    let high = starts.length;
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (starts[middle] <= offset) low = middle;
      else high = middle;
    }
    return low + 1;
  }

  get lineStarts() {
    this.#lineStarts ??= [0, ...Array.from(this.text.matchAll(/\n/g), (end) => end.index + 1)];
    return this.#lineStarts;
  }

  #rangeOfLine(line) {
    const start = this.lineStarts[line - 1] ?? this.text.length;
    const to = (this.lineStarts[line] ?? this.text.length + 1) - 1;
    return { from: to - this.text.slice(start, to).trimStart().length, to };
  }
}
