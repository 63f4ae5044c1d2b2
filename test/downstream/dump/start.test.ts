import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { DumpRefused } from '../../../src/binlog/gtid-filter.ts';
import type { Position } from '../../../src/binlog/position.ts';
import { DumpDeferred } from '../../../src/downstream/dump/errors.ts';
import { Pause } from '../../../src/downstream/dump/pause.ts';
import { Scheduler } from '../../../src/downstream/dump/scheduler.ts';
import { AHEAD_WAIT_MS, waitForStart } from '../../../src/downstream/dump/start.ts';
import type { Log } from '../../../src/log/log.ts';

const at = (offset: number): Position => ({ file: 'bin.000001', offset });

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test.each([
  ['is told to try again after the wait if the master cannot be asked', undefined, false, DumpDeferred, true],
  ['is told to try again after the wait if the relay stays behind the master', at(900), true, DumpDeferred, true],
  ['is refused at once if the relay has all that the master has', at(500), false, DumpRefused, false],
  ['is refused at once if it has diverged and the master cannot be asked', undefined, true, DumpRefused, false],
])('a reader beyond the log %s', async (_name, masterEnd, diverged, expected, waits) => {
  const context = {
    log: { current: {}, served: at(500) } as Log,
    pause: new Pause(new Scheduler()),
    aheadWaitMs: AHEAD_WAIT_MS,
    masterEnd: async () => masterEnd,
    onWait() {},
  };
  const began = performance.now();
  const outcome = waitForStart(context, async () => ({ refusal: 'never', diverged })).catch((error) => ({
    error,
    waited: performance.now() - began >= AHEAD_WAIT_MS,
  }));
  await vi.advanceTimersByTimeAsync(2 * AHEAD_WAIT_MS);
  expect(await outcome).toEqual({ error: expect.any(expected), waited: waits });
});
