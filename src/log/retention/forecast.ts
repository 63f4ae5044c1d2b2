import type { RetentionPolicy } from './types.ts';

const RATE_WINDOW_MS = 10 * 60_000;
/** A shorter burst is averaged over this long, so that it does not raise an alarm. */
const MIN_RATE_WINDOW_MS = 60_000;
const WARN_BELOW_FREE_SHARE = 0.1;
const WARN_BEFORE_FULL_SECONDS = 6 * 3600;

/** How fast the log has grown lately. */
export class GrowthRate {
  readonly #samples: { at: number; bytes: number }[] = [];

  sample(bytes: number, at: number): void {
    this.#samples.push({ at, bytes });
    while (at - this.#samples[0]!.at > RATE_WINDOW_MS) this.#samples.shift();
  }

  get bytesPerSecond(): number {
    const [first, last] = [this.#samples[0], this.#samples.at(-1)];
    return first && last ? ((last.bytes - first.bytes) * 1000) / Math.max(last.at - first.at, MIN_RATE_WINDOW_MS) : 0;
  }
}

/** Infinity where there is no limit, or it is never reached. */
export function secondsToFill(room: number, bytesPerSecond: number): number {
  return room < 0 ? 0 : bytesPerSecond > 0 ? room / bytesPerSecond : Infinity;
}

export function finiteOrNull(seconds: number): number | null {
  return Number.isFinite(seconds) ? Math.max(0, Math.round(seconds)) : null;
}

export interface DiskFacts {
  localBytes: number;
  freeBytes: number;
  totalBytes: number;
  bytesPerSecond: number;
}

/** How large the local files may grow before a size rule deletes some. */
export function softLimitBytes(policy: Partial<RetentionPolicy>, disk: DiskFacts): number {
  const { maxSizeBytes = Infinity, minFreeBytes = -Infinity } = policy;
  return Math.min(maxSizeBytes, disk.localBytes + disk.freeBytes - minFreeBytes);
}

/** `heldBack` says why expired files are being kept, if any are. */
export function forecastDisk(
  policy: RetentionPolicy,
  disk: DiskFacts,
  heldBack?: string,
): { fullInSeconds: number | null; warning: string | null } {
  const { localBytes, freeBytes, totalBytes, bytesPerSecond } = disk;
  const limit = Math.min(softLimitBytes(policy, disk), policy.hardMaxSizeBytes ?? Infinity);
  const isContained = !heldBack && limit > 0 && limit < localBytes + freeBytes;
  if (isContained || totalBytes === 0) return { fullInSeconds: null, warning: null };
  const seconds = secondsToFill(freeBytes, bytesPerSecond);
  const fullInSeconds = finiteOrNull(seconds);
  if (freeBytes >= totalBytes * WARN_BELOW_FREE_SHARE && seconds > WARN_BEFORE_FULL_SECONDS) {
    return { fullInSeconds, warning: null };
  }
  const pace = seconds <= WARN_BEFORE_FULL_SECONDS ? ` and will be full in about ${Math.ceil(seconds / 60)} min` : '';
  const remedy = heldBack
    ? `Expired files are kept because ${heldBack}.`
    : 'Set retention.max_size or retention.min_free, run binrelay purge, or add space.';
  return {
    fullInSeconds,
    warning: `The disk has ${Math.floor((100 * freeBytes) / totalBytes)}% free${pace}. ${remedy}`,
  };
}
