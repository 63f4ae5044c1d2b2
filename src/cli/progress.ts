import { formatBytes, formatDuration, printable } from './output.ts';

const BAR_WIDTH = 24;
const REDRAW_MS = 100;
const PLAIN_LINE_MS = 5000;
const CLEAR_LINE = '\r\u001b[K';

type Format = (amount: number) => string;

/** "42%, 420 MB of 1.00 GB, 85.0 MB/s, 7s left". `rate` is per second. */
export function describeProgress(done: number, total: number, rate: number, format: Format = formatBytes): string {
  const percent = total > 0 ? Math.min(100, Math.floor((100 * done) / total)) : 100;
  const parts = [`${percent}%`, `${format(done)} of ${format(total)}`];
  if (rate > 0 && done < total) {
    parts.push(`${format(Math.round(rate))}/s`, `${formatDuration(Math.ceil((total - done) / rate) * 1000)} left`);
  }
  return parts.join(', ');
}

/** A bar on a terminal; elsewhere a line every few seconds. Always on standard error. */
export class ProgressBar {
  readonly #label: string;
  readonly #format: Format;
  readonly #startedAt = performance.now();
  #drawnAt = this.#startedAt;

  constructor(label: string, format: Format = formatBytes) {
    this.#label = printable(label);
    this.#format = format;
  }

  update(done: number, total: number): void {
    const { isTTY, columns } = process.stderr;
    const now = performance.now();
    if (now - this.#drawnAt < (isTTY ? REDRAW_MS : PLAIN_LINE_MS)) return;
    this.#drawnAt = now;
    const text = describeProgress(done, total, (1000 * done) / (now - this.#startedAt), this.#format);
    if (!isTTY) {
      process.stderr.write(`${this.#label}: ${text}\n`);
      return;
    }
    const bar = '#'.repeat(Math.round(BAR_WIDTH * Math.min(1, done / Math.max(total, 1)))).padEnd(BAR_WIDTH, '.');
    process.stderr.write(CLEAR_LINE + `${this.#label} [${bar}] ${text}`.slice(0, (columns || 80) - 1));
  }

  finish(): void {
    if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE);
  }
}

export function withProgress<T>(
  label: string,
  work: (onProgress: (done: number, total: number) => void) => Promise<T>,
): Promise<T> {
  const bar = new ProgressBar(label);
  return work((done, total) => bar.update(done, total)).finally(() => bar.finish());
}
