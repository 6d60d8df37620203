// Notes on a view's lines. Only the lines in sight are styled, so their number does not matter.

import { Decoration, EditorView, StateEffect, StateField } from "../../vendor/editor.js";

const TINTS = 6;
const NO_NOTES = {
  sites: [], // The site of each line, from the first.
  origins: new Map(), // From a site to its place in the Rust source, if the kernel carries that.
  lit: null, // The site that the user points at.
  marks: new Map(), // From a line's number to the `kind` and `label` of its mark.
  costs: new Map(), // From a line's number to what the profile says of it.
};

const noted = StateEffect.define();

const notes = StateField.define({
  create: () => NO_NOTES,
  update(value, transaction) {
    const news = transaction.effects.filter((effect) => effect.is(noted)).map((effect) => effect.value);
    const kept = transaction.docChanged ? NO_NOTES : value;
    return news.length ? Object.assign({}, kept, ...news) : kept;
  },
});

export const lineStyles = [notes, EditorView.decorations.of(styledLines)];

export function notesOf(state) {
  return state.field(notes);
}

export function annotate(view, news) {
  view.dispatch({ effects: noted.of(news) });
}

function styledLines({ state, viewport }) {
  const { sites, origins, lit, marks } = notesOf(state);
  const styles = [];
  for (let number = state.doc.lineAt(viewport.from).number; number <= state.doc.lineAt(viewport.to).number; number++) {
    const site = sites[number - 1];
    const mark = marks.get(number);
    const classes = [site && `tint-${site % TINTS}`, site && site === lit && "lit", mark?.kind].filter(Boolean);
    const label = mark?.label ?? (number === lit && origins.get(site));
    const attributes = { class: classes.join(" "), ...(label && { "data-mark": label }) };
    if (classes.length) styles.push(Decoration.line({ attributes }).range(state.doc.line(number).from));
  }
  return Decoration.set(styles);
}
