// The fields of a run that are not its launch.

import { explainedControl } from "../code/settings.js";
import { watch } from "../common/cell.js";
import { byId, el, fill, select, selfNamed } from "../common/dom.js";
import { runOptions } from "../state.js";
import { numberIn } from "./request.js";

export function mountRunOptions({ capabilities }) {
  const text = (placeholder) => el("input", { class: "short", placeholder });
  const controls = [
    ["device", select({}, selfNamed(["auto", ...capabilities.devices])), "`auto` takes a GPU if there is one."],
    ["validate", el("input", { type: "checkbox" }), "Report each access that the guard of a checked index catches."],
    ["schedules", text("1"), "How many orders of cubes, planes and copies the simulator tries, or `auto`."],
    ["seed", text("none"), "Replays the order that gave a finding."],
    ["sample", text("all"), "How many cubes a profile runs. It scales their counts up to the whole launch."],
  ];
  for (const [name, control] of controls) {
    const property = control.type === "checkbox" ? "checked" : "value";
    control.name = name;
    control.addEventListener("input", () => runOptions.update({ [name]: control[property] }));
    watch([runOptions], (now) => (control[property] = now[name]));
  }
  fill(
    byId("run-options").lastElementChild,
    controls.map(([name, control, about]) => explainedControl(control, name, about)),
  );
}

export function fieldsOfRun({ device, validate, schedules, seed }) {
  return { device, ...(validate && { validate }), ...given({ schedules, seed }) };
}

export function fieldsOfProfile({ sample }) {
  return { counters: true, omit_buffers: true, ...given({ sample }) };
}

function given(texts) {
  const filled = Object.entries(texts).filter(([, text]) => text.trim());
  return Object.fromEntries(filled.map(([name, text]) => [name, numberIn(text)]));
}
