/** Each is about a millisecond of socket writes, after which the source, the admin port and timers get a turn. */
const LIVE_READERS_PER_TURN = 100;
const BLOCKS_PER_TURN = 8;

export interface Sleeper {
  wake(): void;
}

/** Shares the event loop between readers, first come first served. */
export class Scheduler {
  /** Readers at the end of the log, those that have waited longest first. */
  readonly #idle = new Set<Sleeper>();
  /** How many of them have not heard of the latest advance. */
  #due = 0;
  readonly #catchingUp: (() => void)[] = [];
  #turnIsScheduled = false;

  wakeOnAdvance(sleeper: Sleeper): void {
    this.#idle.add(sleeper);
  }

  forget(sleeper: Sleeper): void {
    this.#idle.delete(sleeper);
  }

  advance(): void {
    const isWaking = this.#due > 0;
    this.#due = this.#idle.size;
    if (!isWaking) this.#wakeSome();
  }

  /** A reader that is catching up waits for this before each block. */
  turn(): Promise<void> {
    this.#schedule();
    return new Promise((resolve) => this.#catchingUp.push(resolve));
  }

  #wakeSome(): void {
    let left = Math.min(this.#due, LIVE_READERS_PER_TURN);
    this.#due -= left;
    for (const sleeper of this.#idle) {
      if (left-- === 0) break;
      this.#idle.delete(sleeper);
      sleeper.wake();
    }
    if (this.#due > 0) this.#schedule();
  }

  #schedule(): void {
    if (this.#turnIsScheduled) return;
    this.#turnIsScheduled = true;
    setImmediate(() => {
      this.#turnIsScheduled = false;
      this.#wakeSome();
      for (const resume of this.#catchingUp.splice(0, BLOCKS_PER_TURN)) resume();
      if (this.#catchingUp.length > 0) this.#schedule();
    });
  }
}
