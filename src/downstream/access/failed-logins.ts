import { LRUCache } from 'lru-cache';
import type { ConnectionLimits } from '../limits.ts';
import { Refusal } from '../refusal.ts';

const ADDRESSES_TRACKED = 10_000;

/** Slows password guessing. A success clears nothing: one known password must not buy guesses at another. */
export class FailedLogins {
  readonly #counts: LRUCache<string, number>;
  readonly #allowed: number;

  constructor({ maxFailedLogins, failedLoginWindow }: ConnectionLimits) {
    this.#allowed = maxFailedLogins;
    this.#counts = new LRUCache({ max: ADDRESSES_TRACKED, ttl: failedLoginWindow, noUpdateTTL: true });
  }

  record(address: string): void {
    const count = this.#counts.get(address) ?? 0;
    this.#counts.set(address, count + 1);
  }

  /** Throws a `Refusal` while the address is blocked. */
  check(address: string): void {
    if ((this.#counts.get(address) ?? 0) < this.#allowed) return;
    const seconds = Math.ceil(this.#counts.getRemainingTTL(address) / 1000);
    throw new Refusal(
      'max_failed_logins',
      `Host '${address}' is blocked for ${seconds} s after ${this.#allowed} failed logins (limits.max_failed_logins)`,
    );
  }
}
