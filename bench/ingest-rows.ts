import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  ADMIN,
  createTable,
  HOST,
  RawConnection,
  REPL,
  runOk,
  type Server,
  scoped,
  scratchDirectory,
  startForwarder,
  startRelay,
  startServer,
  toolOf,
  until,
} from '../test/support/index.ts';
import { interleave, MB, milliseconds } from './measure.ts';
import type { BenchRow, Context, Result } from './row.ts';
import { startFilledRelay } from './site.ts';

const WRITERS = 16;

/** Polls faster than `until`, whose pauses would show in the time. */
async function promptly(condition: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + 600_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`Waited in vain for ${String(condition)}`);
    await sleep(10);
  }
}

async function backlog({ kind, site, rounds, scale }: Context): Promise<Result[]> {
  const { master } = site;
  const { file } = site.history.tail(320 * MB * scale).from;
  const bytes = (await master.binaryLogs()).reduce((sum, { name, size }) => sum + (name >= file ? size : 0), 0);
  const end = await master.position();
  const tool = await toolOf(kind, 'binlog');

  // Both read without TLS, which MySQL's client would use and MariaDB's would not.
  async function byRelay(): Promise<number> {
    const relay = await startRelay({
      source: `${master.url}?ssl-mode=disabled`,
      flags: ['--start', file],
      waitFor: 'nothing',
    });
    await promptly(() => existsSync(join(relay.dataDir, 'timelines/1', file)));
    return milliseconds(() =>
      promptly(async () => {
        const served = await relay.position().catch(() => undefined);
        return served?.file === end.file && served.offset >= end.offset;
      }),
    );
  }

  function byTool(): Promise<number> {
    const plain = kind === 'mariadb' ? ['--skip-ssl'] : ['--ssl-mode=DISABLED', '--get-server-public-key'];
    const source = ['-R', `-h${HOST}`, `-P${master.port}`, `-u${REPL.user}`, `-p${REPL.password}`, ...plain];
    const args = ['--no-defaults', ...source, '--raw', '--to-last-log', '--verify-binlog-checksum', file];
    return milliseconds(() => runOk(tool, args, { cwd: scratchDirectory() }));
  }

  const { relay, peer } = await interleave(rounds, { relay: byRelay, peer: byTool }, async (copy) => ({
    speed: bytes / MB / ((await scoped(copy)) / 1000),
  }));
  return [
    {
      work: 'Ingest of a backlog',
      unit: 'MB/s',
      better: 'higher',
      relay: relay.speed,
      peer: peer.speed,
      peerName: 'mysqlbinlog --raw',
      times: 3,
    },
  ];
}

/** Timed over the middle of the backlog, which leaves the login's round trips out. */
async function longLink({ site, seconds }: Context): Promise<Result[]> {
  const bytesPerSecond = 12.5 * MB;
  const link = await startForwarder(site.master, { delayMs: 75, jitterMs: 10, bytesPerSecond });
  const bytes = Math.min(bytesPerSecond * seconds, site.history.bytes / 2);
  await startRelay({ source: link, waitFor: 'nothing' });
  await promptly(() => link.bytesDown > 2 * MB);
  const before = link.bytesDown;
  const elapsed = await milliseconds(() => promptly(() => link.bytesDown >= before + bytes));
  const relay = (link.bytesDown - before) / MB / (elapsed / 1000);
  return [
    {
      work: 'Ingest over 100 Mbit/s with a round trip of 150 ms',
      unit: 'MB/s',
      better: 'higher',
      relay,
      limit: (0.95 * bytesPerSecond) / MB,
    },
  ];
}

async function commitsPerSecond(master: Server, seconds: number): Promise<number> {
  const connections = await Promise.all(
    Array.from({ length: WRITERS }, () => RawConnection.open(master, { login: ADMIN })),
  );
  const start = performance.now();
  let commits = 0;
  await Promise.all(
    connections.map(async (connection) => {
      for (; performance.now() - start < seconds * 1000; commits++)
        await connection.execute("INSERT INTO d.t (v) VALUES (REPEAT('x', 100))");
    }),
  );
  return (commits * 1000) / (performance.now() - start);
}

async function semiSync({ kind, rounds, seconds }: Context): Promise<Result[]> {
  // Each side has a master of its own, so that neither has to catch up with the other's commits.
  const [relayed, direct, replica] = await Promise.all([
    startServer(kind),
    startServer(kind),
    startServer(kind, { flags: ['--sync-relay-log=1'] }),
  ]);
  for (const master of [relayed, direct]) {
    await createTable(master);
    await master.enableSemiSyncMaster();
  }
  await startFilledRelay(relayed, { flags: ['--semi-sync'] });
  await replica.enableSemiSyncReplica();
  await replica.follow(direct);
  await replica.catchUpWith(direct);
  // Applying would take a core from its master, which on machines of their own it would not.
  await replica.stopReplica('SQL_THREAD');

  const { relay, peer } = await interleave(rounds, { relay: relayed, peer: direct }, async (master) => {
    await until(async () => (await master.semiSyncStatus()).clients === '1');
    const rate = await scoped(() => commitsPerSecond(master, seconds));
    if ((await master.semiSyncStatus()).no_tx !== '0') throw new Error('Some commits were not acknowledged');
    return { rate };
  });
  const peerName = 'replica with sync_relay_log=1';
  return [
    {
      work: 'Semi-sync commits of 16 writers',
      unit: 'per s',
      better: 'higher',
      relay: relay.rate,
      peer: peer.rate,
      peerName,
      times: 2,
    },
  ];
}

export const ingestRows: BenchRow[] = [
  { name: 'ingest', usesSite: true, run: backlog },
  { name: 'long-link', usesSite: true, run: longLink },
];
export const semiSyncRow: BenchRow = { name: 'semi-sync', run: semiSync };
