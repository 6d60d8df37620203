// Light or dark: the system's choice, until the user makes one.

import { byId } from "../common/dom.js";

const STORED_AS = "cubekiln-theme";

export function mountTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (localStorage.getItem(STORED_AS) ?? (system.matches ? "dark" : "light")) === "dark";
  const show = () => {
    document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
    byId("theme").ariaPressed = isDark();
  };
  byId("theme").addEventListener("click", () => {
    localStorage.setItem(STORED_AS, isDark() ? "light" : "dark");
    show();
  });
  system.addEventListener("change", show);
  show();
}
