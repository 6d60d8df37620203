// The mouse or the cursor on a line lights every line of the same site, in every view. A click pins that site.

import { EditorView } from "../../vendor/editor.js";
import { watch } from "../common/cell.js";
import { byId } from "../common/dom.js";
import { kernel, pointed } from "../state.js";
import { annotate, notesOf } from "./lines.js";

/** How many lines before the first op a pane starts with: enough for the function's head. */
const PREAMBLE_LINES = 4;
const NOWHERE = { site: null, view: null, isPinned: false };

export const pointing = [
  EditorView.domEventHandlers({
    mousemove: (event, view) => hover(siteUnder(event, view), view),
    click(event, view) {
      const site = siteUnder(event, view);
      const isUnpinning = pointed.value.isPinned && site === pointed.value.site;
      pointed.set({ site, view, isPinned: site !== null && !isUnpinning });
    },
  }),
  EditorView.updateListener.of(({ view, state, selectionSet, docChanged, transactions }) => {
    if (!selectionSet || docChanged || transactions.some((each) => each.isUserEvent("select.pointer"))) return;
    const site = siteAt(view, state.selection.main.head);
    if (site !== pointed.value.site) pointed.set({ site, view, isPinned: site !== null && pointed.value.isPinned });
  }),
];

export function mountPin() {
  const button = byId("unpin");
  const unpin = () => pointed.set(NOWHERE);
  button.addEventListener("click", unpin);
  addEventListener("keydown", ({ key, defaultPrevented }) => {
    if (key === "Escape" && !defaultPrevented && pointed.value.isPinned) unpin();
  });
  kernel.onChange(unpin); // A site is a line of the old text.
  watch([pointed], ({ site, isPinned }) => {
    button.hidden = !isPinned;
    button.textContent = `Unpin line ${site}`;
  });
}

/** The mouse moves no pin. */
export function hover(site, view) {
  if (!pointed.value.isPinned && site !== pointed.value.site) pointed.set({ site, view, isPinned: false });
}

export function showPointed(view) {
  const { site, view: origin } = pointed.value;
  if (notesOf(view.state).lit !== site) annotate(view, { lit: site });
  if (origin !== view) reveal(view, site);
}

export function skipPreamble(view) {
  const first = notesOf(view.state).sites.findIndex(Boolean);
  if (first > PREAMBLE_LINES) view.scrollDOM.scrollTop = (first - PREAMBLE_LINES) * view.defaultLineHeight;
}

function siteUnder({ clientY }, view) {
  return siteAt(view, view.lineBlockAtHeight(clientY - view.documentTop).from);
}

function siteAt({ state }, position) {
  return notesOf(state).sites[state.doc.lineAt(position).number - 1] ?? null;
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
