import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  assertSameFiles,
  availableServers,
  bothFlavors,
  converge,
  createTable,
  insertRows,
  type Server,
  startForwarder,
  startRelay,
  startServer,
  startServers,
  storedEvents,
  until,
} from '../support/index.ts';

describe.each(await bothFlavors())('a link from %s', (kind) => {
  let master: Server;
  let replica: Server;
  beforeAll(async () => {
    [master, replica] = (await startServers(kind, 2, { tls: true })) as [Server, Server];
    await createTable(master);
  });

  test('can be cut at each boundary and inside each event of a transaction', async () => {
    const link = await startForwarder(master);
    const relay = await startRelay({ source: `${link.url}?ssl-mode=disabled` });
    await replica.follow(relay);
    const { file, offset } = await master.position();
    await insertRows(master);
    const PACKET_OVERHEAD = 5;
    let end = 0;
    const cuts = storedEvents(join(master.dataDir, file))
      .filter((event) => event.offset >= offset)
      .flatMap(({ bytes }) => [end + 12, (end += bytes.length + PACKET_OVERHEAD)]);

    for (const [index, bytes] of cuts.entries()) {
      await relay.catchUpWith(master);
      await until(async () => (await relay.status()).source.state === 'streaming');
      link.cutAfter(bytes);
      await insertRows(master);
      await until(() => link.cuts === index + 1);
    }
    await insertRows(master);
    await converge(master, replica);
    await assertSameFiles(master, relay);
  });

  const algorithms = kind === 'mariadb' ? ['zlib'] : ['zlib', 'zstd'];
  const links = algorithms.flatMap((algorithm) => [false, true].map((tls) => ({ algorithm, tls })));

  /** A relay with a compressed link on each side, and the replica behind it. */
  async function startCompressed(algorithm: string, tls: boolean, flags: string[] = []) {
    const upstream = await startForwarder(master);
    const source = `${upstream.url}?ssl-mode=${tls ? 'required' : 'disabled'}`;
    const relay = await startRelay({ source, flags: ['--compress', ...flags] });
    const downstream = await startForwarder(relay);
    if (kind === 'mariadb') await replica.query('SET GLOBAL slave_compressed_protocol = 1');
    await replica.follow(downstream, {
      tls,
      options: kind === 'mariadb' ? '' : `MASTER_COMPRESSION_ALGORITHMS='${algorithm}'`,
    });
    return { upstream, relay, downstream };
  }

  test.each(links)(
    'is compressed on both sides of the relay, with $algorithm to the replica and TLS $tls',
    async ({ algorithm, tls }) => {
      const { upstream, downstream } = await startCompressed(algorithm, tls);
      await insertRows(master, 10, 200_000);
      await replica.catchUpWith(master);
      downstream.cutAfter(100);
      await insertRows(master, 10, 200_000);

      await converge(master, replica);
      expect(downstream.cuts).toBe(1);
      expect(upstream.bytesDown).toBeLessThan(400_000);
      expect(downstream.bytesDown).toBeLessThan(400_000);
    },
  );

  test('carries events past 16 MiB, and ones that do not shrink, with compression, TLS and semi-sync on both sides', async () => {
    await master.enableSemiSyncMaster();
    await replica.enableSemiSyncReplica();
    const { relay, upstream, downstream } = await startCompressed(algorithms.at(-1)!, true, ['--semi-sync']);
    await until(async () => (await relay.status()).source.semiSync === 'active');
    await insertRows(master, 1, 17_000_000);
    await master.query('INSERT INTO d.t (v) VALUES (?)', [randomBytes(600_000)]);
    await insertRows(master, 20);

    await converge(master, replica);
    await assertSameFiles(master, relay);
    expect(await master.semiSyncStatus()).toMatchObject({ yes_tx: '22', no_tx: '0' });
    expect([(await relay.status()).source.counters.connects, downstream.connections]).toEqual([1, 1]);
    expect(Math.max(upstream.bytesDown, downstream.bytesDown)).toBeLessThan(3_000_000);
  });
});

describe.each(await availableServers('mariadb'))('a link from %s', (kind) => {
  const TRANSACTION_BYTES = 100_000;
  const TRANSACTIONS = 60;
  let master: Server;
  beforeAll(async () => {
    master = await startServer(kind, { flags: ['--binlog-annotate-row-events=0'] });
    await createTable(master);
    for (let row = 0; row < TRANSACTIONS; row++)
      await master.query('INSERT INTO d.t (v) VALUES (?)', [randomBytes(TRANSACTION_BYTES)]);
  });

  test('with a round trip of 150 ms and jitter carries at most the open transaction again after a cut', async () => {
    const uncut = await startForwarder(master);
    await (await startRelay({ source: uncut })).catchUpWith(master);
    const { offset: binlogBytes } = await master.position();
    const loginBytes = uncut.bytesDown - binlogBytes;

    const link = await startForwarder(master, { delayMs: 75, jitterMs: 20, bytesPerSecond: 10e6 });
    link.cutAfter(binlogBytes / 2);
    const relay = await startRelay({ source: link });
    await assertSameFiles(master, relay);

    expect(link.cuts).toBe(1);
    const PROOF_OF_HISTORY = 4096;
    expect(link.bytesDown - uncut.bytesDown).toBeLessThan(TRANSACTION_BYTES + loginBytes + PROOF_OF_HISTORY);
  });

  test('is held to the rate limit', async () => {
    const started = performance.now();
    const relay = await startRelay({ source: master, flags: ['--rate-limit', '2MB'] });
    await assertSameFiles(master, relay);
    // A lower bound, which no slow machine can break: three seconds' worth, less one for the first burst.
    expect(performance.now() - started).toBeGreaterThan(1800);
  });
});
