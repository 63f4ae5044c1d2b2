export interface RecentError {
  /** Epoch milliseconds of the last time that it happened. */
  at: number;
  level: 'warning' | 'error';
  message: string;
  count: number;
}

const KEPT = 20;
const LONGEST_MESSAGE = 2000;
const LEVELS: Record<string, RecentError['level']> = { warn: 'warning', error: 'error', fatal: 'error' };

/** The last warnings and errors, for the status page. It is given each JSON line of the log. */
export class RecentErrors {
  private entries: RecentError[] = [];

  write(line: string): void {
    const { level: label, msg } = JSON.parse(line) as { level: string; msg?: string };
    const level = LEVELS[label];
    if (!msg || !level) return;
    const message = msg.slice(0, LONGEST_MESSAGE);
    const earlier = this.entries.find((entry) => entry.message === message);
    const entry: RecentError = { at: Date.now(), level, message, count: (earlier?.count ?? 0) + 1 };
    this.entries = [entry, ...this.entries.filter((other) => other !== earlier)].slice(0, KEPT);
  }

  /** Newest first. */
  list(): RecentError[] {
    return this.entries;
  }
}
