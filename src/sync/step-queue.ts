import type { Step } from './change.ts';

/** The weight of the rows that one target transaction takes at most; as much again may wait behind it. */
export const BATCH_WEIGHT = 4 * 1024 * 1024;

const isWhole = (step: Step): boolean => step.kind === 'rows' && step.part === undefined;

/**
 * Lets the reader run ahead of the applier, within a memory budget. There is no batching timer: the applier takes
 * what has arrived, so batches grow with the load.
 */
export class StepQueue {
  #steps: Step[] = [];
  #weight = 0;
  #end: { error: unknown } | undefined;
  #wakeTaker: (() => void) | undefined;
  #wakePusher: (() => void) | undefined;

  get full(): boolean {
    return this.#weight >= BATCH_WEIGHT;
  }

  push(step: Step): void {
    this.#steps.push(step);
    this.#weight += step.weight;
    this.#wakeTaker?.();
  }

  async room(): Promise<void> {
    while (this.full && !this.#end) await new Promise<void>((resolve) => (this.#wakePusher = resolve));
    if (this.#end) throw this.#end.error;
  }

  /** `take` throws the error once the steps before it have been taken; `room` throws it at once. */
  end(error: unknown): void {
    this.#end ??= { error };
    this.#wakeTaker?.();
    this.#wakePusher?.();
  }

  /** A run of whole transactions, or one other step, or nothing if none came in time. */
  async take(timeoutMs: number): Promise<Step[]> {
    if (this.#steps.length === 0 && !this.#end) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wakeTaker = resolve;
        timer = setTimeout(resolve, timeoutMs);
      });
      clearTimeout(timer);
      // Lets the reader finish the events that arrived together with the first.
      await new Promise((resolve) => setImmediate(resolve));
    }
    if (this.#steps.length === 0 && this.#end) throw this.#end.error;
    const other = this.#steps.findIndex((step) => !isWhole(step));
    const taken = this.#steps.splice(0, other < 0 ? this.#steps.length : Math.max(1, other));
    for (const step of taken) this.#weight -= step.weight;
    this.#wakePusher?.();
    return taken;
  }
}
