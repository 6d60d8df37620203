// A site is an op as the user wrote it, named by its first line in the editor. One site can stand for several ops of
// the map, as an instruction of CubeCL 0.10 does.

import { location } from "../common/words.js";
import { TEXTS } from "../state.js";

/**
 * For the editor (`source`) and for each text of a compile's answer: the site of each line, or null.
 * `origins` has the line of Rust, or of whatever the kernel was made from, of each site that has one.
 */
export function sitesByLine(kernel, { map, places }) {
  const spans = places.map((place) => spanOf(kernel, place));
  const source = new Array(kernel.lineStarts.length).fill(null);
  for (const span of spans) {
    // An op comes before those in its regions, which take their lines back from it.
    if (span && source[span.first - 1] !== span.first) source.fill(span.first, span.first - 1, span.last);
  }
  const sitesOf = (ops) => ops.map((op) => spans[op]?.first ?? null);
  const isOwnSource = kernel.form.language === "cuda";
  const located = places.flatMap((place, op) =>
    place.source && spans[op] && !isOwnSource ? [[spans[op].first, location(place.source)]] : [],
  );
  return {
    source,
    origins: new Map(located),
    ...Object.fromEntries(Object.keys(TEXTS).map((name) => [name, sitesOf(map[name] ?? [])])),
  };
}

function spanOf(kernel, place) {
  if (kernel.hasEnvelope) return kernel.rangeOf(place) && { first: place.line, last: place.line };
  const node = kernel.nodeAt(place.pointer);
  const isWritten = node?.type === "object" && node.parent?.type === "array";
  return isWritten ? { first: kernel.lineAt(node.offset), last: kernel.lineAt(node.offset + node.length - 1) } : null;
}
