import type { Logger } from 'pino';
import type { LoginDenied, Refusal } from './refusal.ts';
import { type DownstreamStatus, LOGIN_FAILURES, type LoginFailure, REFUSALS } from './status.ts';

const RECENT_FAILURES = 20;
const LOG_INTERVAL_MS = 1000;

function zeros<Key extends string>(keys: readonly Key[]): Record<Key, number> {
  return Object.fromEntries(keys.map((key) => [key, 0])) as Record<Key, number>;
}

/** Counts logins and refusals. It logs at most one line a second for each reason, so a flood cannot fill a disk. */
export class Tally {
  logins = 0;
  readonly #loginFailures = zeros(LOGIN_FAILURES);
  readonly #refusals = zeros(REFUSALS);
  readonly #recent: LoginFailure[] = [];
  readonly #lastLogged = new Map<string, number>();
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  denied({ reason, user }: LoginDenied, address: string): void {
    const total = ++this.#loginFailures[reason];
    if (this.#recent.push({ at: Date.now(), user, address, reason }) > RECENT_FAILURES) this.#recent.shift();
    if (this.#mayLog(reason)) this.#logger.warn({ user, address, reason, total }, 'login denied');
  }

  refused({ reason, message }: Refusal, address: string): void {
    const total = ++this.#refusals[reason];
    if (this.#mayLog(reason)) this.#logger.warn({ address, reason, total }, `connection refused: ${message}`);
  }

  snapshot(): Pick<DownstreamStatus, 'logins' | 'loginFailures' | 'refusals' | 'recentLoginFailures'> {
    return {
      logins: this.logins,
      loginFailures: { ...this.#loginFailures },
      refusals: { ...this.#refusals },
      recentLoginFailures: [...this.#recent],
    };
  }

  #mayLog(reason: string): boolean {
    const now = performance.now();
    if (now - (this.#lastLogged.get(reason) ?? -Infinity) < LOG_INTERVAL_MS) return false;
    this.#lastLogged.set(reason, now);
    return true;
  }
}
