import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  assertSameFiles,
  assertSameStream,
  availableServers,
  bothFlavors,
  converge,
  createTable,
  type DumpEvent,
  type DumpRequest,
  dump,
  EVENT,
  insertRows,
  isCommit,
  openDump,
  rewriteEvents,
  mariadbPluginDirectory,
  scratchDirectory,
  type Server,
  startForwarder,
  startRelay,
  startServer,
  startServers,
  storedEvents,
  until,
} from '../support/index.ts';

const ROWS_QUERY = 29;
const UNKNOWN_TYPE = 120;
const START_ENCRYPTION = 164;
const IGNORABLE = 0x80;

describe.each(await bothFlavors())('mirroring %s', (kind) => {
  let master: Server;
  const names = async (source: Pick<Server, 'binaryLogs'>) => (await source.binaryLogs()).map(({ name }) => name);

  beforeAll(async () => {
    master = await startServer(kind, { flags: kind === 'mariadb' ? [] : ['--binlog-rows-query-log-events'] });
    await createTable(master);
    for (let file = 0; file < 3; file++) await master.run("INSERT INTO d.t (v) VALUES ('x')", 'FLUSH BINARY LOGS');
    await until(async () => {
      await master.query("PURGE BINARY LOGS TO 'bin.000002'");
      return (await names(master))[0] === 'bin.000002';
    });
  });

  test.each([
    [[], ['bin.000002', 'bin.000003', 'bin.000004']],
    [
      ['--start', 'bin.000003'],
      ['bin.000003', 'bin.000004'],
    ],
    [['--start', 'current'], ['bin.000004']],
  ])('with flags %j begins at the right file, and refuses a reader that needs more', async (flags, expected) => {
    const relay = await startRelay({ source: master, flags });
    await relay.catchUpWith(master);
    expect(await names(relay)).toEqual(expected);
    expect(await dump(relay, { gtids: '' })).toMatchObject({ events: [], error: { errno: 1236 } });
  });

  test.runIf(kind !== 'mariadb')(
    'reports what the master had purged, and logs in with a cold password cache',
    async () => {
      await master.query('FLUSH NO_WRITE_TO_BINLOG PRIVILEGES');
      const relay = await startRelay({ source: `${master.url}?ssl-mode=disabled` });
      await relay.catchUpWith(master);
      expect(await relay.value('SELECT @@GLOBAL.gtid_purged')).toBe(await master.value('SELECT @@GLOBAL.gtid_purged'));
    },
  );

  test('passes an event of an unknown type on unchanged', async () => {
    const from = await master.position();
    await insertRows(master, 2);
    await master.query('FLUSH BINARY LOGS');
    rewriteEvents(join(master.dataDir, from.file), ({ type, bytes }) => {
      if (type !== ROWS_QUERY && type !== EVENT.annotateRows) return;
      bytes[4] = UNKNOWN_TYPE;
      bytes.writeUInt16LE(IGNORABLE, 17);
    });
    const relay = await startRelay({ source: master });

    await assertSameFiles(master, relay);
    const { events } = await dump(relay, { from });
    expect(events.filter(({ type }) => type === UNKNOWN_TYPE)).toHaveLength(2);
  });

  test('never stores or serves an event whose checksum is wrong', async () => {
    const link = await startForwarder(master);
    const relay = await startRelay({ source: `${link.url}?ssl-mode=disabled` });
    await relay.catchUpWith(master);
    const reader = await openDump(relay, { from: await master.position(), follow: true });
    link.garbleOnce('intact');
    await master.query("INSERT INTO d.t (v) VALUES ('intact')");

    const received = Buffer.concat((await reader.readUntil(isCommit)).map(({ bytes }) => bytes));
    expect(received.toString('latin1').match(/intact/g)).toHaveLength(2);
    expect(relay.logs).toMatch(/checksum/i);
    await assertSameFiles(master, relay);
  });
});

describe.each(await availableServers('mariadb'))('mirroring %s', (kind) => {
  test("takes offsets from event lengths where, as in MariaDB 11.4, a group's inner events have no end position", async () => {
    const [master, byGtid, byPosition] = (await startServers(kind, 3)) as [Server, Server, Server];
    await createTable(master);
    await insertRows(master, 5);
    await master.query('FLUSH BINARY LOGS');
    const path = join(master.dataDir, 'bin.000001');
    rewriteEvents(path, ({ type, bytes }) => {
      if ([EVENT.annotateRows, 19, 23].includes(type)) bytes.writeUInt32LE(0, 13);
    });
    const relay = await startRelay({ source: master });
    await relay.catchUpWith(master);
    await relay.restart();
    await byGtid.follow(relay);
    await byPosition.follow(relay, { by: 'position' });
    await insertRows(master);

    await master.settle();
    await converge(master, byGtid, byPosition);
    await assertSameFiles(master, relay);
    for (const { offset } of storedEvents(path).slice(-8)) {
      await assertSameStream(master, relay, { from: { file: 'bin.000001', offset } });
    }
  });

  test('works for a master that has never had checksums', async () => {
    const [master, replica] = (await startServers(kind, 2, { flags: ['--binlog-checksum=NONE'] })) as [Server, Server];
    await createTable(master);
    const relay = await startRelay({ source: master });
    await replica.follow(relay);
    await insertRows(master, 3);

    await converge(master, replica);
    for (const checksum of [null, 'NONE', 'CRC32'] as const) await assertSameStream(master, relay, { checksum });
  });

  test('gives each of many readers, stalling in turn on a tiny cache, the bytes of the file', async () => {
    const master = await startServer(kind);
    await createTable(master);
    const from = await master.position();
    const insertMegabytes = (count: number) =>
      master.run(
        ...Array.from(
          { length: count * 10 },
          () => 'INSERT INTO d.t (v) SELECT RANDOM_BYTES(1000) FROM d.seq_1_to_100',
        ),
      );
    await insertMegabytes(8);
    const relay = await startRelay({ source: master, flags: ['--cache-size', '2MiB'] });
    await relay.catchUpWith(master);
    const ways: DumpRequest[] = [{}, {}, { tls: true }, { compress: 'zlib' }];
    // Each starts a transaction later than the one before, so that their sequence ids differ in every block.
    const starts = storedEvents(join(master.dataDir, from.file))
      .filter(({ type }) => type === EVENT.mariadbGtid)
      .slice(0, 12);
    const readers = await Promise.all(
      starts.map(({ offset }, index) =>
        openDump(relay, { ...ways[index % ways.length], from: { ...from, offset }, follow: true }),
      ),
    );
    await insertMegabytes(2);

    const end = (await master.position()).offset;
    const file = readFileSync(join(master.dataDir, from.file));
    const received = readers.map((): DumpEvent[] => []);
    for (let goal = 1e6; received[0]!.at(-1)?.endOffset !== end; goal = Math.min(end, goal + 1e6)) {
      for (const [index, reader] of readers.entries()) {
        received[index]!.push(...(await reader.readUntil(({ endOffset }) => endOffset >= goal)));
      }
    }
    const areExact = received.map((events, index) =>
      Buffer.concat(events.slice(2).map(({ bytes }) => bytes)).equals(file.subarray(starts[index]!.offset)),
    );
    expect(areExact).toEqual(readers.map(() => true));
  });

  test('sends the same streams as a master that encrypts its binlog', async () => {
    const [mastersKey, relaysKey] = ['master', 'relay'].map((name) => join(scratchDirectory(), name)) as [
      string,
      string,
    ];
    writeFileSync(mastersKey, `1;${'ab'.repeat(32)}`);
    writeFileSync(relaysKey, 'cd'.repeat(32), { mode: 0o600 });
    const plugin = [`--plugin-dir=${await mariadbPluginDirectory()}`, '--plugin-load-add=file_key_management'];
    const flags = [...plugin, `--file-key-management-filename=${mastersKey}`, '--encrypt-binlog'];
    const master = await startServer(kind, { flags });
    await createTable(master);
    const [from, gtids] = [await master.position(), await master.gtidState()];
    await master.run("INSERT INTO d.t (v) VALUES ('x')", 'FLUSH BINARY LOGS');
    await master.settle();
    const relay = await startRelay({ source: master, config: { encryption: { key_file: relaysKey } } });
    await relay.catchUpWith(master);

    for (const request of [{}, { from }, { gtids }]) {
      const { events } = await assertSameStream(master, relay, request);
      expect(events[2]?.type).toBe(START_ENCRYPTION);
    }
  });

  test('notices a link that has gone silent, and connects again', async () => {
    const master = await startServer(kind);
    await createTable(master);
    const silent = await startForwarder(master);
    const link = await startForwarder(silent);
    const relay = await startRelay({ source: link });
    await relay.catchUpWith(master);

    silent.freeze();
    link.target = master;
    await insertRows(master);
    await assertSameFiles(master, relay);
  });
});
