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

/** What only a file can give: bytes, an entry with no contents that the form can hold, or no entry at all. */
export const FILLS_FROM_FILES = { data: "bytes", none: "no contents", absent: "not given" };

/** Links rely on the ramps of these types, which do not follow from their formats. */
const RAMP_ENDS = { e2m1: 5, e2m1x2: 5, ue8m0: Infinity };

export function generate(fill, element, length, columns, seed) {
  const limit = RAMP_ENDS[element.name] ?? wholeNumbers(element);
  const isWhole = element.mantissa_bits === undefined;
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
  return element.mantissa_bits === 0 ? values.map((value) => Math.abs(value) || 1) : values; // A bare exponent.
}

export function decodedLength(base64) {
  return Math.floor((base64.replaceAll("=", "").length * 3) / 4);
}

/** How many from 0 the type holds exactly. A ramp starts again there. */
function wholeNumbers({ kind, value_bits: bits, mantissa_bits: mantissaBits, largest }) {
  if (mantissaBits !== undefined) return Math.min(2 ** (mantissaBits + 1), Math.floor(largest) + 1);
  return kind === "bool" ? 2 : 2 ** (kind === "signed" ? bits - 1 : bits);
}

/** From 0 to 1, by the finaliser of MurmurHash3. */
function scrambled(position, seed) {
  let bits = Math.imul(position + 1, 0x9e3779b1) + seed;
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
}
