// Compiles whenever the kernel or the settings change.

import { Newest } from "../common/newest.js";
import { sitesByLine } from "../kernel/sites.js";
import { learnManifest } from "../launch/fitting.js";
import { post, Refusal } from "../service.js";
import { build, kernel, opening, otherBuild, otherSettings, settings, tab } from "../state.js";

const TYPING_PAUSE_MS = 250;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 15_000;

export function compileOnChange() {
  keepBuilt(build, settings, () => true);
  keepBuilt(otherBuild, otherSettings, () => tab.value === "compare");
  build.onChange(() => build.value.answer && learnManifest(build.value.kernel, build.value.answer.manifest));
}

function keepBuilt(cell, chosen, isWanted) {
  const newest = new Newest(cell);
  const refresh = () => {
    const facts = { kernel: kernel.value, settings: chosen.value };
    const isFresh = cell.value.kernel === facts.kernel && cell.value.settings === facts.settings;
    const pauseMs = cell.value.kernel ? TYPING_PAUSE_MS : 0;
    if (isWanted() && !isFresh) newest.start(facts, (signal, show) => compile(facts, pauseMs, signal, show));
  };
  for (const cause of [kernel, chosen, tab]) cause.onChange(refresh);
  opening.onChange(() => opening.value.kernel && newest.forget());
}

/** The SASS and the map take far longer than the rest, so they come second. The rest stays if they fail. */
async function compile({ kernel: typed, settings: chosen }, pauseMs, signal, show) {
  await new Promise((resume) => setTimeout(resume, pauseMs));
  if (!show({ waiting: true })) return;
  const ask = (outputs) => () => post("compile", typed, { ...chosen, outputs }, signal);
  const quick = await persistently(ask(typed.form.texts.filter((name) => name !== "sass")), show);
  if (!quick || !show({ answer: quick })) return;
  const slow = await persistently(ask(["sass", "map"]), (failure) => show({ answer: quick, ...failure }));
  if (slow) show({ answer: { ...quick, ...slow }, sites: sitesByLine(typed, slow) });
}

/** Shows each refusal, and asks again for as long as that may help. Null if there is no answer to be had. */
async function persistently(request, show) {
  for (let pauseMs = FIRST_RETRY_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_RETRY_MS)) {
    try {
      return await request();
    } catch (refusal) {
      if (!(refusal instanceof Refusal)) throw refusal;
      const { promise: isDue, resolve: retry } = Promise.withResolvers();
      if (!show({ refusal, retry }) || !refusal.isPassing) return null;
      setTimeout(retry, pauseMs);
      await isDue;
    }
  }
}
