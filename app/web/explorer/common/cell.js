/** A value that others can watch. */
export class Cell {
  #watchers = [];

  constructor(value) {
    this.value = value;
  }

  set(value) {
    this.value = value;
    for (const watcher of this.#watchers) watcher();
  }

  update(fields) {
    this.set({ ...this.value, ...fields });
  }

  onChange(watcher) {
    this.#watchers.push(watcher);
  }
}

/** Calls `show` with the cells' values, now and whenever one of them is set. */
export function watch(cells, show) {
  const showValues = () => show(...cells.map((cell) => cell.value));
  for (const cell of cells) cell.onChange(showValues);
  showValues();
}
