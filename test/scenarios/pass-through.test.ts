import { once } from 'node:events';
import ZongJi from '@vlasky/zongji';
import type { Connection, ConnectionOptions } from 'mysql2/promise';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  ADMIN,
  bothFlavors,
  converge,
  createTable,
  type Forwarder,
  HOST,
  insertRows,
  isCommit,
  type Login,
  onCleanup,
  openDump,
  RawConnection,
  REPL,
  type Relay,
  type Row,
  runOk,
  type Server,
  startForwarder,
  startLoad,
  startRelay,
  startServer,
  toolOf,
  until,
} from '../support/index.ts';

const CDC: Login = { user: 'cdc', password: 'cdc-secret' };
const STRANGER: Login = { user: 'stranger', password: 'unknown-to-the-source' };

async function rows(connection: Connection, sql: string): Promise<Row[]> {
  return (await connection.query(sql))[0] as Row[];
}

describe.each(await bothFlavors())('%s', (kind) => {
  let master: Server;
  let link: Forwarder;
  let relay: Relay;
  const client = (options?: ConnectionOptions) => relay.connect({ ...CDC, ...options });
  const sourceSessions = () => master.column("SELECT id FROM information_schema.processlist WHERE user = 'cdc'");
  const noSourceSessions = () => until(async () => (await sourceSessions()).length === 0);
  const showPosition = kind === 'mariadb' ? 'SHOW MASTER STATUS' : 'SHOW BINARY LOG STATUS';

  beforeAll(async () => {
    master = await startServer(kind);
    await createTable(master);
    await master.run(
      'SET sql_log_bin = 0',
      `CREATE USER cdc IDENTIFIED BY '${CDC.password}'`,
      'GRANT REPLICATION CLIENT ON *.* TO cdc',
      'GRANT SELECT, EXECUTE ON d.* TO cdc',
      `CREATE USER ${STRANGER.user} IDENTIFIED BY 'another'`,
      'SET sql_log_bin = 1',
      'CREATE TABLE d.people (id INT PRIMARY KEY, name VARCHAR(20), doc JSON)',
      `INSERT INTO d.people VALUES (1, 'Zoë', '{"a": 1}')`,
      'CREATE PROCEDURE d.twice() BEGIN SELECT 1 AS a; SELECT 2 AS b; END',
    );
    link = await startForwarder(master);
    const account = [REPL, ...[CDC, ADMIN, STRANGER].map((login) => ({ ...login, passthrough: true }))];
    relay = await startRelay({ source: link, config: { account } });
  });

  test("the source is opened on first need, as the client's user, with its session so far", async () => {
    const connection = await client({ database: 'd' });
    await connection.query("SET time_zone = '+05:00', @mine = 7");
    await connection.query('SET NAMES latin1');
    await connection.query('SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED');
    await connection.query('SELECT @@version');
    expect(await sourceSessions()).toEqual([]);

    const isolation = kind === 'mariadb' ? '@@tx_isolation' : '@@transaction_isolation';
    const sql = `SELECT CURRENT_USER() u, @@time_zone z, @mine m, @@character_set_client c, ${isolation} i FROM people`;
    expect(await rows(connection, sql)).toEqual([{ u: 'cdc@%', z: '+05:00', m: 7, c: 'latin1', i: 'READ-COMMITTED' }]);
    await expect(connection.query('DELETE FROM people')).rejects.toMatchObject({ errno: 1142 });
    expect(await sourceSessions()).toHaveLength(1);

    await connection.reset();
    expect(await rows(connection, 'SELECT @mine m FROM people')).toEqual([{ m: null }]);
    await connection.end();
    await noSourceSessions();
  });

  test('an account gains nothing that the source would not give it, and others never reach the source', async () => {
    await expect((await client(STRANGER)).query('SELECT * FROM d.t')).rejects.toMatchObject({ errno: 1045 });
    await expect(relay.query('SELECT * FROM d.t')).rejects.toThrow(/passthrough/);
  });

  test('USE is checked by the source at once, and the connection lives on', async () => {
    const connection = await client();
    await expect(connection.query('USE mysql')).rejects.toMatchObject({ errno: 1044 });
    await connection.query('USE d');
    await connection.reset();
    expect(await rows(connection, 'SELECT id FROM people WHERE id = 1')).toEqual([{ id: 1 }]);
  });

  test.each([{}, { compress: true, ssl: { rejectUnauthorized: false } }])(
    'prepared statements, several results and rows of 16 MiB come through with %j',
    async (options) => {
      const connection = await client(options);
      expect((await connection.execute('SELECT name FROM d.people WHERE id = ?', [1]))[0]).toEqual([{ name: 'Zoë' }]);
      connection.unprepare('SELECT name FROM d.people WHERE id = ?');
      expect((await rows(connection, 'CALL d.twice()')).slice(0, 2)).toEqual([[{ a: 1 }], [{ b: 2 }]]);
      const [big] = await rows(connection, `SELECT REPEAT('${'x'.repeat(1_700_000)}', 10) AS v FROM d.people`);
      expect(big?.v.length).toBe(17_000_000);
      await connection.ping();
    },
  );

  test('a client that stops reading stops the source, and leaving ends its query', async () => {
    await noSourceSessions();
    const raw = await RawConnection.open(relay, { login: CDC });
    const before = link.bytesDown;
    const endless = 'information_schema.collations a, information_schema.collations b';
    raw.send(Buffer.from(`\x03SELECT REPEAT('x', 1000000) FROM ${endless}`));
    await raw.read();
    let last = -1;
    await until(async () => {
      await insertRows(master, 1, 1);
      await relay.catchUpWith(master);
      const flowed = link.bytesDown - last;
      last = link.bytesDown;
      return flowed < 10_000;
    });
    expect(link.bytesDown - before).toBeLessThan(64 << 20);
    expect(await sourceSessions()).toHaveLength(1);
    raw.close();
    await noSourceSessions();
    expect(relay.logs).not.toContain('a connection failed');
  });

  test('KILL and replication control never reach the source, even from its administrator', async () => {
    const connection = await client(ADMIN);
    // An id that names none of the relay's own connections.
    const victim = await until(async () => {
      const candidate = await master.connect();
      return candidate.threadId > connection.threadId && candidate;
    });
    await connection.query('SELECT * FROM d.people');
    const kill = `KILL ${victim.threadId}`;
    const attempts = [
      kill,
      `/*!50000 ${kill} */`,
      `SELECT 1; ${kill}`,
      `${' '.repeat(2_000_000)}${kill}`,
      `PREPARE s FROM '${kill}'`,
      `EXECUTE IMMEDIATE '${kill}'`,
    ];
    for (const sql of [...attempts, 'RESET MASTER', 'RESET BINARY LOGS AND GTIDS', 'STOP REPLICA']) {
      await expect(connection.query(sql), sql.trim()).rejects.toMatchObject({ errno: expect.any(Number) });
    }
    await expect(connection.execute(kill)).rejects.toMatchObject({ errno: 1295 });
    await victim.ping();
  });

  test('KILL QUERY ends a client whose query runs on the source, and spares an idle one', async () => {
    await noSourceSessions();
    const [killer, victim, holder] = [await client(), await client(), await master.connect()];
    await killer.query(`KILL QUERY ${victim.threadId}`);
    await holder.query("DO GET_LOCK('held', 0)");
    const outcome = victim.query("DO GET_LOCK('held', 1000)").catch((error: unknown) => error);
    await until(async () => (await sourceSessions()).length === 1);
    await killer.query(`KILL QUERY ${victim.threadId}`);
    expect(await outcome).toMatchObject({ fatal: true });
  });

  test('losing the source connection closes the client', async () => {
    await noSourceSessions();
    const connection = await client();
    await connection.query('START TRANSACTION');
    const closed = once(connection, 'error');
    await master.query('KILL ?', await sourceSessions());
    expect(await closed).toMatchObject([{ fatal: true }]);
  });

  test("a position read in a snapshot is the source's, and the relay serves it once it has caught up", async () => {
    // The relay's own link is one that can be frozen; the client's, opened later, goes straight to the master.
    const upstream = await startForwarder(master);
    link.target = upstream;
    link.cut();
    await insertRows(master);
    await relay.catchUpWith(master);
    link.target = master;
    upstream.freeze();
    await insertRows(master);

    const snapshot = await client();
    await snapshot.query('START TRANSACTION WITH CONSISTENT SNAPSHOT');
    const [{ File: file, Position: offset } = {}] = await rows(snapshot, showPosition);
    expect({ file, offset }).toEqual(await master.position());
    expect((await relay.position()).offset).toBeLessThan(offset);

    const reader = await openDump(relay, { login: CDC, follow: true, from: { file, offset } });
    await insertRows(master);
    upstream.thaw();
    expect((await reader.readUntil(isCommit)).length).toBeGreaterThan(2);
  });

  test('zongji receives decoded rows', async () => {
    await relay.catchUpWith(master);
    const zongji = new ZongJi({ host: HOST, port: relay.port, ...CDC });
    onCleanup(() => zongji.stop());
    const written: Row[] = [];
    zongji.on('binlog', (event) => written.push(...((event as Row).rows ?? [])));
    zongji.start({ serverId: 4242, startAtEnd: true, includeEvents: ['tablemap', 'writerows'] });
    await once(zongji, 'ready');
    await master.query("INSERT INTO d.people (id, name) VALUES (2, 'Åsa')");
    await until(() => written.length > 0);
    expect(written).toEqual([{ id: 2, name: 'Åsa', doc: null }]);
  });

  test('the dump tool seeds a replica through the relay under load, and the replica then follows it', async () => {
    const [replica, load] = await Promise.all([startServer(kind), startLoad(master)]);
    await load.commits(20);
    const login = (port: number) => [
      '--no-defaults',
      `-h${HOST}`,
      `-P${port}`,
      `-u${ADMIN.user}`,
      `-p${ADMIN.password}`,
    ];
    const position = kind === 'mariadb' ? '--master-data=2' : '--source-data=2';
    const seed = await runOk(await toolOf(kind, 'dump'), [
      ...login(relay.port),
      '--single-transaction',
      position,
      '--databases',
      'd',
    ]);
    await runOk(await toolOf(kind, 'client'), login(replica.port), { input: seed });

    const [, file = '', offset] = /_LOG_FILE='(.+?)', \w+_LOG_POS=(\d+)/.exec(seed) ?? [];
    await replica.follow(relay, { by: 'position', from: { file, offset: Number(offset) } });
    await load.commits(20);
    await load.stop();
    await converge(master, replica);
  });

  test('with the source down, queries that need it fail clearly and dumps go on', async () => {
    await relay.catchUpWith(master);
    link.refusing = true;
    link.cut();
    const connection = await client();
    await expect(connection.query('SELECT * FROM d.t')).rejects.toMatchObject({
      errno: 1429,
      message: expect.stringMatching(/needs the relay's source\. Cannot reach/),
    });
    expect(await rows(connection, showPosition)).toHaveLength(1);
    const { events, end } = await (await openDump(relay, { login: CDC })).readToEnd();
    expect([end, events.some(isCommit)]).toEqual(['eof', true]);

    link.refusing = false;
    expect(await rows(connection, 'SELECT name FROM d.people WHERE id = 1')).toEqual([{ name: 'Zoë' }]);
  });
});
