import { watch } from "../common/cell.js";
import { byId } from "../common/dom.js";
import { tab, TABS } from "../state.js";

export function mountTabs() {
  TABS.forEach((name, position) => {
    const button = byId(`${name}-tab`);
    const neighbours = { ArrowLeft: TABS.at(position - 1), ArrowRight: TABS[(position + 1) % TABS.length] };
    button.addEventListener("click", () => tab.set(name));
    button.addEventListener("keydown", ({ key }) => {
      if (!neighbours[key]) return;
      tab.set(neighbours[key]);
      byId(`${neighbours[key]}-tab`).focus();
    });
    watch([tab], (shown) => {
      button.ariaSelected = shown === name;
      button.tabIndex = shown === name ? 0 : -1;
      byId(name).hidden = shown !== name;
    });
  });
}
