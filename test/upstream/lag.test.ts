import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Lag } from '../../src/upstream/lag.ts';

const START = 1_800_000_000_000;
const HOUR = 3600_000;

/** What arrives, that long after the one before: a commit whose time is off by that much, or a heartbeat. */
const arrivals = fc.array(
  fc.record({ afterMs: fc.nat(1000), offMs: fc.oneof(fc.constant(0), fc.integer({ min: -HOUR, max: HOUR })) }),
);
const storedTimes = fc.option(fc.integer({ min: START - HOUR, max: START + HOUR }), { nil: undefined });

test('it is never negative, and never rises faster than the clock, whatever times the commits bear', () => {
  const check = fc.property(arrivals, (items) => {
    const lag = new Lag(START, START);
    let [now, before] = [START, 0];
    for (const { afterMs, offMs } of items) {
      now += afterMs;
      lag.heard(now + offMs, now);
      const milliseconds = Math.round(lag.seconds(true, now) * 1000);
      expect(milliseconds).toBeGreaterThanOrEqual(0);
      expect(milliseconds).toBeLessThanOrEqual(offMs === 0 ? 0 : before + afterMs);
      before = milliseconds;
    }
  });
  fc.assert(check, { seed: 1, numRuns: 300 });
});

test('it stays zero between heartbeats, and grows with the clock once the link is closed or silent', () => {
  const check = fc.property(storedTimes, fc.nat(2000), fc.integer({ min: 3, max: 1e6 }), (stored, quietMs, seconds) => {
    const lag = new Lag(stored, START);
    lag.heard(START, START);
    expect(lag.seconds(true, START + quietMs)).toBe(0);
    expect(lag.seconds(false, START + quietMs)).toBe(quietMs / 1000);
    expect(lag.seconds(true, START + seconds * 1000)).toBe(seconds);
  });
  fc.assert(check, { seed: 2 });
});

test('with the source down from the start it grows, also with no stored commit or a forged one', () => {
  const check = fc.property(storedTimes, (stored) => {
    const lag = new Lag(stored, START);
    expect(lag.seconds(false, START + 60_000) - lag.seconds(false, START)).toBeCloseTo(60);
  });
  fc.assert(check, { seed: 3 });
});

test('during a catch-up it is the age of the newest commit, and behind a relay at least that relay’s lag', () => {
  const lag = new Lag(undefined, START);
  lag.heard(START - HOUR, START);
  expect(lag.seconds(true, START)).toBe(3600);
  lag.heard(START, START);
  lag.inheritedSeconds = 7;
  expect(lag.seconds(true, START)).toBe(7);
});
