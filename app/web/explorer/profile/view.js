// A profile: the totals, then the wasteful accesses with their pictures, then every op.

import { byId, el, figure, fill, prose, table } from "../common/dom.js";
import { bytes, count, counted, percent, spaced } from "../common/words.js";
import { startProfile } from "../launch/running.js";
import { findingCards } from "../results/findings.js";
import { invitation, opLine, reasonBanner, showOutcomes } from "../results/outcome.js";
import { profile } from "../state.js";
import { patternPicture } from "./pattern-picture.js";

const MOST_PICTURES = 8;
const OPS_ON_A_CARD = 4;
const PAGE_OPS = 50;
const COLUMNS = {
  Instructions: ["instructions"],
  Sectors: ["global_load_sectors", "global_store_sectors"],
  Wavefronts: ["shared_load_wavefronts", "shared_store_wavefronts"],
  Conflicts: ["shared_load_conflicts", "shared_store_conflicts"],
};
const IDEAL_SECTORS = ["global_load_ideal_sectors", "global_store_ideal_sectors"];

export function mountProfile() {
  const text = "A profile counts each op's instructions, sectors and bank conflicts. It needs no GPU.";
  showOutcomes(byId("profile"), profile, invitation(text, "Profile the kernel", startProfile), report);
}

function report(outcome) {
  const { kernel, answer } = outcome;
  const { counters, findings, status } = answer;
  const faulty = `The run ${status === "fault" ? "was stopped by" : "has"} ${counted(findings.length, "finding")}.`;
  const banner = findings.length > 0 && el("p", { class: "banner error" }, faulty);
  const notes = [reasonBanner(answer), banner, findingCards(outcome)];
  if (!counters) return notes;
  const problems = alikeProblems(counters.ops);
  return [
    notes,
    counters.estimate &&
      el(
        "p",
        { class: "banner warning" },
        `An estimate, from ${count(counters.cubes_run)} of ${counted(counters.cubes, "cube")}.`,
      ),
    totals(counters),
    problems.length === 0 && el("p", { class: "banner good" }, "No access wastes a sector or has a bank conflict."),
    problems.slice(0, MOST_PICTURES).map((alike) => problemCard(kernel, alike)),
    problems.length > MOST_PICTURES &&
      el("p", {}, `Those are the worst ${MOST_PICTURES} of ${count(problems.length)}. The table has the others.`),
    opTable(kernel, counters.ops),
    allTotals(counters.totals),
  ];
}

/** The ops of an unrolled loop all get the same advice, so they share a card. */
function alikeProblems(ops) {
  const problems = ops.flatMap((op) => op.problems.map((problem) => ({ op, ...problem })));
  return [...Map.groupBy(problems, ({ counter, advice }) => `${counter} ${advice}`).values()];
}

function sum(counts, names) {
  return names.reduce((total, name) => total + Number(counts[name] ?? 0), 0);
}

function totals({ totals: counts, active_lanes: activeLanes, roofline }) {
  const figures = [
    figure("Instructions", count(counts.instructions), `${percent(activeLanes)} of lanes active`),
    figure("Sectors", count(sum(counts, COLUMNS.Sectors)), `ideal: ${count(sum(counts, IDEAL_SECTORS))}`),
    figure(
      "Bank conflicts",
      count(sum(counts, COLUMNS.Conflicts)),
      `in ${counted(sum(counts, COLUMNS.Wavefronts), "wavefront")}`,
    ),
    roofline &&
      figure(
        `Bound on ${roofline.chip}`,
        `≥ ${Number(roofline.bound_us.toPrecision(2))} µs`,
        `by ${roofline.limited_by}; ${bytes(roofline.bytes)} moved`,
      ),
  ];
  return el("dl", { class: "figures card" }, figures);
}

function problemCard(kernel, alike) {
  const [{ counter, advice, pattern }] = alike;
  const total = (field) => count(alike.reduce((sofar, problem) => sofar + Number(problem[field]), 0));
  const unlisted = alike.length - OPS_ON_A_CARD;
  const heading = el(
    "div",
    { class: "heading" },
    el("h3", {}, `${total("actual")} ${spaced(counter)}`),
    el("small", {}, `ideal: ${total("ideal")}`),
  );
  return el(
    "section",
    { class: "card waste" },
    heading,
    alike.slice(0, OPS_ON_A_CARD).map(({ op }) => el("div", {}, opLine(kernel, op))),
    unlisted > 0 && el("small", {}, `and ${counted(unlisted, "more op")}`),
    el("p", {}, prose(advice)),
    pattern && patternPicture(pattern),
  );
}

function opTable(kernel, ops) {
  const card = el("section", { class: "card" });
  const row = (op) => [
    opLine(kernel, op),
    ...Object.values(COLUMNS)
      .map((names) => sum(op.counts, names))
      .map((total) => total > 0 && count(total)),
  ];
  const draw = (shown) =>
    fill(
      card,
      el(
        "div",
        { class: "scroller" },
        table(
          { class: "ops", "aria-label": "Counts by op" },
          ["Op, worst first", ...Object.keys(COLUMNS)],
          ops.slice(0, shown).map(row),
        ),
      ),
      ops.length > shown && el("button", { onclick: () => draw(shown * 2) }, `Show more of the ${count(ops.length)}`),
    );
  draw(PAGE_OPS);
  return card;
}

function allTotals(counts) {
  const rows = Object.entries(counts).map(([name, total]) => [spaced(name), count(total)]);
  return el("details", { class: "card" }, el("summary", {}, "All totals"), table({}, ["Counter", "Total"], rows));
}
