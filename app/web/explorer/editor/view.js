// What the editor and the panes have in common.

import { defaultKeymap, EditorState, EditorView, keymap, lineNumbers, searchKeymap } from "../../vendor/editor.js";
import { pointed } from "../state.js";
import { highlighting, LANGUAGES } from "./languages.js";
import { annotate, lineStyles } from "./lines.js";
import { pointing, showPointed, skipPreamble } from "./pointing.js";

export function basics(label) {
  return [
    EditorView.cspNonce.of(document.querySelector("script[nonce]").nonce),
    EditorView.contentAttributes.of({ "aria-label": label, tabindex: 0 }),
    // Ctrl+Enter runs the kernel.
    keymap.of([...defaultKeymap.filter(({ key }) => key !== "Mod-Enter"), ...searchKeymap]),
    highlighting,
  ];
}

export function linkedView(parent, label, extensions) {
  const view = new EditorView({ parent, extensions: [extensions, basics(label), lineNumbers(), lineStyles, pointing] });
  pointed.onChange(() => showPointed(view));
  return view;
}

/** The transaction that gives the view this text, or null if it has it. */
export function replacing({ state }, text) {
  if (state.doc.toString() === text) return null;
  return { changes: { from: 0, to: state.doc.length, insert: text }, selection: { anchor: 0 } };
}

/** A read-only view of one of a compile's texts. */
export class TextPane {
  constructor(parent, name, label) {
    const separator = EditorState.lineSeparator.of("\n"); // As the map counts lines.
    this.view = linkedView(parent, label, [LANGUAGES[name], EditorState.readOnly.of(true), separator]);
  }

  show(text, notes) {
    const { scrollTop } = this.view.scrollDOM;
    this.view.dispatch(replacing(this.view, text) ?? {});
    annotate(this.view, notes);
    this.view.scrollDOM.scrollTop = scrollTop;
    if (scrollTop === 0) skipPreamble(this.view);
    showPointed(this.view);
  }

  forgetSites() {
    annotate(this.view, { sites: [] });
  }
}
