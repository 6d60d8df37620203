// The kernel's editor.

import {
  bracketMatching,
  closeBrackets,
  closeBracketsKeymap,
  Compartment,
  EditorView,
  keymap,
  lintKeymap,
  setDiagnostics,
} from "../../vendor/editor.js";
import { watch } from "../common/cell.js";
import { byId } from "../common/dom.js";
import { Kernel } from "../kernel/kernel.js";
import { build, isCurrent, kernel, profile, run, visited, work } from "../state.js";
import { completion } from "./completion.js";
import { costGutter, costsByLine } from "./costs.js";
import { recordWork, workHistory } from "./history.js";
import { LANGUAGES } from "./languages.js";
import { annotate } from "./lines.js";
import { scrollToLine } from "./pointing.js";
import { diagnosticsOf } from "./problems.js";
import { basics, linkedView, replacing } from "./view.js";
import { wrapping } from "./wrapping.js";

const EDITING = [closeBrackets(), bracketMatching(), wrapping, keymap.of([...closeBracketsKeymap, ...lintKeymap])];

export function mountSource(schemas) {
  const language = new Compartment();
  const languages = { ...LANGUAGES, json: [LANGUAGES.json, completion(schemas)] };
  const view = linkedView(byId("source"), "Kernel", [language.of([]), workHistory, EDITING, costGutter]);
  recordWork(view);
  mountEnvelope();
  watch([kernel], (now) => {
    const wanted = languages[now.form.language];
    if (language.get(view.state) !== wanted) view.dispatch({ effects: language.reconfigure(wanted) });
  });

  watch([build], (now) => {
    if (now.kernel !== kernel.value || now.waiting) return;
    view.dispatch(setDiagnostics(view.state, underlines(now)));
    annotate(view, { sites: now.sites?.source ?? [], origins: now.sites?.origins ?? new Map() });
  });
  followRuns(view);
  visited.onChange(() => {
    const anchor = visited.value.from;
    view.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
    view.focus();
  });
}

/** Whether a paste would take the place of the kernel's whole text. */
export function isAllSelected() {
  const { doc, selection } = EditorView.findFromDOM(byId("source")).state;
  return !(doc.sliceString(0, selection.main.from) + doc.sliceString(selection.main.to)).trim();
}

function mountEnvelope() {
  const onEdit = EditorView.updateListener.of(({ docChanged, state }) => {
    const typed = state.doc.toString();
    if (docChanged && typed !== kernel.value.envelope) kernel.set(new Kernel(kernel.value.text, typed), "envelope");
  });
  const extensions = [EDITING, basics("The fields around the text"), LANGUAGES.json, onEdit];
  const view = new EditorView({ parent: byId("envelope"), extensions });
  watch([kernel], ({ hasEnvelope, envelope }) => {
    byId("envelope").hidden = !hasEnvelope;
    if (hasEnvelope) view.dispatch(replacing(view, envelope) ?? {});
  });
}

/** Findings and costs stand beside the ops for as long as the work is what was run. */
function followRuns(view) {
  watch([run, profile, work], () => {
    const answered = [run.value, profile.value].filter((outcome) => outcome.answer && isCurrent(outcome));
    const ops = answered.includes(profile.value) ? (profile.value.answer.counters?.ops ?? []) : [];
    annotate(view, { marks: marksByLine(answered), costs: costsByLine(kernel.value, ops) });
  });
  for (const cell of [run, profile]) {
    cell.onChange(() => {
      const { answer } = cell.value;
      if (!answer || !isCurrent(cell.value)) return;
      const [found] = marksByLine([cell.value]).keys();
      const worst = answer.counters?.ops[0];
      const line = found ?? (worst?.problems.length && kernel.value.lineOf(worst));
      if (line) scrollToLine(view, line);
    });
  }
}

function underlines(outcome) {
  return diagnosticsOf(outcome).flatMap((diagnostic) => {
    const range = outcome.kernel.rangeOf(diagnostic);
    return range
      ? [{ from: range.from, to: range.to, severity: diagnostic.severity, message: diagnostic.message }]
      : [];
  });
}

/** The first mark of a line stays, and findings come before warnings. */
function marksByLine(outcomes) {
  const marks = new Map();
  for (const finding of outcomes.flatMap(({ answer }) => [...answer.findings, ...answer.warnings])) {
    finding.accesses.forEach((access, position) => {
      const line = kernel.value.lineOf(access);
      const mark = { kind: position ? "earlier" : "at-fault", label: `${finding.kind}: ${access.action}` };
      if (line && !marks.has(line)) marks.set(line, mark);
    });
  }
  return marks;
}
