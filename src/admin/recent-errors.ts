export interface RecentError {
  /** Epoch milliseconds of the last time that it happened. */
  at: number;
  level: 'warning' | 'error';
  message: string;
  count: number;
}

const KEPT = 20;
const LONGEST_MESSAGE = 2000;
const PINO_WARN = 40;

/** The last warnings and errors, for the status page. It is a pino destination: add it with `pino.multistream`. */
export class RecentErrors {
  private entries: RecentError[] = [];

  write(line: string): void {
    const { level, msg } = JSON.parse(line) as { level: number | string; msg?: string };
    const isWarning = level === PINO_WARN || level === 'warn';
    const isError = Number(level) > PINO_WARN || level === 'error' || level === 'fatal';
    if (!msg || !(isWarning || isError)) return;
    const message = msg.slice(0, LONGEST_MESSAGE);
    const earlier = this.entries.find((entry) => entry.message === message);
    const entry: RecentError = {
      at: Date.now(),
      level: isError ? 'error' : 'warning',
      message,
      count: (earlier?.count ?? 0) + 1,
    };
    this.entries = [entry, ...this.entries.filter((other) => other !== earlier)].slice(0, KEPT);
  }

  /** Newest first. */
  list(): RecentError[] {
    return this.entries;
  }
}
