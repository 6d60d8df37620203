// One history for all of the work. It is the editor's own, and what lies beside the text rides on it as effects.

import {
  EditorView,
  history,
  invertedEffects,
  isolateHistory,
  redo,
  StateEffect,
  StateField,
  Transaction,
  undo,
} from "../../vendor/editor.js";
import { Kernel } from "../kernel/kernel.js";
import { AUTOMATIC, kernel, work } from "../state.js";
import { replacing } from "./view.js";

/** Changes with one cause and no longer pause, such as the keys typed into one field, are one step. */
const STEP_PAUSE_MS = 1000;
const FROM_EDITOR = Symbol("from the editor");
const FROM_WORK = "set.work";

const assigned = StateEffect.define();

const beside = StateField.define({
  create: () => besideText(),
  update: (value, { effects }) => effects.findLast((effect) => effect.is(assigned))?.value ?? value,
});

export const workHistory = [
  history(),
  beside,
  invertedEffects.of(({ effects, startState }) =>
    effects.some((effect) => effect.is(assigned)) ? [assigned.of(startState.field(beside))] : [],
  ),
  EditorView.updateListener.of(passOn),
];

/** Makes each change of the work a step in this view's history, and lets the keys undo it from anywhere. */
export function recordWork(view) {
  let last = {};
  work.onChange((cause) => {
    const goesOn = cause !== undefined && cause === last.cause && performance.now() - last.time < STEP_PAUSE_MS;
    last = { cause, time: performance.now() };
    if (cause === FROM_EDITOR) return;
    const step = goesOn || cause === AUTOMATIC ? Transaction.addToHistory.of(false) : isolateHistory.of("full");
    const text = replacing(view, kernel.value.text);
    view.dispatch({ ...text, effects: assigned.of(besideText()), annotations: step, userEvent: FROM_WORK });
    if (text) view.scrollDOM.scrollTop = 0;
  });
  addEventListener("keydown", (event) => {
    const command = commandOf(event);
    if (!command || event.target.closest("dialog[open], .cm-panel, .report input")) return;
    event.preventDefault();
    command(view);
  });
}

function besideText() {
  const { kernel: typed, ...others } = work.value;
  return { ...others, envelope: typed.givenEnvelope };
}

function passOn({ state, startState, docChanged, transactions }) {
  const hasChanged = docChanged || state.field(beside) !== startState.field(beside);
  if (!hasChanged || transactions.some((each) => each.isUserEvent(FROM_WORK))) return;
  const { envelope, ...others } = state.field(beside);
  const isSame = !docChanged && envelope === kernel.value.givenEnvelope;
  work.set({ ...others, kernel: isSame ? kernel.value : new Kernel(state.doc.toString(), envelope) }, FROM_EDITOR);
}

/** A keyboard with no Latin letters has them at their usual places. */
function commandOf({ key = "", code, ctrlKey, metaKey, altKey, shiftKey }) {
  if (!(ctrlKey || metaKey) || altKey) return null;
  const letter = /^[ -~]$/.test(key) ? key.toUpperCase() : code.replace("Key", "");
  if (letter === "Z") return shiftKey ? redo : undo;
  return letter === "Y" && ctrlKey ? redo : null;
}
