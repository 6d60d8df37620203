// Generated inputs. The same choice always gives the same numbers, so a link restores them.

export const FILLS = {
  zeros: "zeros",
  unwritten: "unwritten",
  ones: "ones",
  ramp: "0, 1, 2, …",
  random: "random",
  identity: "identity",
  values: "these values",
};

/** How many whole numbers from 0 a small type holds exactly. A ramp starts again there. */
const WHOLE_NUMBERS = {
  bool: 2,
  i8: 128,
  u8: 256,
  i16: 32768,
  u16: 65536,
  f16: 2048,
  bf16: 256,
  e4m3: 16,
  e5m2: 8,
  e3m2: 8,
  e2m3: 8,
  e2m1: 5,
  e2m1x2: 5,
};

export function generate(fill, type, length, columns, seed) {
  const limit = WHOLE_NUMBERS[type] ?? Infinity;
  const isWhole = /^(?:[iu]\d+|bool|usize|index)$/.test(type);
  const makers = {
    ones: () => 1,
    ramp: (position) => position % limit,
    identity: (position) => Number(Math.floor(position / columns) === position % columns),
    random: (position) => {
      const share = scrambled(position, seed);
      return isWhole ? Math.floor(share * Math.min(limit, 100)) : Math.round(share * 256 - 128) / 128;
    },
  };
  const values = Array.from({ length }, (_, position) => makers[fill](position));
  return type === "ue8m0" ? values.map((value) => Math.abs(value) || 1) : values; // It has no sign and no zero.
}

/** From 0 to 1, by the finaliser of MurmurHash3. */
function scrambled(position, seed) {
  let bits = Math.imul(position + 1, 0x9e3779b1) + seed;
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
}
