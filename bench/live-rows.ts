import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import {
  EVENT,
  isRunning,
  onCleanup,
  openDump,
  residentMemory,
  scoped,
  startProgram,
  until,
} from '../test/support/index.ts';
import type { Target } from './catch-up.ts';
import { Audience, startWriter } from './live.ts';
import { cpuSeconds, interleave, median, medianMilliseconds, milliseconds, percentile } from './measure.ts';
import type { BenchRow, Context, Result } from './row.ts';
import { type Site, startFilledRelay } from './site.ts';

const COMMITS_PER_SECOND = 1000;
const WARM_UP_SECONDS = 0.3;
const BULK_READERS = 8;

const crowdOf = (readers: number, { crowd }: Context) => (readers > 32 ? Math.ceil(readers * crowd) : readers);

/** Repeats the probe every 100 ms. The function returned ends that, and gives the highest value. */
function watch(probe: () => Promise<number>): () => Promise<number> {
  let watching = true;
  const highest = (async () => {
    let value = 0;
    for (; watching; await sleep(100)) value = Math.max(value, await probe());
    return value;
  })();
  return () => {
    watching = false;
    return highest;
  };
}

/** Scrapes the relay as Prometheus would. The function returned ends that, and gives the longest event-loop turn. */
function scrape({ relay }: Site): () => Promise<number> {
  const logged = relay.logs.length;
  relay.child?.kill('SIGUSR2');
  const stop = watch(() => milliseconds(async () => (await relay.fetch('/metrics')).arrayBuffer()));
  return async () => {
    await stop();
    relay.child?.kill('SIGUSR2');
    return Number((await until(() => /longest turn: (\S+) ms/.exec(relay.logs.slice(logged))))[1]);
  };
}

/** Waits until the readers of an earlier run are gone. The master notices that only when it writes to them. */
async function settle({ master, relay }: Site): Promise<void> {
  await until(async () => {
    await master.query("INSERT INTO d.t (v) VALUES ('')");
    return (
      (await master.value("SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'")) <= 1
    );
  });
  await relay.catchUpWith(master);
}

async function startBulkReaders({ history }: Site, target: Target): Promise<void> {
  const order = {
    port: target.port,
    starts: history.scattered(BULK_READERS).map(({ from }) => from),
    quota: history.bytes / BULK_READERS,
  };
  const script = fileURLToPath(new URL('bulk-readers.ts', import.meta.url));
  const readers = startProgram(process.execPath, ['--import', 'tsx', script, JSON.stringify(order)]);
  await until(() => readers.output().includes('reading'));
  onCleanup(() => {
    if (!isRunning(readers.child)) throw new Error(`The readers from disk failed: ${readers.output()}`);
  });
}

function compareLive(context: Context, readers: number, { mixed = false } = {}) {
  const { site, rounds, seconds } = context;
  const { master, relay } = site;
  const write = startWriter(master);

  return interleave(rounds, { relay, peer: master as Target }, async (target) => {
    await settle(site);
    return scoped(async () => {
      if (target === master) {
        // The relay must not cost the master's side anything.
        relay.child?.kill('SIGSTOP');
        onCleanup(() => relay.child?.kill('SIGCONT'));
      }
      const audience = new Audience(master);
      await audience.join(target, crowdOf(readers, context));
      if (mixed) await startBulkReaders(site, target);
      await write(COMMITS_PER_SECOND, WARM_UP_SECONDS);
      await audience.allCaughtUp();

      audience.delays = [];
      const stopScraping = mixed && target === relay ? scrape(site) : undefined;
      const cpuBefore = cpuSeconds(master);
      const rate = await write(COMMITS_PER_SECOND, seconds);
      await audience.allCaughtUp();
      return {
        rate,
        masterCpu: (cpuSeconds(master) - cpuBefore) / seconds,
        median: median(audience.delays),
        p99: percentile(audience.delays, 0.99),
        longestTurn: (await stopScraping?.()) ?? 0,
      };
    });
  });
}

const delay = (work: string, figures: Omit<Result, 'work' | 'unit' | 'better'>): Result => ({
  work,
  unit: 'ms',
  better: 'lower',
  ...figures,
});

async function oneReader(context: Context): Promise<Result[]> {
  const { relay, peer } = await compareLive(context, 1);
  return [delay('1 live reader, median delay', { relay: relay.median, peer: peer.median, limit: peer.median + 0.15 })];
}

async function hundredReaders(context: Context): Promise<Result[]> {
  const { relay, peer } = await compareLive(context, 100);
  const work = `${crowdOf(100, context)} live readers`;
  return [
    delay(`${work}, median delay`, { relay: relay.median, peer: peer.median, times: 2 }),
    {
      work: `${work}, the master's CPU`,
      unit: 'cores',
      better: 'lower',
      relay: relay.masterCpu,
      peer: peer.masterCpu,
      times: 10,
    },
  ];
}

async function thousandReaders(context: Context): Promise<Result[]> {
  const { relay, peer } = await compareLive(context, 1000);
  const work = `${crowdOf(1000, context)} live readers`;
  return [
    delay(`${work}, 99th percentile`, { relay: relay.p99, peer: peer.p99, times: 4 }),
    { work: `${work}, commits achieved of 1,000`, unit: 'per s', better: 'higher', relay: relay.rate, peer: peer.rate },
  ];
}

async function mixedReaders(context: Context): Promise<Result[]> {
  const { relay, peer } = await compareLive(context, 100, { mixed: true });
  const work = `${crowdOf(100, context)} live readers, 8 from disk and scrapes`;
  return [
    delay(`${work}, 99th percentile`, { relay: relay.p99, peer: peer.p99, times: 1 }),
    delay(`${work}, longest event-loop turn`, { relay: relay.longestTurn, limit: 20 }),
  ];
}

async function fiveThousandReaders(context: Context): Promise<Result[]> {
  const { master } = context.site;
  const count = crowdOf(5000, context);
  // A relay of its own has no memory left over from other rows in which the readers' could hide.
  await master.query('FLUSH BINARY LOGS');
  const relay = await startFilledRelay(master, { flags: ['--start', 'current'] });
  const write = startWriter(master);
  await new Audience(master).join(relay, 1);
  await write(200, WARM_UP_SECONDS);
  const memoryBefore = residentMemory(relay);

  const audience = new Audience(master);
  await audience.join(relay, count);
  audience.delays = [];
  await write(200, context.seconds * 2);
  const drained = await milliseconds(() => audience.allCaughtUp());
  const work = `${count} live readers at 200 commits/s`;
  return [
    delay(`${work}, 99th percentile`, { relay: percentile(audience.delays, 0.99) }),
    delay(`${work}, until all have the last commit`, { relay: drained, limit: 1000 }),
    {
      work: `${work}, memory each`,
      unit: 'KB',
      better: 'lower',
      relay: (residentMemory(relay) - memoryBefore) / count / 1000,
      limit: 40,
    },
  ];
}

async function scrapeUnderCrowd(context: Context): Promise<Result[]> {
  const { master, relay } = context.site;
  const count = crowdOf(1000, context);
  await new Audience(master).join(relay, count);
  const time = (path: string) => medianMilliseconds(9, async () => (await relay.fetch(path)).arrayBuffer());
  return [
    delay(`GET /metrics with ${count} readers`, { relay: await time('/metrics'), limit: 50 }),
    delay(`GET /api/status with ${count} readers`, { relay: await time('/api/status') }),
  ];
}

async function reconnectStorm(context: Context): Promise<Result[]> {
  const { site } = context;
  const starts = site.history.scattered(crowdOf(1000, context));
  const health = () =>
    milliseconds(async () => {
      if (!(await site.relay.fetch('/healthz')).ok) throw new Error('/healthz failed');
    });
  // One round: the master needs many seconds for it.
  const { relay, peer } = await interleave(1, { relay: site.relay, peer: site.master as Target }, async (target) => {
    await settle(site);
    const stopWatching = watch(health);
    const elapsed = await milliseconds(() =>
      Promise.all(
        starts.map(async ({ gtids }) => {
          const reader = await openDump(target, { gtids, follow: true });
          await reader.readUntil(({ type }) => type === EVENT.xid);
          reader.close();
        }),
      ),
    );
    return { elapsed, slowestHealth: await stopWatching() };
  });
  const work = `${starts.length} GTID readers connect at once`;
  return [
    delay(`${work}, until each has a transaction`, { relay: relay.elapsed, peer: peer.elapsed, times: 1 }),
    delay(`${work}, slowest /healthz`, { relay: relay.slowestHealth }),
  ];
}

export const liveRows: BenchRow[] = Object.entries({
  'live-1': oneReader,
  'live-100': hundredReaders,
  'live-1000': thousandReaders,
  'live-mixed': mixedReaders,
  scrape: scrapeUnderCrowd,
  reconnect: reconnectStorm,
  'live-5000': fiveThousandReaders,
}).map(([name, run]) => ({ name, run, usesSite: true }));
