// What a build takes of the GPU.

import { watch } from "../common/cell.js";
import { byId, el, figure, fill } from "../common/dom.js";
import { bytes, count, counted, percent } from "../common/words.js";
import { build } from "../state.js";
import { instructionCount } from "./instructions.js";

const LIMITS = { shared_bytes: "shared memory", cubes: "slots for cubes", warps: "slots for planes" };

/** Each figure's name, how to read it from an answer, and how to print it. */
export const FIGURES = [
  ["Registers", ({ resources }) => resources.registers, count],
  ["Shared", ({ resources }) => resources.shared_bytes, bytes],
  ["Stack", ({ resources }) => resources.stack_bytes, bytes],
  ["Spills", ({ resources }) => resources.spill_bytes, bytes],
  ["Instructions", ({ sass }) => sass && instructionCount(sass), count],
  ["Occupancy", ({ resources }) => resources.occupancy.fraction, percent],
];

export function mountResources() {
  watch([build], ({ kernel, answer }) => {
    byId("resources").classList.toggle("outdated", !answer);
    if (!kernel) fill(byId("resources"));
    if (!answer) return;
    const figures = FIGURES.map(([name, read, print]) =>
      figure(name, read(answer) === undefined ? "…" : print(read(answer))),
    );
    const note = occupancyNote(answer.resources.occupancy);
    if (answer.manifest.launch_bounds) note.append(" That is for a typical cube, and no dynamic shared memory.");
    fill(byId("resources"), el("dl", { class: "figures" }, figures), note);
  });
}

function occupancyNote({ cubes, fraction, limited_by: limits, registers_less: registers, shared_bytes_less: shared }) {
  const savings = [
    registers && counted(registers, "register"),
    shared && `${counted(shared, "byte")} of shared memory`,
  ];
  const saving = savings.filter(Boolean).join(" and ");
  return el(
    "p",
    { class: "occupancy" },
    el("meter", { value: fraction, "aria-label": "Occupancy" }),
    `An SM holds ${counted(cubes, "cube")}, then runs out of ${limits.map((limit) => LIMITS[limit] ?? limit).join(" and ")}.`,
    saving && ` With ${saving} less, one more fits.`,
  );
}
