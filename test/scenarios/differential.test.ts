import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  assertSameStream,
  availableServers,
  createTable,
  type DumpRequest,
  dump,
  EVENT,
  insertEventsOf,
  insertRows,
  isCommit,
  isHeartbeat,
  openDump,
  type Position,
  type Relay,
  runOk,
  type Server,
  scratchDirectory,
  startRelay,
  startServer,
  storedEvents,
  toolOf,
  workloadsFor,
} from '../support/index.ts';

const SEED = Number(process.env.TEST_SEED ?? 1);
const REQUESTS = Number(process.env.TEST_REQUESTS ?? 60);
const STRANGER = 'aaaaaaaa-0000-0000-0000-000000000000';

describe.each(await availableServers())('the relay and its %s master', (kind) => {
  let master: Server;
  let relay: Relay;
  let files: string[];
  const boundaries: Position[] = [];
  /** The master's GTID state after each statement. */
  const states: string[] = [];
  /** The state just after a transaction marked with skip_replication. */
  let atMarked: string;
  const mariadb = kind === 'mariadb';
  const same = (request?: DumpRequest) => assertSameStream(master, relay, request);

  beforeAll(async () => {
    master = await startServer(kind, { tls: true, flags: mariadb ? [] : ['--binlog-rows-query-log-events'] });
    await createTable(master);
    await master.query('FLUSH BINARY LOGS');
    await master.settle();
    await master.query("PURGE BINARY LOGS TO 'bin.000002'");
    relay = await startRelay({ source: master });

    const query = master.query.bind(master);
    master.query = async (sql, values) => {
      const rows = await query(sql, values);
      states.push(
        Object.values((await query(`SELECT @@GLOBAL.${mariadb ? 'gtid_binlog_pos' : 'gtid_executed'}`))[0]!)[0],
      );
      return rows;
    };
    for (const workload of Object.values(workloadsFor(kind))) await workload(master);
    await master.query('FLUSH BINARY LOGS');
    await master.settle();
    // A file of several blocks, in which the relay skips by its index what the master skips by reading.
    for (const domain of [1, 1, 0, 0, 2, 0, 0, 0, 1, 0]) {
      if (mariadb) await query(`SET gtid_domain_id = ${domain}`);
      await insertRows(master, 1, 100_000);
    }
    if (mariadb) {
      await master.run('SET skip_replication = 1', "INSERT INTO d.t (v) VALUES ('local')", 'SET skip_replication = 0');
      atMarked = states.at(-1)!;
      await master.run('SET server_id = 99', 'SET gtid_seq_no = 1000', "INSERT INTO d.t (v) VALUES ('after a gap')");
      await master.query(`SET server_id = ${master.serverId}`);
    }
    await insertRows(master, 3);
    if (mariadb || kind === 'mysql-8.4') {
      await master.crash();
      await master.start();
      await insertRows(master, 3);
    }
    master.query = query;
    await master.settle();
    await relay.catchUpWith(master);

    for (const { name, size } of await master.binaryLogs()) {
      for (const { offset } of storedEvents(join(master.dataDir, name))) boundaries.push({ file: name, offset });
      boundaries.push({ file: name, offset: size });
    }
    files = [...new Set(boundaries.map(({ file }) => file))];
  });

  const anyOf = <T>(...values: T[]) => fc.constantFrom(...values);

  const readerOptions = () =>
    fc.record({
      flag2: fc.boolean(),
      checksum: anyOf<DumpRequest['checksum']>('CRC32', 'CRC32', 'NONE'),
      tls: anyOf(false, false, true),
      compress: anyOf<DumpRequest['compress']>(undefined, undefined, undefined, 'zlib', mariadb ? undefined : 'zstd'),
      setup: anyOf([], [], mariadb ? ['SET skip_replication = 1'] : []),
    });

  /** Sends seeded requests to both, and returns how many of them the master served to the end. */
  async function compare(starts: fc.Arbitrary<DumpRequest>): Promise<number> {
    let served = 0;
    for (const [start, options] of fc.sample(fc.tuple(starts, readerOptions()), {
      seed: SEED,
      numRuns: REQUESTS,
      unbiased: true,
    })) {
      const { end } = await same({ ...start, ...options, setup: [...options.setup, ...(start.setup ?? [])] });
      if (end === 'eof') served++;
    }
    return served;
  }

  test('send the same stream from any event boundary', async () => {
    expect(await compare(anyOf(...boundaries).map((from) => ({ from })))).toBe(REQUESTS);
  });

  test('send the same stream from the start and the end of each file', async () => {
    expect((await same()).events.length).toBeGreaterThan(100);
    for (const { name, size } of await master.binaryLogs()) {
      for (const offset of [4, size]) await same({ from: { file: name, offset } });
    }
  });

  test('send the same stream from any GTID state that the master has been in', async () => {
    expect(await compare(anyOf(...states).map((gtids) => ({ gtids })))).toBe(REQUESTS);
  });

  test.runIf(mariadb)('agree when domains start at different times, in strict mode and with UNTIL', async () => {
    const gtids = [...new Set(states.flatMap((state) => state.split(',')))];
    const domains = [...new Set(gtids.map((gtid) => gtid.split('-')[0]))];
    const state = fc
      .tuple(...domains.map((domain) => anyOf(...gtids.filter((gtid) => gtid.startsWith(`${domain}-`)), '')))
      .map((picked) => picked.filter(Boolean).join(','));
    const starts = fc.tuple(state, anyOf(0, 1), fc.option(state, { freq: 2 })).map(([start, strict, stop]) => ({
      gtids: start,
      setup: [`SET @slave_gtid_strict_mode = ${strict}`, ...(stop ? [`SET @slave_until_gtid = '${stop}'`] : [])],
    }));
    expect(await compare(starts)).toBeGreaterThan(REQUESTS / 2);
  });

  test.runIf(mariadb)('agree on a GTID in a gap, of a stranger, and of an unknown domain', async () => {
    for (const gtids of ['0-99-500', `0-${master.serverId}-500`, '0-12345-5', `${states.at(-1)},77-1-5`]) {
      for (const strict of [0, 1]) await same({ gtids, setup: [`SET @slave_gtid_strict_mode = ${strict}`] });
    }
  });

  test.runIf(mariadb)(
    'agree on starting and stopping at a transaction that the reader asked to go without',
    async () => {
      for (const setting of ['@slave_gtid_strict_mode = 0', '@slave_gtid_strict_mode = 1']) {
        await same({ gtids: atMarked, setup: ['SET skip_replication = 1', `SET ${setting}`] });
      }
      await same({ gtids: states[0], setup: ['SET skip_replication = 1', `SET @slave_until_gtid = '${atMarked}'`] });
    },
  );

  test.runIf(mariadb)('agree on GTID positions as people write them, and on rubbish', async () => {
    for (const comma of [', ', ',\n', ',\r\n']) {
      expect((await same({ gtids: atMarked.replaceAll(',', comma) })).end).toBe('eof');
    }
    for (const gtids of ['rubbish', '0-1', '0-1-2,0-2-3', '4294967296-1-1']) {
      expect((await same({ gtids })).end).toBe('error');
    }
  });

  test('differ on a GTID state far beyond real use, which the relay refuses', async () => {
    const many = Array.from({ length: mariadb ? 20_000 : 70_000 }, (_, index) => 2 * index + 101);
    const gtids = mariadb ? many.map((domain) => `${domain}-1-1`).join(',') : [STRANGER, ...many].join(':');
    const { events, error } = await dump(relay, { gtids: `${states.at(-1)},${gtids}` });
    expect(events).toEqual([]);
    expect(error).toMatchObject({ errno: 1236, message: expect.stringMatching(/the relay accepts \d+/) });
  });

  test.runIf(!mariadb)('agree on GTID sets with holes and strangers', async () => {
    const uuid = await master.value('SELECT @@server_uuid');
    const stranger = anyOf('', `,${STRANGER}:1-9`);
    const numbers = fc.subarray(
      Array.from({ length: 30 }, (_, index) => index + 4).filter((number) => number % 2 === 0),
    );
    const starts = fc
      .tuple(numbers, stranger)
      .map(([held, more]) => ({ gtids: [uuid, '1-2', ...held].join(':') + more }));
    expect(await compare(starts)).toBe(REQUESTS);
  });

  test.runIf(!mariadb)('agree on a GTID set that comes with a file name', async () => {
    const starts = fc.record({
      gtids: anyOf('', ...states),
      from: anyOf(...files).map((file) => ({ file, offset: 4 })),
    });
    expect(await compare(starts)).toBe(REQUESTS);
  });

  test('refuse purged and impossible starts with 1236, the relay before any event', async () => {
    const future = mariadb ? `0-${master.serverId}-999999` : `${await master.value('SELECT @@server_uuid')}:1-999999`;
    const newest = await master.position();
    const requests: DumpRequest[] = [
      { from: { file: 'bin.000001', offset: 4 } },
      { from: { file: 'other.000002', offset: 4 } },
      { from: { file: 'bin.999999', offset: 4 } },
      { from: { file: files[0]!, offset: 3 } },
      { from: { file: files[0]!, offset: 1 << 30 } },
      { from: { file: newest.file, offset: 1 << 30 } },
      { gtids: '' },
      { gtids: future },
      { checksum: null },
    ];
    for (const request of requests) {
      expect((await same(request)).error?.errno, JSON.stringify(request)).toBe(1236);
      if (request.checksum !== null) expect((await dump(relay, request)).events).toEqual([]);
    }
    expect((await dump(relay, requests[0])).error?.message).toContain(files[0]);
  });

  test('differ on a position inside an event, which only the relay refuses before sending anything', async () => {
    for (const { file, offset } of fc.sample(anyOf(...boundaries.filter(({ offset }) => offset > 4)), {
      seed: SEED,
      numRuns: 20,
    })) {
      const { events, error } = await dump(relay, { from: { file, offset: offset - 7 } });
      expect(events).toEqual([]);
      expect(error).toMatchObject({ errno: 1236, message: expect.stringContaining(file) });
    }
  });

  test('send the same heartbeats at the end of the log', async () => {
    for (const flag2 of [true, false]) {
      const [expected, actual] = await Promise.all(
        [master, relay].map(async (source) => {
          const reader = await openDump(source, {
            from: await master.position(),
            follow: true,
            heartbeatSeconds: 0.01,
            flag2,
          });
          const { type, endOffset, flags, bytes } = (await reader.readUntil(isHeartbeat)).at(-1)!;
          reader.close();
          return { type, endOffset, flags, body: bytes.subarray(19, -4) };
        }),
      );
      expect(actual).toEqual(expected);
    }
  });

  test('evict the older of two readers with one server id, and never readers with id 0', async () => {
    const errors: Array<number | undefined> = [];
    for (const source of [master, relay]) {
      const request = { from: await master.position(), follow: true, serverId: 77, heartbeatSeconds: 0.01 };
      const older = await openDump(source, request);
      await older.readUntil(isHeartbeat);
      const newer = await openDump(source, request);
      errors.push((await older.readToEnd()).error?.errno);
      await newer.readUntil(isHeartbeat);
      newer.close();
      const anonymous = await Promise.all([dump(source), dump(source)]);
      expect(anonymous.map(({ end }) => end)).toEqual(['eof', 'eof']);
    }
    expect(errors).toEqual(mariadb ? [4052, 4052] : [1236, 1236]);
    await relay.waitForLog(/"address":"127.0.0.1","serverId":77,"newAddress":"127.0.0.1"/);
  });

  test.runIf(mariadb)('differ on a reader below capability 4, which the relay refuses', async () => {
    const { events, error } = await dump(relay, { setup: ['SET @mariadb_slave_capability = 2'] });
    expect(events).toEqual([]);
    expect(error?.message).toMatch(/capability/);
  });

  test("look the same to the server's binlog tool, over the network and on disk", async () => {
    const tool = await toolOf(kind, 'binlog');
    const decode = (args: string[], cwd?: string) => runOk(tool, ['--no-defaults', ...args], { cwd });
    const remote = ({ port }: { port: number }) => ['-R', '-h127.0.0.1', `-P${port}`, '-urepl', '-psecret'];
    // LOAD DATA is written out to a file of a new name each time.
    const comparable = (text: string) => text.replace(/^#700101 .*$/gm, '').replace(/INFILE '.*?'/g, '');
    const localLoad = `--local-load=${scratchDirectory()}`;
    const [first] = files as [string];

    const expected = comparable(await decode([...remote(master), localLoad, '--to-last-log', first]));
    expect(expected).toContain('RENAME TABLE');
    expect(comparable(await decode([...remote(relay), localLoad, '--to-last-log', first]))).toBe(expected);

    const onDisk = (path: string) => decode([localLoad, '--verify-binlog-checksum', path]).then(comparable);
    expect(await onDisk(relay.pathOf(first))).toBe(await onDisk(join(master.dataDir, first)));

    const copies = scratchDirectory();
    await decode([...remote(relay), '--raw', first], copies);
    expect(readFileSync(join(copies, first)).equals(readFileSync(join(master.dataDir, first)))).toBe(true);
  });

  test('send the same live events', async () => {
    const request = { from: await master.position(), follow: true };
    const readers = await Promise.all([openDump(master, request), openDump(relay, request)]);
    await Promise.all(readers.map((reader) => reader.readUntil(({ type }) => type === EVENT.formatDescription)));
    for (let round = 0; round < 300; round += 10) {
      await insertRows(master, 1, round * 100);
      const [expected, actual] = await Promise.all(readers.map((reader) => reader.readUntil(isCommit)));
      expect(actual).toEqual(expected);
    }
  });

  test.runIf(mariadb || kind === 'mysql-8.4')('cut events around 16 MiB into the same packets', async () => {
    const from = await master.position();
    await insertEventsOf(master, 0xffffff - 2, 0xffffff - 1, 0xffffff);
    await relay.catchUpWith(master);
    for (const compress of [undefined, 'zlib'] as const) {
      const { events } = await same({ from, compress });
      expect(events.map(({ bytes }) => bytes.length).filter((length) => length > 1e6)).toEqual([
        0xfffffd, 0xfffffe, 0xffffff,
      ]);
    }
  });
});
