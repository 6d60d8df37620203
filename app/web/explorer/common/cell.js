/** A value that others can watch. Whoever sets it may name a `cause`, which the watchers get. */
export class Cell {
  #watchers = [];

  constructor(value) {
    this.value = value;
  }

  set(value, cause) {
    this.value = value;
    this.announce(cause);
  }

  update(fields, cause) {
    this.set({ ...this.value, ...fields }, cause);
  }

  onChange(watcher) {
    this.#watchers.push(watcher);
  }

  announce(cause) {
    for (const watcher of this.#watchers) watcher(cause);
  }
}

/** Cells that can change together, so that no watcher sees half of a change. Its value has each cell's, by name. */
export class Group extends Cell {
  constructor(cells) {
    super(Object.fromEntries(Object.entries(cells).map(([name, cell]) => [name, cell.value])));
    this.cells = cells;
    for (const [name, cell] of Object.entries(cells))
      cell.set = (value, cause) => this.update({ [name]: value }, cause);
  }

  set(values, cause) {
    const changed = Object.entries(this.cells).filter(([name, cell]) => cell.value !== values[name]);
    if (!changed.length) return;
    for (const [name, cell] of changed) cell.value = values[name];
    super.set(values, cause);
    for (const [, cell] of changed) cell.announce(cause);
  }
}

/** Calls `show` with the cells' values, now and whenever one of them is set. */
export function watch(cells, show) {
  const showValues = () => show(...cells.map((cell) => cell.value));
  for (const cell of cells) cell.onChange(showValues);
  showValues();
}
