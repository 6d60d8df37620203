import { product } from "../common/words.js";

const FLAT_COLUMNS = 8;

/** A buffer as rows and columns. `position` gives a cell's place in memory, or null past the end. */
export function gridOf(length, shape, strides) {
  const isMatrix = shape?.length > 1 && product(shape) > 0;
  const columns = isMatrix ? shape.at(-1) : Math.max(1, Math.min(FLAT_COLUMNS, length));
  const rows = isMatrix ? product(shape) / columns : Math.ceil(length / columns);
  const position = (row, column) => {
    const counted = row * columns + column;
    const place = isMatrix && strides ? strided(counted, shape, strides) : counted;
    return place < length ? place : null;
  };
  return { isMatrix, rows, columns, position };
}

function strided(counted, shape, strides) {
  let left = counted;
  let place = 0;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    place += (left % shape[axis]) * strides[axis];
    left = Math.floor(left / shape[axis]);
  }
  return place;
}
