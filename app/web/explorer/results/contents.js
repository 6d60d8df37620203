// A buffer's numbers, whether it came as `values`, `length` or `data`.

const READERS = {
  i8: [1, "getInt8"],
  u8: [1, "getUint8"],
  bool: [1, "getUint8"],
  i16: [2, "getInt16"],
  u16: [2, "getUint16"],
  i32: [4, "getInt32"],
  u32: [4, "getUint32"],
  i64: [8, "getBigInt64"],
  u64: [8, "getBigUint64"],
  f16: [2, "getFloat16"],
  f32: [4, "getFloat32"],
  flex32: [4, "getFloat32"],
  tf32: [4, "getFloat32"],
  c32: [4, "getFloat32"],
  f64: [8, "getFloat64"],
  c64: [8, "getFloat64"],
};

/** After the leading one. */
const FRACTION_BITS = {
  f16: 10,
  bf16: 7,
  f32: 23,
  flex32: 23,
  tf32: 23,
  c32: 23,
  e4m3: 3,
  e5m2: 2,
  e2m3: 3,
  e3m2: 2,
  e2m1: 1,
};

const PAIRED = ["c32", "c64", "e2m1x2"];

/** A tensor's shape counts scalars, while `values` and `length` count their parts. */
export function valuesPerScalar(type) {
  return PAIRED.includes(type) ? 2 : 1;
}

/** `at` reads one value of `width` bytes. `areCodes` says that small floats are given as their bytes. */
export function contentsOf({ values, length, data }, type) {
  const width = READERS[type]?.[0] ?? { bf16: 2, e2m1x2: 0.5 }[type] ?? 1;
  if (values) return { width, length: values.length, at: (position) => values[position] };
  if (data === undefined) return { width, length, at: () => 0 };
  const bytes = new DataView(Uint8Array.fromBase64(data).buffer);
  if (type === "bf16") return { width, length: bytes.byteLength >> 1, at: (position) => brainFloat(bytes, position) };
  const [size, reader] = READERS[type] ?? READERS.u8;
  const at = (position) => bytes[reader](position * size, true);
  return { width: size, length: Math.floor(bytes.byteLength / size), at, areCodes: !READERS[type] };
}

export function itemCount(buffer, { element, item_bytes: itemBytes, kind }) {
  const { length, width } = contentsOf(buffer, element);
  return kind === "tensor_map" ? undefined : Math.floor((length * width) / itemBytes);
}

export function asNumber(value) {
  return { inf: Infinity, "-inf": -Infinity }[value] ?? Number(value);
}

/** Whether `stored` is `given`, but for the rounding to its type. */
export function isStoredAs(given, stored, type) {
  if (String(given) === String(stored)) return true;
  const rounding = type in FRACTION_BITS ? 2 ** -(FRACTION_BITS[type] + 1) : 0;
  return typeof given !== "string" && Math.abs(Number(stored) - Number(given)) <= Math.abs(Number(given)) * rounding;
}

/** A narrow float gets the fewest digits that tell it from its neighbours in f32. */
export function printed(value, type) {
  if (Object.is(value, -0)) return "-0";
  if (typeof value !== "number") return String(value);
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "inf");
  if (Number.isSafeInteger(value) || type === "f64" || type === "c64") return String(value);
  const shortest = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return String(shortest.find((short) => Math.fround(short) === value) ?? value);
}

function brainFloat(bytes, position) {
  return new Float32Array(Uint32Array.of(bytes.getUint16(2 * position, true) << 16).buffer)[0];
}
