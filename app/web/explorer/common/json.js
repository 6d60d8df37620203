// JSON that keeps what JavaScript would lose. The service takes such numbers as strings.

import { visit } from "../../vendor/editor.js";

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

/** What to say if an object of this JSON has a field twice, which `parse` would pass over. Else null. */
export function repeatedField(text) {
  const objects = [];
  let repeated;
  visit(text, {
    onObjectBegin: () => void objects.push(new Set()),
    onObjectEnd: () => objects.pop(),
    onObjectProperty(name) {
      if (objects.at(-1).has(name)) repeated ??= name;
      objects.at(-1).add(name);
    },
  });
  return repeated === undefined ? null : `The field \`${repeated}\` is given more than once. Keep one.`;
}

/** Why a text that stands for some fields of a request cannot be sent, or null. */
export function faultInFields(text) {
  return objectIn(text) ? repeatedField(text) : "Write a JSON object.";
}

/** A property that the object has itself, since a user's name may be `constructor`. */
export function own(object, name) {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

/** Takes a field out of the object if it `fits`, or is null. One that does not fit stays, and gives undefined. */
export function take(object, name, fits) {
  const value = own(object, name);
  if (value != null && !fits(value)) return undefined;
  delete object[name];
  return value;
}
