// Ties the controls to the fields of a request, so that a refusal can name, mark and open the one that it means.

import { watch } from "../common/cell.js";
import { el, prose } from "../common/dom.js";
import { isCurrent, profile, run, signature, work } from "../state.js";

export function pointerTo(...steps) {
  return steps.map((step) => `/${String(step).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
}

/** The control answers for these fields and all inside them, unless another has a longer pointer. */
export function answering(control, ...pointers) {
  control.dataset.pointers = JSON.stringify(pointers);
  return control;
}

/** It must come after the forms, whose controls it marks. */
export function mountFieldMarks() {
  watch([run, profile, work, signature], () => {
    for (const old of document.querySelectorAll(".complaint")) old.remove();
    for (const old of document.querySelectorAll("[aria-invalid]")) old.ariaInvalid = null;
    for (const [control, message] of new Map([run.value, profile.value].flatMap(complaintsOf))) {
      control.ariaInvalid = true;
      control.parentElement.append(el("small", { class: "complaint" }, prose(message)));
    }
  });
  for (const cell of [run, profile]) cell.onChange(() => reveal(complaintsOf(cell.value)[0]?.[0]));
}

export function fieldButton({ pointer }) {
  const control = controlAt(pointer);
  const onclick = () => reveal(controlAt(pointer)); // The form may have been drawn anew.
  return control && el("button", { class: "place", type: "button", onclick }, control.ariaLabel);
}

function complaintsOf(outcome) {
  const diagnostics = (isCurrent(outcome) && outcome.refusal?.diagnostics) || [];
  return diagnostics.map(({ pointer, message }) => [controlAt(pointer), message]).filter(([control]) => control);
}

function controlAt(pointer = "") {
  const matches = Array.from(document.querySelectorAll("[data-pointers]")).flatMap((control) =>
    JSON.parse(control.dataset.pointers)
      .filter((field) => `${pointer}/`.startsWith(`${field}/`))
      .map((field) => ({ control, depth: field.length })),
  );
  return matches.sort((one, other) => other.depth - one.depth)[0]?.control;
}

function reveal(control) {
  if (!control) return;
  const menu = control.closest("details");
  if (menu) menu.open = true;
  control.dispatchEvent(new Event("reveal"));
  control.focus();
}
