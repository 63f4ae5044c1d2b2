import { setTimeout as sleep } from 'node:timers/promises';
import { peakMemory, type Server, type ServerKind, startServer } from '../test/support/index.ts';
import {
  jobSection,
  prepareSync,
  reachEnd,
  type SyncProcess,
  startSite,
  startSync,
  syncUrl,
} from '../test/support/sync.ts';
import { GB, interleave, MB, median, milliseconds } from './measure.ts';
import type { BenchRow } from './row.ts';

const TABLE_ROWS = 100_000;
const BACKLOG = 30_000;
const COMMITS_PER_SECOND = 500;
const MEMORY_LIMIT_MB = 400;
const PATIENCE_MS = 3_600_000;

/** Undoes the test servers' short cuts: every commit is flushed to disk, as by default. */
const DURABLE = [
  '--innodb-flush-log-at-trx-commit=1',
  '--innodb-flush-method=fsync',
  '--innodb-doublewrite=ON',
  '--innodb-buffer-pool-size=128M',
];
const durable = (kind: ServerKind) => [
  ...DURABLE,
  kind === 'mariadb' ? '--innodb-log-file-size=96M' : '--innodb-redo-log-capacity=100M',
  `--sync-binlog=${kind === 'mariadb' ? 0 : 1}`,
];

/** The numbers from 1 to `count`, as `n`. */
const numbers = (count: number) =>
  `JSON_TABLE(CONCAT('[', REPEAT('0,', ${count - 1}), '0]'), '$[*]' COLUMNS (n FOR ORDINALITY)) j`;

const text = (length: number) => `LEFT(CONCAT(SHA2(RAND(), 256), SHA2(RAND(), 256)), ${length})`;

/** sysbench's table and its write-only transaction: two updates, a delete and an insert. */
const OLTP = [
  'CREATE DATABASE d',
  'CREATE TABLE d.t (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL, KEY (k))',
  'CREATE TABLE d.progress (n INT PRIMARY KEY)',
  `INSERT INTO d.t SELECT n, RAND() * ${TABLE_ROWS}, ${text(119)}, ${text(59)} FROM ${numbers(TABLE_ROWS)}`,
];
const OLTP_PROCEDURE = `CREATE PROCEDURE d.work(todo INT) BEGIN
  DECLARE a, b, r INT;
  WHILE todo > 0 DO
    SET a = 1 + FLOOR(RAND() * ${TABLE_ROWS}), b = 1 + FLOOR(RAND() * ${TABLE_ROWS}), r = 1 + FLOOR(RAND() * ${TABLE_ROWS});
    START TRANSACTION;
    UPDATE d.t SET k = k + 1 WHERE id = a;
    UPDATE d.t SET c = ${text(119)} WHERE id = b;
    DELETE FROM d.t WHERE id = r;
    INSERT INTO d.t VALUES (r, a, ${text(119)}, ${text(59)});
    COMMIT;
    SET todo = todo - 1;
  END WHILE;
END`;

const follow = (from: Server, to: Server) => startSync({ sync: [jobSection('job', from, to)] });
const catchUp = (sync: SyncProcess, source: Server) => reachEnd(sync.job('job'), source, PATIENCE_MS);
const progressOf = async (server: Server) => Number(await server.value('SELECT MAX(n) FROM d.progress'));

async function assertEqual(source: Server, ...targets: Server[]): Promise<void> {
  const sums = await Promise.all(
    [source, ...targets].map(async (server) => (await server.query('CHECKSUM TABLE d.t'))[0]?.Checksum),
  );
  if (new Set(sums).size > 1) throw new Error(`The checksums differ: ${sums.join(', ')}`);
}

const drain: BenchRow = {
  name: 'sync-drain',
  async run({ kind, rounds, scale }) {
    // The replica logs what its flavour logs by default. The job's target always logs, as it must for two-way sync.
    const replicaFlags = [...durable(kind), ...(kind === 'mariadb' ? ['--skip-log-slave-updates'] : [])];
    const [source, target, replica] = await Promise.all([
      startSite(kind),
      startSite(kind, durable(kind)),
      startServer(kind, { gtidMode: false, flags: replicaFlags }),
    ]);
    await replica.follow(source, { by: 'position', from: await source.position() });
    const sync = await follow(source, target);
    await source.run(...OLTP, OLTP_PROCEDURE);
    await Promise.all([catchUp(sync, source), replica.catchUpWith(source, PATIENCE_MS)]);

    const count = Math.ceil(BACKLOG * scale);
    const gates = new Map([
      [target, await target.connect()],
      [replica, await replica.connect()],
    ]);
    let round = 0;
    let waiting = 0;
    const { job, native } = await interleave(rounds, { job: target, native: replica }, async (side) => {
      if (waiting === 0) {
        // Both wait behind a lock while the backlog builds, and then each drains it alone.
        for (const gate of gates.values()) await gate.query('LOCK TABLES d.t WRITE');
        await source.run(`CALL d.work(${count})`, `INSERT INTO d.progress VALUES (${++round})`);
        waiting = gates.size;
      }
      waiting--;
      const elapsed = await milliseconds(async () => {
        await gates.get(side)!.query('UNLOCK TABLES');
        while ((await progressOf(side)) < round) await sleep(5);
      });
      return { rate: (1000 * count) / elapsed };
    });
    await assertEqual(source, target, replica);
    const work = 'Sync: draining OLTP transactions, durable commits';
    const times = kind === 'mariadb' ? 2 : undefined;
    return [
      {
        work,
        unit: 'transactions/s',
        better: 'higher',
        relay: job.rate,
        peer: native.rate,
        peerName: 'native replica',
        times,
      },
    ];
  },
};

const delay: BenchRow = {
  name: 'sync-delay',
  async run({ kind, rounds, seconds }) {
    const [source, target] = await Promise.all([startSite(kind), startSite(kind, durable(kind))]);
    const sync = await follow(source, target);
    await source.run('CREATE DATABASE d', 'CREATE TABLE d.progress (n INT PRIMARY KEY, c CHAR(120))');
    await catchUp(sync, source);
    const total = Math.ceil(COMMITS_PER_SECOND * seconds * rounds);
    const sentAt: number[] = [];
    const delays: number[] = [];
    const write = async () => {
      const start = performance.now();
      while (sentAt.length < total) {
        const early = start + (1000 * sentAt.length) / COMMITS_PER_SECOND - performance.now();
        if (early > 0) await sleep(early);
        await source.query(`INSERT INTO d.progress VALUES (${sentAt.push(performance.now())}, ${text(119)})`);
      }
    };
    const watch = async () => {
      for (; delays.length < total; await sleep(1)) {
        const visible = await progressOf(target);
        while (delays.length < visible) delays.push(performance.now() - sentAt[delays.length]!);
      }
    };
    await Promise.all([write(), watch()]);
    const work = `Sync: median delay until visible, ${COMMITS_PER_SECOND} commits/s`;
    return [{ work, unit: 'ms', better: 'lower', relay: median(delays), limit: 20 }];
  },
};

const memory = (work: string, sync: SyncProcess) => [
  { work, unit: 'MB', better: 'lower' as const, relay: peakMemory(sync) / MB, limit: MEMORY_LIMIT_MB },
];

/** Adds rows numbered from 1, a bounded number to each statement. */
async function insertMany(server: Server, count: number, values: string): Promise<void> {
  for (let done = 0; done < count; done += 50_000) {
    await server.query(`INSERT INTO d.t SELECT ${done} + n, ${values} FROM ${numbers(Math.min(50_000, count - done))}`);
  }
}

/** The memory rows reach their full size, 2 GB and 10 million rows, at --scale 10. */
const largeTransaction: BenchRow = {
  name: 'sync-memory-transaction',
  async run({ kind, scale }) {
    const [source, target] = await Promise.all([startSite(kind), startSite(kind)]);
    const sync = await follow(source, target);
    const bytes = 0.2 * GB * scale;
    await source.run('CREATE DATABASE d', 'CREATE TABLE d.t (id INT PRIMARY KEY, v VARBINARY(2000))', 'BEGIN');
    await insertMany(source, Math.ceil(bytes / 2000), 'REPEAT(UNHEX(MD5(n)), 125)');
    await source.query('COMMIT');
    await catchUp(sync, source);
    await assertEqual(source, target);
    return memory(`Sync: peak memory through a transaction of ${(bytes / GB).toFixed(1)} GB`, sync);
  },
};

const largeCopy: BenchRow = {
  name: 'sync-memory-copy',
  async run({ kind, scale }) {
    const [source, target] = await Promise.all([startSite(kind), startSite(kind)]);
    const count = Math.ceil(1e6 * scale);
    await source.run('CREATE DATABASE d', 'CREATE TABLE d.t (id INT PRIMARY KEY, k INT, c CHAR(32))');
    await insertMany(source, count, 'n, MD5(n)');
    const sync = await prepareSync({ sync: [jobSection('job', source, target, { copy_from: syncUrl(source) })] });
    await sync.start();
    await assertEqual(source, target);
    return memory(`Sync: peak memory through a copy of ${count.toLocaleString('en')} rows`, sync);
  },
};

export const syncRows: BenchRow[] = [drain, delay, largeTransaction, largeCopy];
