// A run's answer: the verdict, the findings, then the buffers.

import { byId, el } from "../common/dom.js";
import { counted } from "../common/words.js";
import { startRun } from "../launch/running.js";
import { run } from "../state.js";
import { bufferCard } from "./buffer.js";
import { findingCards } from "./findings.js";
import { invitation, reasonBanner, showOutcomes } from "./outcome.js";
import { replayCard } from "./replay.js";

const ENDINGS = { ok: "It ran to its end", fault: "It was stopped", inconclusive: "It did not finish" };
const DEVICES = { gpu: "a GPU", simulator: "the simulator" };

export function mountResults() {
  const text = "A run shows the buffers, and finds races, overruns and missing waits. It needs no GPU.";
  showOutcomes(byId("results"), run, invitation(text, "Run the kernel", startRun), report);
}

function report(outcome) {
  const { answer } = outcome;
  return [
    verdict(outcome),
    outcome.replayed && replayCard(outcome),
    reasonBanner(answer),
    findingCards(outcome),
    answer.stdout &&
      el("section", { class: "card" }, el("h3", {}, "Printed"), el("pre", { tabindex: 0 }, answer.stdout)),
    answer.truncated && el("p", {}, "The service cut the findings or the printed text short."),
    writtenFirst(outcome).map((position) => bufferCard(outcome, position)),
  ];
}

function writtenFirst({ answer, manifest }) {
  const isWritten = (position) => manifest.bindings[position].written;
  return [...manifest.bindings.slice(0, answer.buffers.length).keys()].sort(
    (one, other) => isWritten(other) - isWritten(one),
  );
}

/** A replay is one order of a run that was in doubt, so it gives no clean verdict. */
function verdict({ answer, request, replayed }) {
  const { status, findings, warnings, checks, device, target, schedules, kernel_ms: milliseconds } = answer;
  const seed = replayed?.seed ?? request.seed;
  const found = [
    findings.length && counted(findings.length, "finding"),
    warnings.length && counted(warnings.length, "warning"),
  ];
  const clean = replayed ? "One order alone" : "No findings";
  const headline = found.filter(Boolean).join(" and ") || (status === "ok" ? clean : "No verdict");
  const ending = ENDINGS[status] ?? `It ended as ${status}`;
  const where = DEVICES[device] ?? device;
  const time = milliseconds === undefined ? "" : `, in ${milliseconds.toPrecision(3)} ms`;
  const inOneOrder = seed ? `, in the order of seed ${seed}` : "";
  const orders = schedules > 1 ? `, in ${schedules} orders` : inOneOrder;
  const looked = checks.length ? `Checked for: ${checks.join(", ")}.` : "Nothing was checked.";
  const heading = [el("b", {}, `${headline}.`), ` ${ending} on ${where}, for ${target}${orders}${time}.`];
  return el("p", { class: `banner ${severity(answer, replayed)}`, role: "status" }, heading, el("small", {}, looked));
}

function severity({ status, findings, warnings }, replayed) {
  if (findings.length || status === "fault") return "error";
  return warnings.length || status !== "ok" || replayed ? "warning" : "good";
}
