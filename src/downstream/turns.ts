/** Lets a few waiters go on in each turn of the event loop, so that a burst of costly work cannot stall it. */
export class Turns {
  readonly #waiting: (() => void)[] = [];
  readonly #perTurn: number;

  constructor(perTurn: number) {
    this.#perTurn = perTurn;
  }

  wait(): Promise<void> {
    return new Promise((resolve) => {
      if (this.#waiting.push(resolve) === 1) setImmediate(() => this.#release());
    });
  }

  #release(): void {
    for (const resolve of this.#waiting.splice(0, this.#perTurn)) resolve();
    if (this.#waiting.length > 0) setImmediate(() => this.#release());
  }
}
