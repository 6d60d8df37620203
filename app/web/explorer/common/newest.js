import { Refusal } from "../service.js";

/** A request that is cut off costs the service a process, so a short one is left to finish. */
const GRACE_MS = 2000;

/** Fills a cell from requests. Only the newest one may write to it, however late the others answer. */
export class Newest {
  #cell;
  #current = null;

  constructor(cell) {
    this.#cell = cell;
  }

  /** `work` gets a signal for its requests, and `show`, which writes to the cell and says whether it still may. */
  async start(facts, work) {
    this.#abandon(GRACE_MS);
    const mine = new AbortController();
    this.#current = mine;
    const show = (fields) => {
      if (this.#current === mine) this.#cell.set({ ...facts, ...fields });
      return this.#current === mine;
    };
    show({ waiting: true });
    try {
      await work(mine.signal, show);
    } catch (fault) {
      if (!(fault instanceof Refusal)) throw fault;
      show({ refusal: fault });
    }
  }

  #abandon(graceMs) {
    const outdated = this.#current;
    this.#current = null;
    if (outdated) setTimeout(() => outdated.abort(), graceMs);
  }

  /** Empties the cell, but for `fields`. */
  forget(fields = {}, graceMs = GRACE_MS) {
    this.#abandon(graceMs);
    this.#cell.set(fields);
  }
}
