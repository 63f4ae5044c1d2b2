import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { Histogram, type Registry } from 'prom-client';

const BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];
const TICK_MS = 50;

/** The code that does the work publishes each duration, in seconds, on a diagnostics channel. */
const RELAY_TIMINGS = [
  { channel: 'binrelay:fsync', name: 'binrelay_fsync_duration_seconds', help: 'Time that each fsync of the log took.' },
  {
    channel: 'binrelay:semi-sync-ack',
    name: 'binrelay_semi_sync_acknowledgement_duration_seconds',
    help: 'Time from receiving a commit to acknowledging it.',
  },
];

type Stop = () => void;

export function watchRelayTimings(registry: Registry): Stop[] {
  return RELAY_TIMINGS.map(({ channel, name, help }) => {
    const histogram = new Histogram({ name, help, buckets: BUCKETS, registers: [registry] });
    const observe = (seconds: unknown): void => histogram.observe(seconds as number);
    subscribe(channel, observe);
    return () => unsubscribe(channel, observe);
  });
}

/** A histogram, not Node's resettable percentiles, so that any number of scrapers see the same stalls. */
export function watchEventLoop(registry: Registry): Stop {
  const histogram = new Histogram({
    name: 'binrelay_event_loop_delay_seconds',
    help: `How late a ${TICK_MS} ms timer fired: the wait that every reader shared.`,
    buckets: BUCKETS.filter((seconds) => seconds >= 0.001),
    registers: [registry],
  });
  let last = performance.now();
  const timer = setInterval(() => {
    const now = performance.now();
    histogram.observe(Math.max(0, now - last - TICK_MS) / 1000);
    last = now;
  }, TICK_MS).unref();
  return () => clearInterval(timer);
}
