import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import type { QueryContext } from '../../../src/downstream/queries/query-context.ts';
import { QuerySession } from '../../../src/downstream/queries/query-session.ts';
import { MAX_USER_VARIABLES } from '../../../src/downstream/queries/user-variables.ts';
import { SqlError } from '../../../src/wire/replies.ts';
import { MadeUpLog, VERSION } from '../../log/seek/made-up-log.ts';
import { sqlSoup } from '../../sql/soup.ts';
import { onCleanup } from '../../support/cleanup.ts';

const VARIABLES = {
  autocommit: 'ON',
  time_zone: 'Europe/Berlin',
  sql_mode: '',
  net_write_timeout: '60',
  binrelay_chain: 'of-the-parent',
  rpl_semi_sync_master_enabled: 'ON',
};
/** As plugins that no test server has would set them. */
const PRIVATE_VARIABLES = {
  hashicorp_key_management_token: '12345',
  s3_secret_key: 'abc',
  authentication_ldap_simple_bind_root_pwd: 'abc',
  wsrep_cluster_address: 'gcomm:db2',
  init_connect: 'CALL audit.login()',
  server_audit_file_path: 'audit.log',
  some_plugin_setting: 'C:\\data',
};

let context: QueryContext;

beforeAll(async () => {
  const made = await MadeUpLog.create();
  onCleanup(() => made.log.close());
  made.commit(1);
  await made.rotate();
  await made.failOver(1);
  made.commit(2);
  const variables = { ...VARIABLES, ...PRIVATE_VARIABLES };
  await made.log.rememberSource({ flavor: 'mariadb', version: VERSION, variables, tls: false });
  context = {
    log: made.log,
    address: () => ({ host: '127.0.0.1', port: 3307 }),
    connections: () => [],
    kill: () => expect.unreachable(),
    sourceLink: () => ({
      state: 'connecting',
      host: 'db',
      port: 1,
      user: 'r',
      tls: false,
      lagSeconds: 9,
      chain: ['up'],
    }),
    purge: async () => ({ purged: [], freedBytes: 0, spared: { file: 'bin.000001', reason: 'a reader needs it' } }),
  };
});

function open(client = {}) {
  const session = new QuerySession(context, { id: 1, user: 'u', host: 'h', role: 'admin', ...client });
  const rows = async (sql: string) => {
    const reply = await session.execute(sql);
    const found = [];
    if (reply.kind === 'rows') for await (const row of reply.rows) found.push(row);
    return found;
  };
  return { session, rows };
}

test("blanks the source's secrets and what tells of its machine", async () => {
  const shown = Object.fromEntries(await open().rows('SHOW GLOBAL VARIABLES'));
  expect(shown).toMatchObject(Object.fromEntries(Object.keys(PRIVATE_VARIABLES).map((name) => [name, ''])));
  expect(shown).toMatchObject({ time_zone: 'Europe/Berlin', binrelay_chain: `${context.log.identity.uuid},up` });
  expect(shown).not.toHaveProperty('rpl_semi_sync_master_enabled');
});

test('a client can choose the timeline that it is told about', async () => {
  const describe = async ({ rows }: ReturnType<typeof open>) => [
    (await rows('SHOW BINARY LOGS')).length,
    (await rows('SHOW MASTER STATUS'))[0]?.[0],
    (await rows('SELECT @@gtid_binlog_pos'))[0]?.[0],
  ];
  const client = open();
  expect((await client.rows('SHOW BINRELAY TIMELINES')).map((row) => row[0])).toEqual([1, 2]);
  expect(await describe(client)).toEqual([1, 'bin.000001', '0-2-2']);
  await client.rows('SET binrelay_timeline = 1');
  for (const chooser of [client, open({ timeline: 1 })])
    expect(await describe(chooser)).toEqual([2, 'bin.000002', '0-1-1']);
  await expect(client.rows('SET binrelay_timeline = 3')).rejects.toMatchObject({ errno: 1231 });
});

test('a purge that spares files leaves a warning', async () => {
  const { session, rows } = open();
  expect(await session.execute("PURGE BINARY LOGS TO 'bin.000002'")).toMatchObject({ warnings: 1 });
  expect(await rows('SHOW WARNINGS')).toEqual([['Warning', 1867, expect.stringContaining('a reader needs it')]]);
});

describe('past a limit, a statement is refused and changes nothing', () => {
  const megabyte = `'${'x'.repeat(1_000_000)}'`;
  const many = Array.from({ length: MAX_USER_VARIABLES }, (_, index) => `@v${index} = 1`).join(', ');

  test.each([
    ['the number of user variables', [`SET ${many}`], 'SET @one_more = 1'],
    ['their size', [`SET @a = ${megabyte}`, 'SET @b = @a'], 'SET @c = @a'],
    ['a result that multiplies', [`SET @a = ${megabyte}`], "SELECT REPLACE(@a, 'x', @a)"],
    ['a result that adds up', [`SET @a = ${megabyte}`], `SELECT ${Array(1000).fill('@a').join(', ')}`],
    ['a costly pattern', [`SET @a = ${megabyte}`], "SELECT @a LIKE CONCAT('%', @a)"],
    ['a filter on every row', [`SET @a = ${megabyte}`], 'SHOW VARIABLES WHERE Value = @a'],
    ['nesting', [], `SELECT ${'('.repeat(100_000)}`],
  ])('%s', async (_, within, beyond) => {
    const { session, rows } = open();
    for (const sql of within) await rows(sql);
    await expect(rows(beyond.replace(/^SET /, 'SET autocommit = 0, '))).rejects.toMatchObject({ errno: 1226 });
    expect(session.autocommit).toBe(true);
  });
});

test('any text gets an answer or an error meant for the client', async () => {
  const { session, rows } = open();
  const functions = ['FROM_UNIXTIME', 'UNIX_TIMESTAMP', 'TIMEDIFF', 'BINLOG_GTID_POS', 'REPLACE', 'DATE_ADD', 'IF'];
  const operators = ['+', '-', '*', '/', 'DIV', '%', '=', 'LIKE', 'AND'];
  const values = ['NULL', '0', '-1', '1.5', '1e999', '18446744073709551615', "'1e999'", "''", "'bin.000001'", 'NOW()'];
  const { expression } = fc.letrec<{ expression: string }>((tie) => {
    const inner = tie('expression');
    return {
      expression: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(...values),
        fc.tuple(inner, fc.constantFrom(...operators), inner).map((parts) => `(${parts.join(' ')})`),
        fc
          .tuple(fc.constantFrom(...functions), fc.array(inner, { maxLength: 3 }))
          .map(([f, xs]) => `${f}(${xs.join()})`),
        inner.map((amount) => `NOW() - INTERVAL ${amount} MONTH`),
      ),
    };
  });
  const verb = fc.constantFrom('SELECT', 'SELECT', 'KILL', 'SET time_zone =', 'PURGE BINARY LOGS BEFORE');
  const statement = fc.tuple(verb, expression).map((parts) => parts.join(' '));
  let answered = 0;
  await fc.assert(
    fc.asyncProperty(fc.oneof(sqlSoup, statement), async (sql) => {
      session.route(sql);
      await rows(sql).then(
        () => answered++,
        (error) => expect(error).toBeInstanceOf(SqlError),
      );
    }),
    { seed: 20270102, numRuns: 6000 },
  );
  expect(answered).toBeGreaterThan(600);
});

test.each(
  Object.entries({
    relay: [
      'KILL 5',
      'KILL USER bob',
      'stop slave',
      "PURGE BINARY LOGS TO 'x'",
      'SET @master_binlog_checksum= @@global.binlog_checksum',
      "SET @slave_connect_state='0-1-1', @slave_gtid_strict_mode=1",
      'SELECT @master_binlog_checksum',
      'SELECT @@global.rpl_semi_sync_source_enabled',
      "SHOW VARIABLES LIKE 'rpl_semi_sync_master_enabled'",
      "SHOW VARIABLES LIKE 'SERVER\\_ID'",
      'SELECT CONNECTION_ID()',
      'SHOW PROCESSLIST',
    ],
    session: ["/*!40103 SET TIME_ZONE='+00:00' */", 'SET NAMES utf8mb4', 'SET @mine = 1'],
    database: ['USE d'],
    either: [
      'SHOW MASTER STATUS',
      'SELECT @@gtid_binlog_pos, VERSION()',
      'SELECT UNIX_TIMESTAMP()',
      'SHOW VARIABLES',
      'COMMIT',
    ],
    source: [
      'SELECT 1 FROM d.t',
      'SELECT SLEEP(1)',
      'SELECT TIMEDIFF(NOW(), UTC_TIMESTAMP())',
      'SET @started = NOW()',
      'SELECT @@unheard_of',
      'SELECT CAST(1 AS CHAR)',
      'SET GLOBAL autocommit = 0',
      'BEGIN',
      'FLUSH TABLES WITH READ LOCK',
      "SHOW STATUS LIKE 'binlog_snapshot_%'",
      'SHOW GRANTS',
    ],
  }).flatMap(([route, statements]) => statements.map((sql) => [sql, route])),
)('for a pass-through account, %s is routed as %s', (sql, route) => {
  expect(open().session.route(sql)).toBe(route);
});
