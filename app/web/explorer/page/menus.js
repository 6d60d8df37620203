// A menu is a `details`. It stays inside the window, and closes on Escape or when the user turns to something else.

const EDGE = 8;

export function mountMenus() {
  const open = () => document.querySelectorAll("details.menu[open]");
  const closeOthers = ({ target }) => open().forEach((menu) => (menu.open = menu.contains(target)));
  addEventListener("pointerdown", closeOthers);
  addEventListener("focusin", closeOthers);
  addEventListener("toggle", () => open().forEach(place), { capture: true });
  addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    for (const menu of open()) {
      menu.open = false;
      menu.firstElementChild.focus();
    }
  });
}

function place(menu) {
  const list = menu.lastElementChild;
  const { left, bottom } = menu.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  menu.classList.toggle("upward", bottom + list.offsetHeight > clientHeight && bottom > clientHeight / 2);
  list.style.left = `${Math.min(0, clientWidth - EDGE - left - list.offsetWidth)}px`;
}
