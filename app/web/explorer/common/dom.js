// Elements are made from nodes and strings, never from markup, so a user's text stays text.

export function byId(id) {
  return document.getElementById(id);
}

export function el(tag, attributes = {}, ...children) {
  return furnished(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return furnished(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Children may be nested lists. Null, undefined, false and "" are left out. */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

/** A message of the service, with its `quoted words` set as code. */
export function prose(text) {
  return text.split("`").map((part, position) => (position % 2 ? el("code", {}, part) : part));
}

/** `choices` maps each value to its label. */
export function select(attributes, choices, chosen) {
  const options = Object.entries(choices).map(([value, label]) => el("option", { value }, label));
  const menu = el("select", attributes, options);
  if (chosen !== undefined) choose(menu, chosen);
  return menu;
}

/** A value from a file or a link that the menu lacks is added, so that what will be sent can be seen. */
export function choose(menu, value) {
  menu.querySelector(".added")?.remove();
  menu.value = value;
  if (menu.selectedIndex < 0) menu.append(el("option", { value, class: "added" }, value));
  menu.value = value;
}

export function selfNamed(values) {
  return Object.fromEntries(values.map((value) => [value, value]));
}

export function table(attributes, headings, rows) {
  const head = el(
    "tr",
    {},
    headings.map((heading) => el("th", { scope: "col" }, heading)),
  );
  const body = rows.map(([first, ...others]) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, first),
      others.map((cell) => el("td", {}, cell)),
    ),
  );
  return el("table", attributes, el("thead", {}, head), el("tbody", {}, body));
}

/** One figure of a row of them, in a `dl`. */
export function figure(name, value, note) {
  return el("div", {}, el("dt", {}, name), el("dd", {}, el("b", {}, value), note && el("small", {}, note)));
}

function furnished(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, children);
  return element;
}
