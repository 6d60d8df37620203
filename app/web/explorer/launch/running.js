// Starts, replays and cancels runs and profiles.

import { byId } from "../common/dom.js";
import { Newest } from "../common/newest.js";
import { post } from "../service.js";
import { kernel, launch, opening, profile, run, signature, tab, work } from "../state.js";
import { fitted, learnManifest } from "./fitting.js";
import { contentsOfInfo } from "./info.js";
import { fieldsOfProfile, fieldsOfRun } from "./options.js";
import { launchOf } from "./request.js";

const runs = new Newest(run);
const profiles = new Newest(profile);

export function mountRunButtons() {
  byId("launch").addEventListener("submit", (event) => {
    event.preventDefault();
    startRun();
  });
  byId("start-profile").addEventListener("click", startProfile);
  addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (event.shiftKey) startProfile();
    else startRun();
  });
  opening.onChange(() => opening.value.kernel && [runs, profiles].forEach((newest) => newest.forget()));
}

export function startRun() {
  start(runs, "results", fieldsOfRun);
}

export function startProfile() {
  start(profiles, "profile", fieldsOfProfile);
}

/** Runs the very request of an outcome again, in one order. The user's own choices stay as they are. */
export function startReplay(outcome, seed) {
  const first = outcome.replayed?.first ?? outcome;
  const { answer, ...asked } = first;
  const { schedules, ...request } = first.request;
  const facts = { ...asked, ...actions(runs, () => startReplay(first, seed)), replayed: { seed, first } };
  tab.set("results");
  runs.start(facts, async (signal, show) => {
    show({ answer: await post("run", first.kernel, { ...request, seed }, signal) });
  });
}

function start(newest, panel, fieldsOf) {
  const facts = { ...work.value, ...actions(newest, () => start(newest, panel, fieldsOf)) };
  tab.set(panel);
  byId("outputs").scrollIntoView({ block: "nearest" });
  newest.start(facts, async (signal, show) => {
    const compiled = await manifestOf(facts, signal);
    // A launch from a file has only now got its names.
    facts.launch = fitted(facts.kernel === kernel.value ? launch.value : facts.launch, compiled);
    const fields = fieldsOf(facts.runOptions);
    const { launch: sent, manifest, shapes } = launchOf(facts.launch, compiled, { omitsBuffers: fields.omit_buffers });
    const request = { ...facts.settings, launch: sent, ...fields };
    const answer = await post("run", facts.kernel, request, signal);
    const showsBuffers = sent.info && answer.buffers.length > 0;
    const info = showsBuffers ? await contentsOfInfo(sent.info, facts.kernel, facts.settings, signal) : undefined;
    show({ answer, manifest, request, sent, shapes, info });
  });
}

/** Cutting the request off makes the service stop the run. */
function actions(newest, retry) {
  return { retry, cancel: () => newest.forget({ isCancelled: true }, 0) };
}

/** The editor's own compile may not have ended yet. */
async function manifestOf({ kernel: typed, settings: chosen }, signal) {
  if (signature.value.kernel === typed) return signature.value.manifest;
  const { manifest } = await post("compile", typed, { ...chosen, outputs: [] }, signal);
  learnManifest(typed, manifest);
  return manifest;
}
