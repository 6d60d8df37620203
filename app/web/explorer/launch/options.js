// The fields of a run that are not its launch.

import { explainedControl } from "../code/settings.js";
import { watch } from "../common/cell.js";
import { byId, choose, el, fill, select, selfNamed } from "../common/dom.js";
import { objectIn } from "../common/json.js";
import { answering, pointerTo } from "../page/fields.js";
import { runOptions } from "../state.js";
import { numberIn } from "./numbers.js";
import { fieldsIn } from "./request.js";

/** What a blank field means. It may be written out too. */
const PLACEHOLDERS = { schedules: "1", seed: "none", sample: "all", more: "{}" };

export function mountRunOptions({ capabilities }) {
  const text = (kind = "short") => el("input", { class: kind, spellcheck: "false" });
  const controls = [
    ["device", select({}, selfNamed(["auto", ...capabilities.devices])), "`auto` takes a GPU if there is one."],
    ["validate", el("input", { type: "checkbox" }), "Report each access that the guard of a checked index catches."],
    ["schedules", text(), "How many orders of cubes, planes and copies the simulator tries, or `auto`."],
    ["seed", text(), "Replays the order that gave a finding."],
    ["sample", text(), "How many cubes a profile runs. It scales their counts up to the whole launch."],
    ["more", text("whole"), 'Other fields of the request, such as `{"check_overlap": true}`.'],
  ];
  for (const [name, control] of controls) {
    const property = control.type === "checkbox" ? "checked" : "value";
    Object.assign(control, { name, ariaLabel: name, placeholder: PLACEHOLDERS[name] ?? "" });
    control.addEventListener("input", () => runOptions.update({ [name]: control[property] }, name));
    watch([runOptions], (now) => {
      const fields = name === "more" ? Object.keys(objectIn(now.more) ?? {}) : [];
      answering(control, ...[name, ...fields].map((field) => pointerTo(field)));
      if (name === "device") choose(control, now.device);
      else control[property] = now[name];
    });
  }
  fill(
    byId("run-options").lastElementChild,
    controls.map(([name, control, about]) => explainedControl(control, name, about)),
  );
}

/** The device is the menu's alone, since a link runs by itself when that says `simulator`. */
export function fieldsOfRun({ device, validate, schedules, seed, more }) {
  return { ...(validate && { validate }), ...given({ schedules, seed }), ...fieldsIn(more, "/more"), device };
}

export function fieldsOfProfile({ sample, more }) {
  return { ...given({ sample }), ...fieldsIn(more, "/more"), counters: true, omit_buffers: true };
}

function given(texts) {
  const filled = Object.entries(texts).filter(([name, text]) => !["", PLACEHOLDERS[name]].includes(text.trim()));
  return Object.fromEntries(filled.map(([name, text]) => [name, numberIn(text)]));
}
