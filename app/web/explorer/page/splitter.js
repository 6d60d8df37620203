// The bar between the kernel and the outputs. It moves by dragging, or with the arrow keys.

import { byId } from "../common/dom.js";

const LEAST = 20;
const MOST = 75;
const STEPS = { ArrowLeft: -3, ArrowRight: 3 };

export function mountSplitter() {
  const splitter = byId("splitter");
  const moveTo = (percent) => {
    splitter.ariaValueNow = Math.min(MOST, Math.max(LEAST, percent)).toFixed(1);
    splitter.parentElement.style.setProperty("--inputs", `${splitter.ariaValueNow}%`);
  };
  splitter.addEventListener("keydown", ({ key }) => moveTo(Number(splitter.ariaValueNow) + (STEPS[key] ?? 0)));
  splitter.addEventListener("pointerdown", ({ pointerId }) => splitter.setPointerCapture(pointerId));
  splitter.addEventListener("pointermove", ({ pointerId, clientX }) => {
    if (splitter.hasPointerCapture(pointerId)) moveTo((100 * clientX) / innerWidth);
  });
  moveTo(42);
}
