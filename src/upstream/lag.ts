import { HEARTBEAT_MS } from '../client/dump-stream.ts';

const LINK_IS_QUIET_MS = 2.5 * HEARTBEAT_MS;

/**
 * How far the relay is behind its source. It keeps the latest moment up to which the relay is known to have every
 * commit, which never moves back: so one long or back-dated transaction changes nothing.
 */
export class Lag {
  /** What a source that is itself a relay reports. */
  inheritedSeconds = 0;
  #completeAt: number | undefined;
  #heardAt: number;

  constructor(newestCommit: number | undefined, now: number = Date.now()) {
    this.#heardAt = now;
    this.heard(newestCommit, now);
  }

  /** `commitTime` is by the relay's clock; a heartbeat passes the present. */
  heard(commitTime: number | undefined, now: number = Date.now()): void {
    this.#heardAt = now;
    if (commitTime !== undefined)
      this.#completeAt = Math.min(now, Math.max(this.#completeAt ?? commitTime, commitTime));
  }

  seconds(isConnected: boolean, now: number = Date.now()): number {
    const asOf = isConnected && now - this.#heardAt < LINK_IS_QUIET_MS ? this.#heardAt : now;
    return Math.max(0, this.inheritedSeconds, (asOf - (this.#completeAt ?? this.#heardAt)) / 1000);
  }
}
