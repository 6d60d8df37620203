// A matrix as colours. A click moves the table beside it.

import { el } from "../common/dom.js";

const MOST_PIXELS = 512;
const SIDE = 224;
const LEAST_SIDE = 32;
/** From the lowest value to the highest. They get steadily lighter, so that no hue has to be told from another. */
const COLOURS = [
  [24, 15, 62],
  [114, 31, 129],
  [205, 64, 113],
  [253, 150, 104],
  [252, 245, 185],
];
const NOT_FINITE = [0, 190, 200];

export function heatMap(name, grid, valueAt, onPick) {
  const width = Math.min(grid.columns, MOST_PIXELS);
  const height = Math.min(grid.rows, MOST_PIXELS);
  const values = Float64Array.from({ length: width * height }, (_, pixel) => {
    const row = Math.floor((Math.floor(pixel / width) * grid.rows) / height);
    const position = grid.position(row, Math.floor(((pixel % width) * grid.columns) / width));
    return position === null ? NaN : valueAt(position);
  });
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((least, value) => Math.min(least, value), finite[0] ?? 0);
  const high = finite.reduce((most, value) => Math.max(most, value), low);

  const onclick = ({ offsetX, offsetY }) =>
    onPick(
      Math.floor((offsetY / canvas.clientHeight) * grid.rows),
      Math.floor((offsetX / canvas.clientWidth) * grid.columns),
    );
  const canvas = el("canvas", { width, height, role: "img", "aria-label": `Heat map of ${name}`, onclick });
  const image = new ImageData(width, height);
  values.forEach((value, pixel) => image.data.set([...colourOf((value - low) / (high - low || 1)), 255], 4 * pixel));
  canvas.getContext("2d").putImageData(image, 0, 0);
  const scale = SIDE / Math.max(width, height);
  canvas.style.width = `${Math.max(LEAST_SIDE, width * scale)}px`;
  canvas.style.height = `${Math.max(LEAST_SIDE, height * scale)}px`;

  const frame = el("div", { class: "frame" });
  const outline = (rows, columns) => {
    const share = (part, whole) => `${(100 * part) / whole}%`;
    frame.style.inset = `${share(rows[0], grid.rows)} auto auto ${share(columns[0], grid.columns)}`;
    frame.style.width = share(columns.length, grid.columns);
    frame.style.height = share(rows.length, grid.rows);
    frame.hidden = rows.length === grid.rows && columns.length === grid.columns;
  };

  const ramp = el("span", { class: "ramp" });
  ramp.style.background = `linear-gradient(to right, ${COLOURS.map((colour) => `rgb(${colour})`)})`;
  const short = (value) => String(Number.isSafeInteger(value) ? value : Number(value.toPrecision(4)));
  const notes = [
    finite.length < values.length && el("small", {}, "Cyan is NaN, infinite or unwritten."),
    values.length < grid.rows * grid.columns &&
      el("small", {}, `It shows ${height} rows and ${width} columns, evenly spaced.`),
  ];
  const legend = el("figcaption", {}, el("div", {}, short(low), ramp, short(high)), notes);
  return { element: el("figure", { class: "heat" }, el("div", {}, canvas, frame), legend), outline };
}

function colourOf(share) {
  if (!Number.isFinite(share)) return NOT_FINITE;
  const place = share * (COLOURS.length - 1);
  const lower = Math.min(Math.floor(place), COLOURS.length - 2);
  return COLOURS[lower].map((part, channel) => part + (COLOURS[lower + 1][channel] - part) * (place - lower));
}
