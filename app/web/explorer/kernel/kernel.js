import { faultInFields, objectIn } from "../common/json.js";
import { describedFormat, envelopeFor, formatOf, isJson } from "./formats.js";
import { child, nearest, readSyntax } from "./syntax.js";

const NO_KERNEL =
  "This is not yet a kernel. JSON starts with `{`, PTX with `.version`, and CUDA has a `__global__` function.";

/**
 * The editor's contents at one moment. `text` is a kernel's JSON, or the text of CubeCL, CUDA C++ or PTX. Such a text
 * is shown unescaped, and `envelope` is the JSON of the fields around it.
 */
export class Kernel {
  #syntax;
  #lineStarts;

  constructor(text, givenEnvelope = null) {
    this.text = text;
    this.givenEnvelope = givenEnvelope;
    this.envelope = isJson(text) ? null : envelopeFor(text, givenEnvelope);
    this.hasEnvelope = this.envelope !== null;
  }

  /** Its `language`, and the `texts` that a compile makes of it. */
  get form() {
    if (this.hasEnvelope) return describedFormat(objectIn(this.envelope)?.format ?? formatOf(this.text));
    return { ...describedFormat(child(this.syntax.tree, "format")?.value), language: "json" };
  }

  get syntax() {
    this.#syntax ??= readSyntax(this.text);
    return this.#syntax;
  }

  /** Why it cannot be sent, as a diagnostic that has its own `range`, or null. */
  get fault() {
    const error = (message, range) => ({ severity: "error", message, range });
    if (!this.text.trim()) return error("Write a kernel here, paste one, or choose an example.");
    if (this.hasEnvelope) {
      const fault = faultInFields(this.envelope);
      return fault && error(`The envelope above the text cannot be sent. ${fault}`);
    }
    if (!isJson(this.text) && !this.text.includes("{")) return error(NO_KERNEL);
    const { fault } = this.syntax;
    return fault && error(fault.message, fault);
  }

  get json() {
    return this.hasEnvelope ? JSON.stringify({ ...objectIn(this.envelope), text: this.text }) : this.text;
  }

  /** The range of the text that a diagnostic, a finding or an op's place means. Null if it is elsewhere. */
  rangeOf(place) {
    if (place.range) return place.range;
    if (this.hasEnvelope) return place.line && place.pointer === "/kernel/text" ? this.#rangeOfLine(place.line) : null;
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
