// JSON that keeps what JavaScript would lose. The service takes such numbers as strings.

export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const isLong = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context.source);
    return isLong ? context.source : value;
  });
}

export function stringify(value, indent) {
  return JSON.stringify(value, (_, part) => (Object.is(part, -0) ? "-0" : part), indent);
}

export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Null if the text is anything but a JSON object. */
export function objectIn(text, read = parse) {
  try {
    const value = read(text);
    return isObject(value) ? value : null;
  } catch {
    return null;
  }
}
