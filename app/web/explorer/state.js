// All that the page knows.

import { Cell } from "./common/cell.js";
import { Kernel } from "./kernel/kernel.js";
import { emptyForm } from "./launch/model.js";

export const TEXTS = { listing: "Listing", cuda: "CUDA", ptx: "PTX", sass: "SASS" };
export const TABS = ["code", "compare", "results", "profile"];

// What the user chose. A link holds these.
export const kernel = new Cell(new Kernel(""));
export const settings = new Cell({ target: "", options: {} });
export const otherSettings = new Cell({ target: "sm_80", options: {} });
export const launch = new Cell(emptyForm());
export const runOptions = new Cell({ device: "auto", schedules: "", seed: "", sample: "", validate: false });
export const tab = new Cell("code");
export const panes = new Cell(Object.keys(TEXTS));
export const compared = new Cell("sass");

// What the service answered. Each has the `kernel` that it is about, and `waiting`, `answer` or `refusal`.
export const build = new Cell({});
export const otherBuild = new Cell({});
export const run = new Cell({});
export const profile = new Cell({});

/** Where the user points: a site of the build (see kernel/sites.js), and the view that the pointer is in. */
export const pointed = new Cell({ site: null, view: null });

/** A range of the kernel's text that the editor is to show and select. */
export const visited = new Cell(null);
