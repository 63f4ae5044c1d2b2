import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type DumpRequest, peakMemory, REPL, type Relay, scoped, scratchDirectory } from '../test/support/index.ts';
import { catchUp, type Reading, type Target } from './catch-up.ts';
import { interleave, MB } from './measure.ts';
import type { BenchRow, Context, Result } from './row.ts';
import type { Shape } from './shapes.ts';
import { CACHE_BYTES, type Site, startFilledRelay, startSite } from './site.ts';

const READERS = 32;
const WINDOW = 64 * MB;

type Sides = { relay: Relay; peer: Target };
type Figures = Record<keyof Sides, Awaited<ReturnType<typeof catchUp>>>;

/** 32 readers near the end of the log. They start at different transactions, so their packet numbers differ. */
function together({ history }: Site, bytes: number, by: 'position' | 'gtid', request: DumpRequest = {}): Reading[] {
  return Array.from({ length: READERS }, (_, reader) => {
    const { from, gtids } = history.tail(bytes, reader);
    return { ...request, from, gtids: by === 'gtid' ? gtids : undefined };
  });
}

/** Reading the oldest files keeps a round from finding the blocks of the one before in the cache. */
async function evictCache({ history }: Site, relay: Target): Promise<void> {
  await catchUp(relay, [{ from: history.start(0).from, quota: 1.5 * CACHE_BYTES }]);
}

function compare(
  rounds: number,
  site: Site,
  readings: Reading[],
  sides: Sides = { relay: site.relay, peer: site.master },
): Promise<Figures> {
  return interleave(rounds, sides, async (target) => {
    if (target !== site.master) await evictCache(site, target);
    return scoped(() => catchUp(target, readings));
  });
}

const cpu = (work: string, { relay, peer }: Figures, times: number): Result => ({
  work,
  unit: 'CPU s/GB',
  better: 'lower',
  relay: relay.cpuPerGb,
  peer: peer.cpuPerGb,
  times,
});

const throughput = (work: string, { relay, peer }: Figures, times?: number): Result => ({
  work,
  unit: 'MB/s',
  better: 'higher',
  relay: relay.mbPerSecond,
  peer: peer.mbPerSecond,
  times,
});

const onSite = (name: string, run: BenchRow['run']): BenchRow => ({ name, usesSite: true, run });

async function compressed({ site, rounds, scale }: Context): Promise<Result[]> {
  const figures = await compare(rounds, site, together(site, 6 * MB * scale, 'position', { compress: 'zlib' }));
  const { relay, peer } = figures;
  return [
    cpu('32 compressed readers', figures, 10),
    {
      work: '32 compressed readers, on the wire',
      unit: '% of binlog',
      better: 'lower',
      relay: relay.wirePercent,
      peer: peer.wirePercent,
      times: 1 / 1.15,
    },
  ];
}

async function filtered({ site, rounds, scale }: Context): Promise<Result[]> {
  const viewer = { user: 'view', password: 'secret' };
  const relay = await startFilledRelay(site.master, {
    config: { account: [REPL, { ...viewer, rules: 'half' }], rules: { half: { include: ['shop.t0', 'shop.t1'] } } },
  });
  const readings = together(site, WINDOW * scale, 'gtid');
  const figures = await interleave(rounds, { relay, peer: site.master as Target }, async (target) => {
    if (target !== relay) return catchUp(target, readings);
    await evictCache(site, relay);
    return catchUp(
      relay,
      readings.map((reading) => ({ ...reading, login: viewer })),
    );
  });
  return [cpu('32 readers of a view with half the tables', figures, 2)];
}

async function encrypted({ site, rounds, scale }: Context): Promise<Result[]> {
  const keyFile = join(scratchDirectory(), 'key');
  writeFileSync(keyFile, randomBytes(32).toString('hex'));
  const relay = await startFilledRelay(site.master, { config: { encryption: { key_file: keyFile } } });
  // The site's relay has been warmed up by other rows, so the peer is a new one too.
  const peer = await startFilledRelay(site.master);
  const figures = await compare(3 * rounds, site, together(site, WINDOW * scale, 'position'), { relay, peer });
  return [{ ...cpu('32 readers of an encrypted store', figures, 1 / 1.15), peerName: 'plain relay' }];
}

function shapeRow(name: string, title: string, shape: Shape, origins = 1): BenchRow {
  return {
    name: `shape-${name}`,
    async run({ kind, rounds, scale }) {
      const window = WINDOW * scale;
      const site = await startSite(kind, shape, { bytes: window + 1.5 * CACHE_BYTES * Math.min(scale, 1), origins });
      return [cpu(`32 readers by GTID, ${title}`, await compare(rounds, site, together(site, window, 'gtid')), 1)];
    },
  };
}

export const catchUpRows: BenchRow[] = [
  onSite('catch-up', async ({ site, rounds, scale }) => {
    const figures = await compare(rounds, site, together(site, WINDOW * scale, 'position'));
    const work = '32 readers together, by position';
    return [cpu(work, figures, 3), throughput(work, figures)];
  }),
  onSite('catch-up-gtid', async ({ site, rounds, scale }) => [
    cpu('32 readers together, by GTID', await compare(rounds, site, together(site, WINDOW * scale, 'gtid')), 3),
  ]),
  onSite('scattered', async ({ site, rounds }) => {
    const readings = site.history.scattered(READERS).map(({ from }) => ({ from, quota: site.history.bytes / READERS }));
    return [cpu('32 readers scattered over 10 times the cache', await compare(rounds, site, readings), 2)];
  }),
  onSite('one-reader', async ({ site, rounds }) => {
    const { from } = site.history.tail(site.history.bytes / 2);
    return [throughput('One reader', await compare(rounds, site, [{ from }]), 2)];
  }),
  onSite('tls', async ({ site, rounds, scale }) => [
    cpu(
      '32 readers over TLS',
      await compare(rounds, site, together(site, 24 * MB * scale, 'position', { tls: true })),
      1.5,
    ),
  ]),
  onSite('compressed', compressed),
  onSite('memory', async ({ site, scale }) => {
    await catchUp(site.relay, together(site, WINDOW * scale, 'position'));
    const limit = (150 * 2 ** 20 + CACHE_BYTES) / MB;
    return [
      {
        work: 'Peak memory over ingest and the rows above',
        unit: 'MB',
        better: 'lower',
        relay: peakMemory(site.relay) / MB,
        limit,
      },
    ];
  }),
  onSite('view', filtered),
  onSite('encrypted', encrypted),
];

export const shapeRows: BenchRow[] = [
  shapeRow('tiny', 'single-row commits', 'tiny'),
  shapeRow('bulk', '8 KB row events', 'bulk'),
  shapeRow('blob', '20 MB blobs', 'blob'),
  shapeRow('statement', 'statement format', 'statement'),
  shapeRow('gtids', '100 uuids with holes, or 100 domains', 'oltp', 100),
];
