import { type DestinationStream, destination, type Logger, pino, stdTimeFunctions } from 'pino';
import type { Config } from '../config/schema.ts';
import { printable } from './output.ts';

const LEVEL_COLOURS: Record<string, number> = { debug: 90, info: 32, warn: 33, error: 31, fatal: 31 };

/** One event, one line: "12:00:01 INFO  ready listen=127.0.0.1:3307". */
export function formatLogLine(json: string, colour: boolean): string {
  const { time, level, msg, ...fields } = JSON.parse(json) as { time: string; level: string; msg?: string };
  const paint = (code: number | undefined, text: string): string => (colour ? `\u001b[${code}m${text}\u001b[0m` : text);
  const details = Object.entries(fields).map(
    ([name, value]) => ` ${name}=${typeof value === 'string' && /^\S+$/.test(value) ? value : JSON.stringify(value)}`,
  );
  const clock = new Date(time).toTimeString().slice(0, 8);
  const message = printable((msg ?? '').replaceAll('\n', ' '));
  const label = paint(LEVEL_COLOURS[level], level.toUpperCase().padEnd(5));
  return `${paint(90, clock)} ${label} ${message}${paint(90, printable(details.join('')))}\n`;
}

/** An error with a code is expected, and its message says it all. Only a bug needs its stack. */
function serializeError(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  return 'code' in error
    ? { code: error.code, message: error.message }
    : { message: error.message, stack: error.stack };
}

/** Logs go to standard error: JSON lines, or readable text on a terminal. `copy` gets the JSON too. */
export function createLogger(config: Pick<Config, 'log_level' | 'log_format'>, copy?: DestinationStream): Logger {
  const { isTTY } = process.stderr;
  const pretty = config.log_format === 'pretty' || (config.log_format === 'auto' && isTTY);
  const colour = isTTY && process.stderr.hasColors();
  const stderr = destination({ fd: 2, sync: true });
  // A log on a full disk or a closed pipe must not take the relay down with it.
  stderr.on('error', () => {});
  return pino(
    {
      level: config.log_level,
      base: null,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      serializers: { err: serializeError, error: serializeError },
    },
    {
      write(line) {
        stderr.write(pretty ? formatLogLine(line, colour) : line);
        copy?.write(line);
      },
    },
  );
}
