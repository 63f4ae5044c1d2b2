export interface RecentError {
  /** Epoch milliseconds of the last time that it happened. */
  at: number;
  level: 'warning' | 'error';
  message: string;
  /** The other fields of its last log line, such as a file or an address. */
  details: string;
  count: number;
}

const KEPT = 20;
const LONGEST_MESSAGE = 2000;
/** The log field for users' rows and statements, which the admin port must not show. */
const USER_DATA = 'data';
const LEVELS: Record<string, RecentError['level']> = { warn: 'warning', error: 'error', fatal: 'error' };

function describe(fields: Record<string, unknown>): string {
  const text = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));
  // Of an error only the message: its stack belongs in the log.
  return Object.entries(fields)
    .filter(([name]) => name !== USER_DATA)
    .map(([name, value]) => `${name}=${text((value as Error | null)?.message ?? value)}`)
    .join(' ');
}

/** The last warnings and errors, for the status page. It is given each JSON line of the log. */
export class RecentErrors {
  private entries: RecentError[] = [];

  write(line: string): void {
    const { level: label, msg, time: _, ...fields } = JSON.parse(line) as { level: string; time: string; msg?: string };
    const level = LEVELS[label];
    if (!msg || !level) return;
    const message = msg.slice(0, LONGEST_MESSAGE);
    const earlier = this.entries.find((entry) => entry.message === message);
    const details = describe(fields).slice(0, LONGEST_MESSAGE);
    const entry: RecentError = { at: Date.now(), level, message, details, count: (earlier?.count ?? 0) + 1 };
    this.entries = [entry, ...this.entries.filter((other) => other !== earlier)].slice(0, KEPT);
  }

  /** Newest first. */
  list(): RecentError[] {
    return this.entries;
  }
}
