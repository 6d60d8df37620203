// The gaps that a completion leaves to fill, and the quotes and brackets that it has already typed.

import { acceptCompletion, EditorView, keymap, startCompletion, StateEffect, StateField } from "../../vendor/editor.js";
import { isBalanced, tokenAt } from "./tokens.js";

/** Marks a gap in a template. */
export const GAP = "\0";

const opened = StateEffect.define();

/** While the cursor is in a template: its range, and where each gap starts. Else null. */
const template = StateField.define({
  create: () => null,
  update(old, { effects, changes, newSelection }) {
    const effect = effects.find((each) => each.is(opened));
    if (effect) return effect.value;
    if (!old) return null;
    const [from, ...gaps] = [old.from, ...old.gaps].map((position) => changes.mapPos(position, -1));
    const to = changes.mapPos(old.to, 1);
    const { head } = newSelection.main;
    return from <= head && head <= to ? { from, to, gaps } : null;
  },
});

export const gaps = [
  template,
  keymap.of([{ key: "Tab", run: toNextGap, shift: toEarlierGap }]),
  EditorView.inputHandler.of(typeOver),
];

/** The cursor goes to the first gap, whose completions open at once, or else after the text. */
export function insertTemplate(view, { from, to }, text) {
  const pieces = text.split(GAP);
  const ends = pieces.map((_, last) => from + pieces.slice(0, last + 1).join("").length);
  const hasGaps = pieces.length > 1;
  view.dispatch({
    changes: { from, to, insert: pieces.join("") },
    selection: { anchor: ends[0] },
    effects: hasGaps ? opened.of({ from, to: ends.at(-1), gaps: ends.slice(0, -1) }) : [],
    userEvent: "input.complete",
    scrollIntoView: true,
  });
  if (hasGaps) startCompletion(view);
}

/** It takes the offer for a word that was begun. From the last gap it goes to the template's end. */
function toNextGap(view) {
  const before = view.state.field(template);
  const isTaken = tokenAt(view.state).typed !== "" && acceptCompletion(view);
  const now = view.state.field(template);
  const hasOwnGaps = isTaken && now?.gaps.includes(view.state.selection.main.head);
  if (!before || !now || hasOwnGaps) return isTaken;
  const next = now.gaps.find((gap) => gap > view.state.selection.main.head);
  if (next === undefined) view.dispatch({ selection: { anchor: now.to }, effects: opened.of(null) });
  else enter(view, next);
  return true;
}

function toEarlierGap(view) {
  const now = view.state.field(template);
  if (now) enter(view, now.gaps.findLast((gap) => gap < view.state.selection.main.head) ?? now.gaps[0]);
  return Boolean(now);
}

function enter(view, gap) {
  view.dispatch({ selection: { anchor: gap }, scrollIntoView: true });
  startCompletion(view);
}

/** Whether the typed character is there already. If it closes something, the cursor steps over it. */
function typeOver(view, from, to, typed) {
  if (from !== to || !/^["[\]{}]$/.test(typed)) return false;
  const { state } = view;
  const [before, after] = [state.sliceDoc(from - 1, from), state.sliceDoc(from, from + 1)];
  const isEmptyGap = state.field(template)?.gaps.includes(from) && ['""', "[]", "{}"].includes(before + after);
  const token = tokenAt(state);
  const followsString = typed === '"' && before === '"' && !token.isQuoted;
  if ((isEmptyGap && typed === before) || followsString) return true;

  const endsString = typed === '"' && token.to === from + 1 && before !== "\\";
  const closes = typed === after && (token.isQuoted ? endsString : "]}".includes(typed) && isBalanced(state));
  if (closes) view.dispatch({ selection: { anchor: from + 1 } });
  return closes;
}
