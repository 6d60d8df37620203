// The state as a link holds it, in version 1. A link can come from anyone, so its form is checked before it is used.

import { isObject } from "../common/json.js";
import { Kernel } from "../kernel/kernel.js";
import { FILLS } from "../launch/fills.js";
import * as state from "../state.js";

const isText = (value) => typeof value === "string";
const oneOf = (values) => (value) => values.includes(value);
const listOf = (check) => (value) => Array.isArray(value) && value.every(check);
const mapOf = (check) => (value) => isObject(value) && Object.values(value).every(check);
const having = (checks) => (value) =>
  isObject(value) && Object.entries(checks).every(([name, check]) => check(value[name]));

const isSettings = having({ target: isText, options: mapOf((value) => isText(value) || typeof value === "boolean") });
const isEntry = (entry) => mapOf(isText)(entry) && [undefined, "data", ...Object.keys(FILLS)].includes(entry.fill);
const isTriple = (value) => listOf(isText)(value) && value.length === 3;

/** By the name of each cell. */
const CHECKS = {
  settings: isSettings,
  otherSettings: isSettings,
  launch: having({ cubeCount: isTriple, buffers: listOf(isEntry), scalars: mapOf(isText), info: isText }),
  runOptions: having({ device: isText, schedules: isText, seed: isText, sample: isText }),
  panes: listOf(oneOf(Object.keys(state.TEXTS))),
  compared: oneOf(Object.keys(state.TEXTS)),
  tab: oneOf(state.TABS),
  kernel: having({ text: isText, envelope: isText }),
};

export const SAVED_CELLS = Object.keys(CHECKS).map((name) => state[name]);

export function saved() {
  const { text, envelope } = state.kernel.value;
  return {
    ...Object.fromEntries(Object.keys(CHECKS).map((name) => [name, state[name].value])),
    kernel: { text, envelope },
  };
}

export const isSound = having(CHECKS);

export function restore(values) {
  const kernel = new Kernel(values.kernel.text.replace(/\r\n?/g, "\n"), values.kernel.envelope);
  for (const name of Object.keys(CHECKS)) state[name].set(name === "kernel" ? kernel : values[name]);
}
