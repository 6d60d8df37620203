// Compiles whenever the kernel or the settings change.

import { Newest } from "../common/newest.js";
import { sitesByLine } from "../kernel/sites.js";
import { post } from "../service.js";
import { build, kernel, otherBuild, otherSettings, settings, tab } from "../state.js";

const PAUSE_MS = 250;

export function compileOnChange() {
  keepBuilt(build, settings, () => true);
  keepBuilt(otherBuild, otherSettings, () => tab.value === "compare");
}

function keepBuilt(cell, chosen, isWanted) {
  const newest = new Newest(cell);
  const refresh = () => {
    const facts = { kernel: kernel.value, settings: chosen.value };
    const isFresh = cell.value.kernel === facts.kernel && cell.value.settings === facts.settings;
    if (isWanted() && !isFresh) newest.start(facts, (signal, show) => compile(facts, signal, show));
  };
  for (const cause of [kernel, chosen, tab]) cause.onChange(refresh);
}

/** The SASS and the map take far longer than the rest, so they come second. */
async function compile({ kernel: typed, settings: chosen }, signal, show) {
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  if (!show({ waiting: true })) return;
  const quick = await post("compile", typed, { ...chosen, outputs: ["listing", "cuda", "ptx"] }, signal);
  if (!show({ answer: quick })) return;
  const slow = await post("compile", typed, { ...chosen, outputs: ["sass", "map"] }, signal);
  show({ answer: { ...quick, ...slow }, sites: sitesByLine(typed, slow) });
}
