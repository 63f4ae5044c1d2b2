import { setTimeout as sleep } from 'node:timers/promises';

export interface UntilOptions {
  timeoutMs?: number;
  /** Names the condition in the timeout error. The default is its source text. */
  what?: string;
}

/** Thrown from a condition that can no longer come true, to end the wait at once. */
export class Hopeless extends Error {}

type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

/** Polls until the condition returns something truthy, and returns that. A condition that throws is tried again. */
export async function until<T>(condition: () => T | Promise<T>, options: UntilOptions = {}): Promise<Truthy<T>> {
  const { timeoutMs = 60_000, what = String(condition) } = options;
  const deadline = Date.now() + timeoutMs;
  for (let pause = 5; ; pause = Math.min(pause * 1.5, 100)) {
    let cause: unknown;
    try {
      const value = await condition();
      if (value) return value as Truthy<T>;
    } catch (error) {
      if (error instanceof Hopeless) throw error;
      cause = error;
    }
    if (Date.now() > deadline) {
      const detail = cause instanceof Error ? ` (${cause.message})` : '';
      throw new Error(`Waited ${timeoutMs / 1000} s in vain for ${what}${detail}`, { cause });
    }
    await sleep(pause);
  }
}
