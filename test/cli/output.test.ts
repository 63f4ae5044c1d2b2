import { expect, test } from 'vitest';
import { formatLogLine } from '../../src/cli/logger.ts';
import { formatBytes, formatDuration, table } from '../../src/cli/output.ts';
import { describeProgress } from '../../src/cli/progress.ts';

test('amounts round into the next unit', () => {
  expect([0, 999, 1000, 999_999, 1.5e9].map(formatBytes)).toEqual(['0 B', '999 B', '1.00 kB', '1.00 MB', '1.50 GB']);
  expect([0, 40, 999.9, 59_900, 90_000_000].map(formatDuration)).toEqual(['0s', '40ms', '1s', '1m 0s', '1d 1h']);
});

test('progress gives the time left only where it can be known', () => {
  expect(describeProgress(25e6, 100e6, 1e6)).toBe('25%, 25.0 MB of 100 MB, 1.00 MB/s, 1m 15s left');
  expect(describeProgress(0, 100e6, 0)).toBe('0%, 0 B of 100 MB');
});

test("a peer's text can neither add a line nor steer the terminal", () => {
  const text = 'a\nb\u001b[2J\u009b';
  const logged = formatLogLine(JSON.stringify({ time: new Date(), level: 'warn', msg: text, host: text }), false);
  for (const line of [logged.trimEnd(), table([[text, 1]])]) expect(line).toMatch(/^[ -~]*a b[ -~]+$/);
});
