import type { Scheduler, Sleeper } from './scheduler.ts';

/** The one place where a reader waits, so that whatever ends the dump can end the wait. */
export class Pause implements Sleeper {
  /** Why the dump must end. Every wait throws it. */
  reason: Error | undefined;
  readonly #scheduler: Scheduler;
  #resolve: (() => void) | undefined;
  #alarm: NodeJS.Timeout | undefined;
  #alarmAt = 0;

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler;
  }

  wake(): void {
    this.#resolve?.();
    this.#resolve = undefined;
  }

  abort(reason: Error): void {
    this.reason ??= reason;
    clearTimeout(this.#alarm);
    this.#scheduler.forget(this);
    this.wake();
  }

  throwIfAborted(): void {
    if (this.reason) throw this.reason;
  }

  /** Until woken, or until `deadline` by performance.now(). It may end early: callers check their condition again. */
  until(deadline: number): Promise<void> {
    this.throwIfAborted();
    // An alarm that is set for an earlier time stays, so that a busy reader does not reset a timer for each write.
    if (deadline < Number.POSITIVE_INFINITY && (!this.#alarm || deadline < this.#alarmAt)) {
      clearTimeout(this.#alarm);
      this.#alarmAt = deadline;
      this.#alarm = setTimeout(() => this.#ring(), Math.min(Math.ceil(deadline - performance.now()), 2 ** 31 - 1));
    }
    return new Promise((resolve) => (this.#resolve = resolve));
  }

  untilAdvance(deadline: number): Promise<void> {
    const waiting = this.until(deadline);
    this.#scheduler.wakeOnAdvance(this);
    return waiting;
  }

  #ring(): void {
    this.#alarm = undefined;
    this.wake();
  }
}
