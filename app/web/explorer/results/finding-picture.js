// Draws a finding: a row of units for each access, with arrows to the item that they meet at.

import { svg } from "../common/dom.js";
import { counted, product, range } from "../common/words.js";

const LANES = 32;
const CELL = 20;
const ROW = 62;
const MARGIN = 8;
/** Below this width a row has half a plane, so that what is marked stays in sight. */
const NARROW = "(width < 600px)";

export function findingPicture({ kind, accesses, array, index }, cubeDim, length) {
  const room = matchMedia(NARROW).matches ? LANES / 2 : LANES;
  const width = room * CELL + 2 * MARGIN;
  const [atFault, earlier] = accesses.map((access, position) =>
    unitRow(access, cubeDim, position ? "earlier" : "at-fault", room),
  );
  const items = array != null && index != null && itemRow(array, index, length, room);
  const rows = [atFault, items, earlier].filter(Boolean);
  const middle = rows.indexOf(items);
  // An undefined value's second access is where it came from, which may be another array.
  const touching = kind === "uninitialised" ? [atFault] : [atFault, earlier].filter(Boolean);
  const arrows = items ? touching.map((row) => arrow(row, rows.indexOf(row), items, middle)) : [];
  const label = rows.map((row) => row.caption).join("; ");
  const size = { viewBox: `0 0 ${width} ${rows.length * ROW - 16}`, width };
  const drawn = rows.map((row, position) => drawRow(row, position, width));
  return svg("svg", { class: "picture", role: "img", "aria-label": label, ...size }, arrows, drawn);
}

/** The cells are the unit's plane, or as much of it as there is `room` for. */
function unitRow({ action, cube, unit }, [width, height, depth], kind, room) {
  const marked = unit[0] + width * (unit[1] + height * unit[2]);
  const plane = Math.floor(marked / LANES);
  const first = marked - (marked % room);
  const cells = Math.min(room, product([width, height, depth]) - first);
  const caption = `${action} by unit (${unit.join(", ")}), in plane ${plane} of cube (${cube.join(", ")})`;
  return { kind, caption, marked, first, cells, exists: () => true };
}

/** The cells are around the item, and those that the array lacks are drawn as gaps. With no `length`, it is alone. */
function itemRow(array, index, length, room) {
  const marked = Number(index);
  const item = { kind: "item", caption: `${array}[${index}]`, marked };
  if (length === undefined) return { ...item, first: marked, cells: 1, exists: () => true };
  const isOutside = marked < 0 || marked >= length;
  const first = isOutside ? Math.max(marked - room + 8, Math.min(marked, 0)) : marked - (marked % room);
  const cells = isOutside ? room : Math.min(room, length - first);
  const caption = `${item.caption}, of ${counted(length, "item")}`;
  return { ...item, caption, first, cells, exists: (number) => number >= 0 && number < length };
}

function centreOf(row) {
  return MARGIN + (row.marked - row.first + 0.5) * CELL;
}

function topOf(position) {
  return position * ROW + 20;
}

function drawRow(row, position, width) {
  const top = topOf(position);
  const cells = range(row.cells, row.first).map((number) => {
    const left = MARGIN + (number - row.first) * CELL;
    const kinds = ["cell", number === row.marked && row.kind, !row.exists(number) && "missing"].filter(Boolean);
    const box = svg("rect", { x: left + 1, y: top, width: CELL - 2, height: CELL - 2, rx: 3 });
    return svg(
      "g",
      { class: kinds.join(" ") },
      box,
      svg("text", { x: left + CELL / 2, y: top + 12.5 }, shortened(number)),
    );
  });
  // The caption keeps to the side that the arrows leave free.
  const isLeft = centreOf(row) > width / 2;
  const place = { x: isLeft ? MARGIN : width - MARGIN, y: top - 6, "text-anchor": isLeft ? "start" : "end" };
  return [cells, svg("text", { class: "caption", ...place }, row.caption)];
}

function shortened(number) {
  return Math.abs(number) < 1000 ? String(number) : `…${String(number).slice(-2)}`;
}

function arrow(row, position, items, middle) {
  const direction = Math.sign(middle - position);
  const edge = (at, side) => topOf(at) + (side > 0 ? CELL - 2 : 0);
  const start = edge(position, direction);
  const tip = edge(middle, -direction);
  const bend = direction > 0 ? start + 10 : tip + 16;
  const line = `M${centreOf(row)},${start} V${bend} H${centreOf(items)} V${tip}`;
  const head = `m-4,${-6 * direction} l4,${6 * direction} l4,${-6 * direction}`;
  return svg("path", { class: `arrow ${row.kind}`, d: `${line} ${head}` });
}
