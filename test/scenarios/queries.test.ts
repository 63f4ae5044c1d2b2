import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Connection, FieldPacket } from 'mysql2/promise';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  ADMIN,
  bothFlavors,
  createTable,
  freePort,
  HOST,
  insertRows,
  isCommit,
  needProgram,
  openDump,
  REPL,
  type Relay,
  runOk,
  type Server,
  startProgram,
  startRelay,
  startServer,
  toolOf,
  unpackDebian,
  until,
} from '../support/index.ts';
import { COMMON_STATEMENTS, FLAVOR_STATEMENTS, V } from './compared-statements.ts';
import { TOOL_STATEMENTS } from './tool-statements.ts';

const exporter = await needProgram({ command: 'prometheus-mysqld-exporter', debian: ['prometheus-mysqld-exporter'] });
const javac = await needProgram({ command: 'javac', debian: ['default-jdk-headless'] });

const OTHER = { user: 'other', password: 'other-secret' };
const VIEWER = { user: 'viewer', password: 'viewer-secret' };
const TYPE_CLASSES: Record<number, string> = {
  3: 'integer',
  8: 'integer',
  5: 'float',
  12: 'datetime',
  250: 'text',
  251: 'text',
  252: 'text',
  253: 'text',
};

/** What a client can tell apart: column names, kinds of type and values, or an error's number and state. */
async function ask(connection: Connection, sql: string) {
  try {
    const [rows, fields] = (await connection.query({ sql, rowsAsArray: true })) as [unknown[][], FieldPacket[]?];
    if (!fields) return { ok: true };
    return { columns: fields.map(({ name, columnType }) => `${name} ${TYPE_CLASSES[columnType ?? 0]}`), rows };
  } catch (error) {
    const { errno, sqlState } = error as { errno: number; sqlState: string };
    return { errno, sqlState };
  }
}

describe.each(await bothFlavors())('a relay of %s', (kind) => {
  let master: Server;
  let relay: Relay;
  const showReplicas = kind === 'mariadb' ? 'SHOW SLAVE HOSTS' : 'SHOW REPLICAS';

  beforeAll(async () => {
    master = await startServer(kind, { flags: ['--report-password=planted-secret'] });
    await createTable(master);
    await insertRows(master, 3);
    await master.run(
      kind === 'mariadb' ? 'SET gtid_domain_id = 7' : `SET gtid_next = '${V}:5'`,
      'UPDATE d.t SET v = 1',
      kind === 'mariadb' ? 'SET gtid_domain_id = 0' : "SET gtid_next = 'AUTOMATIC:ops'",
      'USE d',
      'SET binlog_format = STATEMENT',
      'INSERT INTO t (v) VALUES (RAND())',
      'SET binlog_format = ROW',
      'FLUSH BINARY LOGS',
      'DELETE FROM d.t',
    );
    await master.settle();
    const account = [REPL, OTHER, { ...ADMIN, role: 'admin' }, { ...VIEWER, rules: 'some' }];
    relay = await startRelay({ source: master, config: { account, rules: { some: { include: ['d.*'] } } } });
    await relay.catchUpWith(master);
  });

  async function expectSameAnswers(statements: string[]) {
    const [real, relayed] = [await master.connect(REPL), await relay.connect()];
    for (const sql of statements) expect.soft(await ask(relayed, sql), sql).toEqual(await ask(real, sql));
  }

  test('answers as its master does', () =>
    expectSameAnswers([...COMMON_STATEMENTS, ...FLAVOR_STATEMENTS[master.flavor]]));

  test.each(Object.entries(TOOL_STATEMENTS))(
    'takes the opening statements of %s as its master does',
    async (_, statements) => {
      const [real, relayed] = [await master.connect(REPL), await relay.connect()];
      for (const sql of statements) {
        // The values are left out, since many of them identify the server.
        const shape = async (connection: Connection) => {
          const { rows, columns, ...outcome } = await ask(connection, sql);
          return {
            ...outcome,
            names: columns?.map((column) => column.replace(/ \w+$/, '')),
            hasRows: Boolean(rows?.length),
          };
        };
        expect.soft(await shape(relayed), sql).toEqual(await shape(real));
      }
    },
  );

  test('lists the events that its master lists', async () => {
    const events = await master.query("SHOW BINLOG EVENTS IN 'bin.000001'");
    await expectSameAnswers([
      "SHOW BINLOG EVENTS IN 'bin.000002'",
      'show binlog events limit 1',
      `SHOW BINLOG EVENTS FROM ${events[9]?.Pos} LIMIT 2, 4`,
      "SHOW BINLOG EVENTS IN 'no.000001'",
    ]);
    const withoutXid = events.map((event) => ({ ...event, Info: event.Info.replace(/(?<!COMMIT) \/\* xid=.*/, '') }));
    expect(await relay.query('SHOW BINLOG EVENTS')).toEqual(withoutXid);
  });

  test.runIf(kind === 'mariadb')("gives its master's GTID position at every event", async () => {
    // The master lists domains in the order of a hash table.
    const domains = async (server: Server | Relay, sql: string) => (await server.value(sql)).split(',').sort();
    for (const { name } of await master.binaryLogs()) {
      for (const { Pos } of await master.query(`SHOW BINLOG EVENTS IN '${name}'`)) {
        const sql = `SELECT binlog_gtid_pos('${name}', ${Pos})`;
        expect(await domains(relay, sql), sql).toEqual(await domains(master, sql));
      }
    }
  });

  test('gives every shared variable the value and type that its master gives', async () => {
    const globals = async (server: Server | Relay) =>
      new Map((await server.query('SHOW GLOBAL VARIABLES')).map((row) => [row.Variable_name, row.Value]));
    const [real, relayed] = [await globals(master), await globals(relay)];
    const shared = [...real].filter(([name, value]) => value !== '' && relayed.get(name) === value);
    expect(shared.length).toBeGreaterThan(real.size * 0.75);
    const selectAll = `SELECT ${shared.map(([name]) => `@@global.${name}`).join(', ')}`;
    expect(await relay.query(selectAll)).toEqual(await master.query(selectAll));
  });

  test("hides the master's secrets, paths and semi-sync variables", async () => {
    const answer = JSON.stringify(await relay.query('SHOW VARIABLES'));
    expect(JSON.stringify(await master.query('SHOW VARIABLES'))).toContain('planted-secret');
    for (const hidden of ['planted-secret', master.dataDir, 'rpl_semi_sync']) expect(answer).not.toContain(hidden);
    expect(await relay.query('SELECT @@report_password AS a, @@datadir AS b')).toEqual([{ a: '', b: '' }]);
    await expect(relay.query('SELECT @@rpl_semi_sync_master_enabled')).rejects.toMatchObject({ errno: 1193 });
  });

  test('gives its own identity, however it is asked', async () => {
    const id = await relay.value('SELECT @@GLOBAL.SERVER_ID;');
    expect(id).not.toBe(master.serverId);
    for (const sql of ["SHOW VARIABLES LIKE 'SERVER_ID'", "show /* x */ global variables like 'server\\_id'"]) {
      expect(await relay.query(sql)).toEqual([{ Variable_name: 'server_id', Value: String(id) }]);
    }
    expect(await relay.value('SELECT @@global.port')).toBe(relay.port);
  });

  test('refuses what needs a real server, and the connection lives on', async () => {
    const connection = await relay.connect();
    for (const sql of ['SELECT * FROM d.t', 'SHOW TABLES', 'INSERT INTO d.t VALUES ()', 'STOP SLAVE']) {
      await expect(connection.query(sql)).rejects.toMatchObject({
        errno: 1235,
        message: expect.stringMatching(/support/),
      });
    }
    expect((await ask(connection, 'SHOW WARNINGS')).rows).toEqual([['Error', 1235, expect.any(String)]]);
    const viewer = await relay.connect(VIEWER);
    expect(await ask(viewer, 'SHOW BINLOG EVENTS')).toMatchObject({ errno: 1227 });
  });

  test('can be found by topology tools, with its replica under it', async () => {
    const replica = await startServer(kind, { flags: ['--report-host=replica.example'] });
    await replica.follow(relay);
    await replica.catchUpWith(master);
    const [real, relayed] = [await replica.connect(), await relay.connect()];
    const statusForms =
      kind === 'mariadb' ? ['SHOW SLAVE STATUS', 'SHOW ALL SLAVES STATUS', "SHOW SLAVE '' STATUS"] : [];
    const otherChannel = "SHOW REPLICA STATUS FOR CHANNEL 'other'";
    expect(await ask(relayed, otherChannel)).toEqual(await ask(real, otherChannel));
    for (const sql of [
      'SHOW REPLICA STATUS',
      "SHOW REPLICA STATUS FOR CHANNEL ''",
      ...statusForms,
      showReplicas,
      'SHOW FULL PROCESSLIST',
    ]) {
      expect((await ask(relayed, sql)).columns, sql).toEqual((await ask(real, sql)).columns);
    }

    const relayId = await relay.value('SELECT @@server_id');
    const uuid = kind === 'mariadb' ? [] : [await replica.value('SELECT @@server_uuid')];
    expect((await ask(relayed, showReplicas)).rows).toEqual([
      [replica.serverId, 'replica.example', replica.port, relayId, ...uuid],
    ]);
    expect((await master.query(showReplicas)).map(Object.values).map((row) => row.slice(0, 3))).toEqual([
      [relayId, HOST, relay.port],
    ]);
    const { file, offset } = await master.position();
    expect(await relay.query('SHOW SLAVE STATUS')).toMatchObject([
      {
        Master_Host: HOST,
        Master_Port: master.port,
        Master_Server_Id: master.serverId,
        Slave_IO_Running: 'Yes',
        Master_Log_File: file,
        Read_Master_Log_Pos: offset,
        Seconds_Behind_Master: 0,
        Last_IO_Errno: 0,
      },
    ]);
  });

  test("lets an account see and kill its own connections, and an admin anyone's", async () => {
    const [other, admin] = [await relay.connect(OTHER), await relay.connect(ADMIN)];
    for (const killer of [await relay.connect(), admin]) {
      const reader = await openDump(relay, { follow: true });
      await reader.readUntil(isCommit);
      const dumps = async (connection: Connection) =>
        (await ask(connection, 'SHOW PROCESSLIST')).rows?.filter((row) => row[4] === 'Binlog Dump') ?? [];
      const id = Number((await dumps(killer)).at(-1)?.[0]);
      expect(await dumps(other)).toEqual([]);
      expect(await ask(other, `KILL ${id}`)).toMatchObject({ errno: 1095 });
      expect(await ask(killer, `KILL ${id}`)).toEqual({ ok: true });
      expect((await reader.readToEnd()).end).toBe('closed');
    }
    expect(await relay.value('SHOW GRANTS FOR CURRENT_USER()')).toMatch(/^GRANT REPLICATION SLAVE, .* TO `repl`@`%`$/);
  });

  test("serves the command-line client's status command", async () => {
    const login = [`-h${HOST}`, `-P${relay.port}`, `-u${REPL.user}`, `-p${REPL.password}`];
    const output = await runOk(await toolOf(kind, 'client'), ['--no-defaults', ...login, '-e', 'status']);
    expect(output).toMatch(/Current user:\s+repl@127.0.0.1[^]*Server version:.*binrelay[^]*Uptime:/);
  });

  test.runIf(exporter)('is scraped by mysqld_exporter', async () => {
    const address = `${HOST}:${await freePort()}`;
    const needsTables = ['innodb_cmp', 'innodb_cmpmem'].map((name) => `--no-collect.info_schema.${name}`);
    const flags = [`--web.listen-address=${address}`, '--collect.binlog_size', '--collect.slave_hosts', ...needsTables];
    startProgram(exporter!, flags, { env: { DATA_SOURCE_NAME: `repl:secret@(${HOST}:${relay.port})/` } });
    const metrics = await until(async () => (await fetch(`http://${address}/metrics`)).text());
    expect(metrics).toMatch(/^mysql_up 1$/m);
    expect(metrics).toMatch(/^mysql_exporter_last_scrape_error 0$/m);
    expect(metrics).toMatch(/^mysql_slave_status_slave_io_running\{.*\} 1$/m);
    expect(metrics).toMatch(/^mysql_binlog_files 2$/m);
    expect(metrics).toMatch(/^mysql_global_status_threads_connected [1-9]/m);
  });

  test.runIf(javac)("gives MariaDB's JDBC driver the master's answers", async () => {
    const jar = 'usr/share/java/mariadb-java-client.jar';
    const classPath = existsSync(`/${jar}`) ? `/${jar}` : join(await unpackDebian('libmariadb-java'), jar);
    const probe = ({ port }: { port: number }) =>
      runOk(join(javac!, '../java'), [
        '-XX:TieredStopAtLevel=1',
        '-cp',
        classPath,
        join(import.meta.dirname, 'JdbcProbe.java'),
        `jdbc:mariadb://${HOST}:${port}/?user=repl&password=secret&allowPublicKeyRetrieval=true`,
        COMMON_STATEMENTS[0]!,
        'SELECT @@no_such',
        'SHOW BINARY LOGS',
      ]);
    const [relayed, real] = await Promise.all([probe(relay), probe(master)]);
    expect(relayed).toContain('valid=true autocommit=false isolation=2\na=1\n');
    expect(relayed).toBe(real);
  });

  test('purges for an admin', async () => {
    await master.query('FLUSH BINARY LOGS');
    const own = await startRelay({ source: master, config: { account: [{ ...ADMIN, role: 'admin' }] }, login: ADMIN });
    await own.catchUpWith(master);
    const files = async () => (await own.binaryLogs()).map(({ name }) => name);
    await expect(own.query("PURGE BINARY LOGS TO 'no.000001'")).rejects.toMatchObject({ errno: 1373 });
    await expect(own.query("PURGE BINARY LOGS BEFORE '01/02/2027'")).rejects.toMatchObject({ errno: 1210 });
    await own.query('PURGE BINARY LOGS BEFORE NOW() - INTERVAL 3 DAY');
    expect(await files()).toEqual(['bin.000001', 'bin.000002', 'bin.000003']);
    await own.query("PURGE BINARY LOGS TO 'bin.000002'");
    expect(await files()).toEqual(['bin.000002', 'bin.000003']);
    await own.query('PURGE MASTER LOGS BEFORE DATE_ADD(NOW(), INTERVAL 1 MINUTE)');
    expect(await files()).toEqual(['bin.000003']);
    if (kind === 'mariadb') return;
    expect(await own.value('SELECT @@gtid_purged')).toBe(await master.value('SELECT @@gtid_executed'));
  });
});
