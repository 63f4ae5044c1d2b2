import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  assertSameFiles,
  assertSameStream,
  availableServers,
  bothFlavors,
  converge,
  createTable,
  dump,
  FaultyDisk,
  insertRows,
  type Relay,
  type Server,
  startForwarder,
  startLoad,
  startRelay,
  startServer,
  startServers,
  storedEvents,
  until,
} from '../support/index.ts';

const sourceIn = (relay: Relay, state: string) =>
  until(
    async () => {
      const { source } = await relay.status();
      return source.state === state && source;
    },
    { what: `the source to be ${state}` },
  );

function edit(path: string, change: (bytes: Buffer) => unknown): void {
  const bytes = readFileSync(path);
  change(bytes);
  writeFileSync(path, bytes);
}

const flipMiddle = (bytes: Buffer) => (bytes[bytes.length >> 1]! ^= 0xff);
const cutOff = (path: string, bytes: number) => truncateSync(path, statSync(path).size - bytes);

function eachIndex(binlog: string, damage: (path: string) => void): void {
  const indexes = readdirSync(dirname(binlog)).filter((name) => name.endsWith('.idx'));
  expect(indexes).not.toEqual([]);
  for (const name of indexes) damage(join(dirname(binlog), name));
}

/** Each is given the path of the newest binlog file. */
const DAMAGE: Record<string, (path: string) => void> = {
  'a tail torn inside an event': (path) => cutOff(path, 10),
  'a tail torn between the events of a transaction': (path) => truncateSync(path, storedEvents(path).at(-1)!.offset),
  'a zero-filled tail': (path) => edit(path, (bytes) => bytes.fill(0, bytes.length - 700)),
  'zeros after the end': (path) => appendFileSync(path, Buffer.alloc(8192)),
  'a newest file of 4 bytes': (path) => truncateSync(path, 4),
  'an empty newest file': (path) => truncateSync(path, 0),
  'a missing newest file': (path) => rmSync(path),
  'lost indexes': (path) => eachIndex(path, rmSync),
  'empty indexes': (path) => eachIndex(path, (index) => truncateSync(index, 0)),
  'damaged indexes': (path) => eachIndex(path, (index) => edit(index, flipMiddle)),
};

describe.each(await bothFlavors())('a relay of %s', (kind) => {
  let master: Server;
  let replica: Server;
  let relay: Relay;

  beforeAll(async () => {
    [master, replica] = (await startServers(kind, 2)) as [Server, Server];
    await createTable(master);
    relay = await startRelay({ source: master });
    await replica.follow(relay, { by: kind === 'mariadb' ? 'position' : 'gtid' });
  });

  test('recovers from kill -9 under load, again and again', async () => {
    const load = await startLoad(master, { writers: 4, pauseMs: 10, rowBytes: 2000 });
    for (let kill = 0; kill < 4; kill++) {
      await load.commits(1 + kill * 7);
      if (kill % 2 === 1) await master.query('FLUSH BINARY LOGS');
      await relay.crash();
      await relay.start();
      await replica.stopReplica();
      await replica.startReplica();
    }
    await load.stop();
    await converge(master, replica);
    await assertSameFiles(master, relay);
  });

  // Recovery differs between flavours only in where a transaction ends.
  const damages = Object.entries(DAMAGE).filter(([name]) => kind === 'mariadb' || /between|lost/.test(name));

  test.each(damages)('repairs %s, and serves each transaction once', async (_name, damage) => {
    await master.query('FLUSH BINARY LOGS');
    await insertRows(master, 3);
    await replica.catchUpWith(master);
    await replica.stopReplica();
    const gtids = await master.gtidState();
    await insertRows(master, 3);
    await relay.catchUpWith(master);

    await relay.crash();
    damage(relay.pathOf((await master.position()).file));
    await relay.start();
    await replica.startReplica();
    await insertRows(master);

    await converge(master, replica);
    await assertSameFiles(master, relay);
    await assertSameStream(master, relay, { gtids });
  });

  test('fetches a damaged block of a closed file again instead of serving it', async () => {
    await relay.stop();
    edit(relay.pathOf('bin.000002'), flipMiddle);
    await relay.start();

    await assertSameStream(master, relay);
    await assertSameFiles(master, relay);
  });

  test('refuses a damaged block that the master no longer has, and serves the rest', async () => {
    const original = readFileSync(join(master.dataDir, 'bin.000002'));
    await relay.stop();
    await master.query("PURGE BINARY LOGS TO 'bin.000003'");
    edit(relay.pathOf('bin.000002'), flipMiddle);
    await relay.start();

    const { events, error } = await dump(relay, { from: { file: 'bin.000002', offset: 4 } });
    expect(error?.message).toMatch(/bin\.000002/);
    expect(error?.message).toMatch(/damage/i);
    for (const { bytes } of events.slice(2)) expect(original.includes(bytes)).toBe(true);
    await assertSameStream(master, relay, { from: { file: 'bin.000003', offset: 4 } });
  });

  test('appends nothing, and keeps serving, when the master comes back with less history', async () => {
    await master.query('FLUSH BINARY LOGS');
    await insertRows(master, 2);
    const kept = await master.position();
    await insertRows(master, 2);
    await relay.catchUpWith(master);
    const stored = await relay.binaryLogs();

    await master.crash();
    truncateSync(join(master.dataDir, kept.file), kept.offset);
    await master.start();
    await insertRows(master, 5);

    expect((await sourceIn(relay, 'diverged')).error.message).toContain(kept.file);
    expect(await relay.binaryLogs()).toEqual(stored);
    expect(await dump(relay, { from: kept })).toMatchObject({
      end: 'eof',
      events: expect.toSatisfy(({ length }) => length > 8),
    });
  });
});

describe.each(await availableServers('mariadb'))('a relay of %s', (kind) => {
  async function startOnFaultyDisk(flags: string[] = []) {
    const master = await startServer(kind);
    await createTable(master);
    await insertRows(master, 3);
    const disk = new FaultyDisk();
    const relay = await startRelay({ source: master, flags, ...disk.relayOptions });
    await relay.catchUpWith(master);
    return { master, disk, relay };
  }

  test('recovers from power loss, keeping its identity', async () => {
    const { master, disk, relay } = await startOnFaultyDisk();
    const serverId = await relay.value('SELECT @@server_id');
    for (let loss = 0; loss < 3; loss++) {
      for (let file = 0; file < loss; file++) await master.query('FLUSH BINARY LOGS');
      await insertRows(master, 5);
      await relay.catchUpWith(master);
      await disk.losePower(relay);
      await relay.start();
    }
    await assertSameFiles(master, relay);
    expect(await relay.value('SELECT @@server_id')).toBe(serverId);
  });

  test('recovers from the loss of the one file that a purge has left', async () => {
    const master = await startServer(kind);
    await createTable(master);
    await master.query('FLUSH BINARY LOGS');
    await master.settle();
    const relay = await startRelay({ source: master });
    await relay.catchUpWith(master);
    await master.query("PURGE BINARY LOGS TO 'bin.000002'");
    expect(await relay.cli('purge', '--to', 'bin.000002')).toMatchObject({ code: 0 });

    await relay.crash();
    rmSync(relay.pathOf('bin.000002'));
    await relay.start();
    await insertRows(master);
    await assertSameFiles(master, relay);
    expect(await relay.binaryLogs()).toEqual(await master.binaryLogs());
  });

  test('pauses on a full disk or an I/O error, goes on serving, and resumes by itself', async () => {
    const { master, disk, relay } = await startOnFaultyDisk();
    for (const code of ['ENOSPC', 'EIO'] as const) {
      const before = await dump(relay);
      disk.fail('write', code);
      await insertRows(master, 3);

      expect((await sourceIn(relay, 'paused')).error.message).toContain(code);
      const during = await dump(relay);
      expect(during.end).toBe('eof');
      expect(during.events.slice(0, before.events.length)).toEqual(before.events);
      expect((await relay.fetch('/readyz')).status).toBe(200);

      disk.heal();
      await assertSameFiles(master, relay);
      await assertSameStream(master, relay);
    }
  });

  test.each([
    ['more under the same name', 20],
    ['other transactions with the same GTIDs, and rotates', 5],
  ])('appends nothing when a reset master writes %s', async (_name, transactions) => {
    const master = await startServer(kind);
    await createTable(master);
    await insertRows(master, 3);
    const link = await startForwarder(master);
    const relay = await startRelay({ source: link });
    await relay.catchUpWith(master);
    const before = await dump(relay);

    link.refusing = true;
    link.cut();
    // Files are told apart by the second in which they began.
    const began = storedEvents(relay.pathOf('bin.000001'))[0]!.bytes.readUInt32LE();
    await until(async () => Number(await master.value('SELECT UNIX_TIMESTAMP()')) > began);
    await until(async () => {
      await master.query('KILL USER repl');
      return master.query('RESET MASTER');
    });
    await insertRows(master, transactions, 150);
    await master.query('FLUSH BINARY LOGS');
    link.refusing = false;

    expect((await sourceIn(relay, 'diverged')).error.message).toContain('bin.000001');
    expect(await dump(relay)).toEqual(before);
  });
});
