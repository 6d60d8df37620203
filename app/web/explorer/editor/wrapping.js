// A long line goes on further in than it began, so that the nesting of ops stays plain to see.

import { Decoration, EditorView } from "../../vendor/editor.js";

const STEP = 4;
const DEEPEST = 28;

export const wrapping = [EditorView.lineWrapping, EditorView.decorations.of(hangingIndents)];

function hangingIndents({ state, viewport }) {
  const indents = [];
  for (let start = viewport.from; start <= viewport.to; start = state.doc.lineAt(start).to + 1) {
    const line = state.doc.lineAt(start);
    const width = Math.min(DEEPEST, line.text.search(/[^ ]|$/) + STEP);
    indents.push(Decoration.line({ attributes: { style: `--hang: ${width}ch` } }).range(line.from));
  }
  return Decoration.set(indents);
}
