// All that the page knows.

import { Cell, Group } from "./common/cell.js";
import { Kernel } from "./kernel/kernel.js";
import { emptyForm } from "./launch/model.js";

export const TEXTS = { listing: "Listing", cuda: "CUDA", ptx: "PTX", sass: "SASS" };
export const TABS = ["code", "compare", "results", "profile"];
export const USUAL_RUN = { device: "auto", schedules: "", seed: "", sample: "", validate: false, more: "" };

// The user's work. It is one document with one history, and a link holds it.
export const kernel = new Cell(new Kernel(""));
export const settings = new Cell({ target: "", options: {} });
export const launch = new Cell(emptyForm());
export const runOptions = new Cell(USUAL_RUN);
export const work = new Group({ kernel, settings, launch, runOptions });

/** The cause of a change that the page makes by itself, which is no step to undo. */
export const AUTOMATIC = Symbol("automatic");

/** The parts of another document, just before they take their places in the work. */
export const opening = new Cell({});

// How the page is laid out. A link holds these too.
export const otherSettings = new Cell({ target: "sm_80", options: {} });
export const tab = new Cell("code");
export const panes = new Cell(Object.keys(TEXTS));
export const compared = new Cell("sass");

// What the service answered. Each has the parts of the work that it is about, and `waiting`, `answer` or `refusal`.
// A build whose SASS failed has the last two. `retry` asks again.
export const build = new Cell({});
export const otherBuild = new Cell({});
export const run = new Cell({});
export const profile = new Cell({});

/** The newest `manifest`, from a build or a run, with its `kernel`. */
export const signature = new Cell({});

/** Where the user points: a site of the build (see kernel/sites.js), and the view that the pointer is in. */
export const pointed = new Cell({ site: null, view: null, isPinned: false });

/** A range of the kernel's text that the editor is to show and select. */
export const visited = new Cell(null);

/** Whether a run or a profile is of the work as it now stands. */
export function isCurrent(outcome) {
  return Object.entries(work.value).every(([name, part]) => outcome[name] === part);
}
