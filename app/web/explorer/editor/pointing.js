// The mouse or the cursor on a line lights every line of the same site, in every view.

import { EditorView } from "../../vendor/editor.js";
import { pointed } from "../state.js";
import { annotate, notesOf } from "./lines.js";

/** How many lines before the first op a pane starts with: enough for the function's head. */
const PREAMBLE_LINES = 4;

export const pointing = [
  EditorView.domEventHandlers({
    mousemove(event, view) {
      pointAt(view, view.lineBlockAtHeight(event.clientY - view.documentTop).from);
    },
  }),
  EditorView.updateListener.of(({ view, state, selectionSet, docChanged }) => {
    if (selectionSet && !docChanged) pointAt(view, state.selection.main.head);
  }),
];

export function followPointing(view) {
  pointed.onChange(() => {
    const { site, view: origin } = pointed.value;
    annotate(view, { lit: site });
    if (origin !== view) reveal(view, site);
  });
}

export function skipPreamble(view) {
  const first = notesOf(view.state).sites.findIndex(Boolean);
  if (first > PREAMBLE_LINES) view.scrollDOM.scrollTop = (first - PREAMBLE_LINES) * view.defaultLineHeight;
}

function pointAt(view, position) {
  const { sites, lit } = notesOf(view.state);
  const site = sites[view.state.doc.lineAt(position).number - 1] ?? null;
  if (site !== lit) pointed.set({ site, view });
}

/** A view moves only if none of the site's lines is in sight. */
function reveal(view, site) {
  const { sites } = notesOf(view.state);
  const { scrollTop, clientHeight } = view.scrollDOM;
  if (site === null || !clientHeight || !sites.includes(site)) return;
  const lineAt = (height) => view.state.doc.lineAt(view.lineBlockAtHeight(height).from).number;
  const margin = view.defaultLineHeight / 2;
  if (sites.slice(lineAt(scrollTop + margin) - 1, lineAt(scrollTop + clientHeight - 2 * margin)).includes(site)) return;
  scrollToLine(view, sites.indexOf(site) + 1);
}

/** Unlike CodeMirror's own scrolling, it leaves the page around the view where it is. */
export function scrollToLine(view, number) {
  const { top } = view.lineBlockAt(view.state.doc.line(number).from);
  view.scrollDOM.scrollTop = top - view.scrollDOM.clientHeight / 3;
}
