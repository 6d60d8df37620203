// The state as a link holds it. A link can come from anyone, so its form is checked before it is used.

import { isObject, objectIn } from "../common/json.js";
import { Kernel } from "../kernel/kernel.js";
import { open, plainText } from "../kernel/opening.js";
import { FILLS, FILLS_FROM_FILES } from "../launch/fills.js";
import { emptyForm } from "../launch/model.js";
import * as state from "../state.js";

export const VERSION = 2;

const isText = (value) => typeof value === "string";
const isFlag = (value) => typeof value === "boolean";
const optional = (check) => (value) => value == null || check(value);
const oneOf = (values) => (value) => values.includes(value);
const listOf = (check) => (value) => Array.isArray(value) && value.every(check);
const mapOf = (check) => (value) => isObject(value) && Object.values(value).every(check);
const having = (checks) => (value) =>
  isObject(value) && Object.entries(checks).every(([name, check]) => check(value[name]));

const isSettings = having({ target: isText, options: isObject });
const isFill = oneOf([undefined, ...Object.keys({ ...FILLS, ...FILLS_FROM_FILES })]);
const isEntry = ({ isAsGiven, ...texts }) => mapOf(isText)(texts) && isFill(texts.fill);
const isTriple = (value) => listOf(isText)(value) && value.length === 3;

/** By the name of each cell. */
const WORK = {
  kernel: having({ text: isText, envelope: optional(isText) }),
  settings: isSettings,
  launch: having({
    cubeCount: isTriple,
    cubeDim: optional(isTriple),
    sharedBytes: isText,
    buffers: mapOf(isEntry),
    scalars: mapOf(isText),
    args: mapOf(having({ type: isText, text: isText })),
    info: isText,
    more: isText,
    file: optional((text) => isText(text) && objectIn(text)),
    listed: optional(listOf(isEntry)),
  }),
  runOptions: having({
    device: isText,
    schedules: isText,
    seed: isText,
    sample: isText,
    validate: optional(isFlag),
    more: isText,
  }),
};
const LAYOUT = {
  otherSettings: isSettings,
  panes: listOf(oneOf(Object.keys(state.TEXTS))),
  compared: oneOf(Object.keys(state.TEXTS)),
  tab: oneOf(state.TABS),
};

export const SAVED_CELLS = [state.work, ...Object.keys(LAYOUT).map((name) => state[name])];

export function saved() {
  const { text, givenEnvelope: envelope } = state.kernel.value;
  const layout = Object.fromEntries(Object.keys(LAYOUT).map((name) => [name, state[name].value]));
  return { ...state.work.value, ...layout, kernel: { text, envelope } };
}

/** What a link of any version holds, in today's form. Null if it is not sound. */
export function upToDate(values, version) {
  try {
    const current = version === 1 ? fromVersion1(values) : values;
    return version <= VERSION && having({ ...WORK, ...LAYOUT })(current) ? current : null;
  } catch {
    return null;
  }
}

/** The kernel comes first, so that the layout starts no compile of the one that it replaces. */
export function restore(values, cause) {
  const parts = Object.fromEntries(Object.keys(WORK).map((name) => [name, values[name]]));
  open({ ...parts, kernel: new Kernel(plainText(values.kernel.text), values.kernel.envelope) }, cause);
  for (const name of Object.keys(LAYOUT)) state[name].set(values[name], cause);
}

/** It listed buffers by position, took commas and spaces for `x` in a size, and gave every text an envelope. */
function fromVersion1({ kernel, launch, runOptions, ...others }) {
  const withPlainSize = ({ shape, ...entry }) =>
    shape === undefined ? entry : { ...entry, shape: (shape.match(/[^\sx×*,]+/g) ?? []).join(" x ") };
  return {
    ...others,
    kernel: /^\s*(?:[a-z]|$)/.test(kernel.text) ? kernel : { text: kernel.text },
    launch: { ...emptyForm(), ...launch, buffers: {}, listed: launch.buffers.map(withPlainSize) },
    runOptions: { ...runOptions, more: "" },
  };
}
