// The kernel's editor.

import {
  bracketMatching,
  closeBrackets,
  closeBracketsKeymap,
  Compartment,
  EditorView,
  history,
  historyKeymap,
  keymap,
  lintKeymap,
  setDiagnostics,
} from "../../vendor/editor.js";
import { watch } from "../common/cell.js";
import { byId } from "../common/dom.js";
import { Kernel } from "../kernel/kernel.js";
import { build, kernel, profile, run, visited } from "../state.js";
import { completion } from "./completion.js";
import { costGutter, costsByLine } from "./costs.js";
import { LANGUAGES } from "./languages.js";
import { annotate } from "./lines.js";
import { scrollToLine } from "./pointing.js";
import { diagnosticsOf } from "./problems.js";
import { basics, linkedView, replaceText } from "./view.js";
import { wrapping } from "./wrapping.js";

export function mountSource(schemas) {
  const language = new Compartment();
  const editing = [history(), closeBrackets(), bracketMatching(), wrapping];
  const keys = keymap.of([...closeBracketsKeymap, ...historyKeymap, ...lintKeymap]);
  const asJson = [LANGUAGES.json, completion(schemas)];
  let isLoading = false;

  const onEdit = EditorView.updateListener.of(({ docChanged }) => {
    if (docChanged && !isLoading) kernel.set(new Kernel(view.state.doc.toString(), envelope.state.doc.toString()));
  });
  const view = linkedView(byId("source"), "Kernel", [editing, keys, language.of(asJson), costGutter, onEdit]);
  const envelope = new EditorView({
    parent: byId("envelope"),
    extensions: [editing, keys, basics("The fields around CubeCL's text"), LANGUAGES.json, onEdit],
  });

  watch([kernel], (now) => {
    isLoading = true;
    if (replaceText(view, now.text)) view.scrollDOM.scrollTop = 0;
    replaceText(envelope, now.envelope);
    isLoading = false;
    byId("envelope").hidden = !now.isPrinted;
    const wanted = now.isPrinted ? LANGUAGES.listing : asJson;
    if (language.get(view.state) !== wanted) view.dispatch({ effects: language.reconfigure(wanted) });
  });

  const isCurrent = (outcome) => outcome.kernel === kernel.value;
  watch([build], (now) => {
    if (!isCurrent(now) || now.waiting) return;
    view.dispatch(setDiagnostics(view.state, underlines(now)));
    annotate(view, { sites: now.sites?.source ?? [], origins: now.sites?.origins ?? new Map() });
  });
  watch([run], (now) => {
    const marks = isCurrent(now) && now.answer ? marksByLine(now) : new Map();
    const [first] = marks.keys();
    annotate(view, { marks });
    if (first) scrollToLine(view, first);
  });
  watch([profile], (now) => {
    const ops = (isCurrent(now) && now.answer?.counters?.ops) || [];
    const worst = ops[0]?.problems.length && now.kernel.lineOf(ops[0]);
    annotate(view, { costs: costsByLine(now.kernel, ops) });
    if (worst) scrollToLine(view, worst);
  });
  visited.onChange(() => {
    const anchor = visited.value.from;
    view.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
    view.focus();
  });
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
function marksByLine({ kernel: ran, answer }) {
  const marks = new Map();
  for (const finding of [...answer.findings, ...answer.warnings]) {
    finding.accesses.forEach((access, position) => {
      const line = ran.lineOf(access);
      const mark = { kind: position ? "earlier" : "at-fault", label: `${finding.kind}: ${access.action}` };
      if (!marks.has(line)) marks.set(line, mark);
    });
  }
  return marks;
}
