import { beforeAll, describe, expect, test } from 'vitest';
import { EventType } from '../../src/binlog/event.ts';
import { flavors } from '../../src/binlog/flavors.ts';
import { Filter } from '../../src/downstream/view/filter.ts';
import type { FilterState } from '../../src/downstream/view/filter-state.ts';
import { View } from '../../src/downstream/view/view.ts';
import { Rules } from '../../src/rules/rules.ts';
import {
  bothFlavors,
  dump,
  type Forwarder,
  isCommit,
  isHeartbeat,
  openDump,
  REPL,
  type Relay,
  type Server,
  startForwarder,
  startRelay,
  startServer,
  until,
  urlOf,
} from '../support/index.ts';

// Everything that the rules hide has "secret" in it, names included.
const RULES = {
  include: ['shop.*'],
  exclude: ['shop.secret_audit', 'shop.people.secret_ssn'],
  mask: ['shop.people.email', 'shop.people.notes'],
  rename: { shop: 'shop_in_the_european_union', 'shop.people.nick': 'alias' },
};
const TARGET = RULES.rename.shop;
const EU = { user: 'eu', password: 'eu-password' };
const LOOP = { user: 'loop', password: 'loop-password' };
const SPARE = { user: 'spare', password: 'spare-password' };

const configWith = (spare: object = { include: ['shop.*'] }) => ({
  account: [REPL, { ...EU, rules: 'eu' }, { ...LOOP, rules: 'loop' }, { ...SPARE, rules: 'spare' }],
  rules: { eu: { ...RULES, skip_markers: ['ccw'] }, loop: { skip_markers: ['ccw'] }, spare },
});

describe.each(await bothFlavors())('a view of %s', (kind) => {
  const isMariadb = kind === 'mariadb';
  let master: Server;
  let replica: Server;
  let relay: Relay;
  let link: Forwarder;

  beforeAll(async () => {
    const logsText = isMariadb ? '--binlog-annotate-row-events' : '--binlog-rows-query-log-events';
    const parallel = isMariadb ? ['--slave-parallel-threads=4', '--gtid-strict-mode'] : ['--replica-parallel-workers=4'];
    [master, replica] = await Promise.all([
      startServer(kind, { flags: ['--binlog-row-metadata=FULL', logsText] }),
      startServer(kind, { flags: parallel }),
    ]);
    relay = await startRelay({ source: master, config: configWith() });
    link = await startForwarder(relay);
    await replica.follow(link, { login: EU, options: 'MASTER_HEARTBEAT_PERIOD=0.01' });
    await master.run(
      'CREATE DATABASE shop',
      'CREATE DATABASE secret_hr',
      'USE shop',
      'CREATE TABLE orders (id INT PRIMARY KEY AUTO_INCREMENT, v LONGTEXT)',
      'CREATE TABLE secret_audit (id INT PRIMARY KEY AUTO_INCREMENT, v LONGTEXT)',
      `CREATE TABLE people (secret_ssn VARCHAR(20), id INT PRIMARY KEY, email VARCHAR(50) NOT NULL DEFAULT 'secret',
         notes JSON, nick VARCHAR(20) CHARACTER SET latin1, age TINYINT UNSIGNED, tags JSON, KEY (secret_ssn), KEY (nick))`,
    );
  });

  const bytesOf = ({ events }: { events: Array<{ bytes: Buffer }> }) =>
    Buffer.concat(events.map(({ bytes }) => bytes)).toString('latin1');

  async function readFrom(gtids: string, login = EU) {
    await relay.catchUpWith(master);
    return dump(relay, { login, gtids });
  }

  /** Runs the work, then demands that the replica has the master's GTIDs and visible rows, and that nothing leaked. */
  async function expectFiltered(work: string[] | (() => Promise<unknown>)) {
    const before = await master.gtidState();
    await (Array.isArray(work) ? master.run(...work) : work());
    await replica.catchUpWith(master);
    expect(await replica.gtidState()).toBe(await master.gtidState());
    for (const [ours, theirs] of [
      ['id, MD5(v) AS v FROM shop.orders', `id, MD5(v) AS v FROM ${TARGET}.orders`],
      [
        'id, NULL AS email, NULL AS notes, nick AS alias, age, tags FROM shop.people',
        `id, email, notes, alias, age, tags FROM ${TARGET}.people`,
      ],
    ]) {
      expect(await replica.query(`SELECT ${theirs} ORDER BY id`)).toEqual(await master.query(`SELECT ${ours} ORDER BY id`));
    }
    const sent = await readFrom(before);
    expect(sent.error).toBeUndefined();
    expect(/.{0,40}secret.{0,40}/is.exec(bytesOf(sent))?.[0]).toBeUndefined();
    return sent;
  }

  const MIXED_WORK = [
    "INSERT INTO secret_audit (v) VALUES ('secret')",
    "/*secret*/ INSERT INTO orders (v) VALUES ('a'), (REPEAT('b', 9000)), ('c')",
    'BEGIN',
    "INSERT INTO orders (v) VALUES ('d')",
    'SAVEPOINT s',
    "INSERT INTO secret_audit (v) VALUES (CONCAT('secret', RAND()))",
    'ROLLBACK TO s',
    "SET @v = 'secret'",
    'UPDATE secret_audit SET v = @v',
    'COMMIT',
  ];

  test('hidden tables, columns and statement texts never arrive, and the GTIDs converge', async () => {
    await expectFiltered([
      ...MIXED_WORK,
      `INSERT INTO people VALUES ('secret', 1, 'secret@x', '["secret"]', 'é', 200, '[1]'), (NULL, 2, '', NULL, NULL, NULL, NULL)`,
      "UPDATE people SET email = 'secret2', age = 201 WHERE email = 'secret@x'",
      "INSERT INTO people (id, secret_ssn) VALUES (3, 'secret')",
      'DELETE FROM people WHERE id = 3',
      'USE secret_hr',
      "INSERT INTO shop.orders (v) SELECT id FROM shop.secret_audit WHERE v = 'secret'",
      'USE shop',
    ]);
    expect(bytesOf(await readFrom(''))).not.toMatch(/secret/i);
    expect(bytesOf(await readFrom('', REPL))).toContain('secret@x');
    await expect((await relay.connect(EU)).query('SHOW BINLOG EVENTS')).rejects.toThrow(/rules/);
  });

  test('a statement that changes hidden and visible tables still ends', async () => {
    await expectFiltered([
      "UPDATE orders o, secret_audit a SET o.v = CONCAT(o.v, '1'), a.v = 'secret1'",
      "UPDATE secret_audit a STRAIGHT_JOIN orders o SET a.v = 'secret2', o.v = CONCAT(o.v, '2')",
      "CREATE TRIGGER secret_log AFTER INSERT ON orders FOR EACH ROW INSERT INTO secret_audit (v) VALUES ('secret')",
      "INSERT INTO orders (v) VALUES ('e'), ('f')",
      'DROP TRIGGER secret_log',
    ]);
  });

  test('minimal images and partial JSON updates are rewritten too', async () => {
    const long = `JSON_OBJECT('a', 'secret', 'b', REPEAT('x', 200))`;
    await expectFiltered([
      `UPDATE people SET notes = ${long}, tags = JSON_REMOVE(JSON_SET(${long}, '$.c', 1), '$.a')`,
      `SET binlog_row_image = MINIMAL${isMariadb ? '' : ', binlog_row_value_options = PARTIAL_JSON'}`,
      "UPDATE people SET secret_ssn = 'secret3'",
      "UPDATE people SET notes = JSON_SET(notes, '$.a', 'secret4'), tags = JSON_SET(tags, '$.c', 2)",
      "UPDATE people SET notes = JSON_SET(notes, '$.a', 'secret5')",
      `SET binlog_row_image = FULL${isMariadb ? '' : ", binlog_row_value_options = ''"}`,
    ]);
  });

  test('DDL is translated, and account statements and stored programs become empty transactions', async () => {
    await expectFiltered([
      'CREATE TABLE secret_hr.t (id INT)',
      'CREATE TABLE copied /* secret */ AS SELECT id FROM secret_audit',
      'CREATE TABLE secret_hr.copied AS SELECT * FROM secret_audit',
      'CREATE TABLE gone (id INT, FOREIGN KEY (id) REFERENCES secret_audit (id))',
      'DROP TABLE secret_hr.t, gone',
      'ALTER TABLE people ADD extra INT, MODIFY secret_ssn VARCHAR(30), ADD INDEX (nick, age)',
      ...(isMariadb ? ['SET binlog_alter_two_phase = ON'] : []),
      'ALTER TABLE secret_audit ADD secret_column INT',
      'ALTER TABLE copied ADD x INT',
      ...(isMariadb ? ['SET binlog_alter_two_phase = OFF'] : []),
      "CREATE USER secret_user IDENTIFIED BY 'secret'",
      'GRANT SELECT ON shop.* TO secret_user',
      "UPDATE mysql.db SET Insert_priv = 'Y' WHERE user = 'secret_user'",
      'CREATE VIEW report AS SELECT * FROM secret_audit',
      "CREATE PROCEDURE p() SELECT 'secret'",
      'UPDATE people SET extra = 1',
    ]);
    expect((await replica.column(`SHOW TABLES FROM ${TARGET}`)).sort()).toEqual(['copied', 'orders', 'people']);
    expect(await replica.column(`SELECT id FROM ${TARGET}.copied`)).toEqual(await master.column('SELECT id FROM copied'));
  });

  test.each(['STATEMENT', 'MIXED'])('changes logged in %s format are kept or dropped by table', async (format) => {
    await expectFiltered([`SET binlog_format = ${format}`, ...MIXED_WORK, 'SET binlog_format = ROW']);
  });

  test('XA transactions keep their frame, even when empty', async () => {
    const xa = (table: string, ...ending: string[]) => [
      "XA START 'x'",
      `INSERT INTO ${table} (v) VALUES ('${table}')`,
      "XA END 'x'",
      ...ending,
    ];
    await expectFiltered(
      ['orders', 'secret_audit'].flatMap((table) => [
        ...xa(table, "XA PREPARE 'x'", "XA COMMIT 'x'"),
        ...xa(table, "XA PREPARE 'x'", "XA ROLLBACK 'x'"),
        ...xa(table, "XA COMMIT 'x' ONE PHASE"),
      ]),
    );
    expect(await replica.query('XA RECOVER')).toEqual([]);
  });

  test('compressed and very large events are looked into', async () => {
    const setting = isMariadb ? 'GLOBAL log_bin_compress' : 'binlog_transaction_compression';
    const large = [
      'BEGIN',
      "INSERT INTO secret_audit (v) VALUES (REPEAT('secret', 200000))",
      "INSERT INTO orders (v) VALUES (REPEAT('g', 700000)), (REPEAT('h', 700000))",
      "UPDATE people SET notes = JSON_ARRAY(REPEAT('secret', 60000), RAND()), age = age - 1",
      'COMMIT',
    ];
    const sent = await expectFiltered([
      ...large,
      `SET ${setting} = ON`,
      ...large,
      `ALTER TABLE orders /* ${'secret'.repeat(100)} */ COMMENT 'orders'`,
      `SET ${setting} = OFF`,
      'DELETE FROM orders WHERE LENGTH(v) > 10000',
    ]);
    // Or the search would have been through compressed bytes.
    expect(bytesOf(sent).split('g'.repeat(700000))).toHaveLength(5);
  });

  test('concurrent writers, rotations and cuts inside transactions lose nothing', async () => {
    await expectFiltered(async () => {
      const writers = await Promise.all([1, 2, 3].map(() => master.connect({ database: 'shop' })));
      for (const bytes of [150, 400, 9500, 20000]) {
        const { cuts } = link;
        link.cutAfter(bytes);
        await Promise.all(
          writers.map(async (writer) => {
            await writer.query(`BEGIN; INSERT INTO secret_audit (v) VALUES ('secret');
              INSERT INTO orders (v) VALUES (REPEAT('i', 9000)), ('j'); INSERT INTO secret_audit (v) VALUES ('secret'); COMMIT`);
          }),
        );
        await until(() => link.cuts > cuts);
        await replica.catchUpWith(master);
        if (bytes === 400) await master.query('FLUSH BINARY LOGS');
      }
    });
  });

  test('heartbeats are never behind a replica, although renaming makes events longer', async () => {
    const withoutText = isMariadb ? 'binlog_annotate_row_events' : 'binlog_rows_query_log_events';
    await expectFiltered([`SET ${withoutText} = OFF`, ...Array(20).fill("INSERT INTO orders (v) VALUES ('k')")]);
    const beats = async () =>
      Number(
        isMariadb
          ? (await replica.query("SHOW STATUS LIKE 'Slave_received_heartbeats'"))[0]?.Value
          : await replica.value('SELECT count_received_heartbeats FROM performance_schema.replication_connection_status'),
      );
    const earlier = await beats();
    await until(async () => (await beats()) > earlier + 3);
    await expectFiltered([`SET ${withoutText} = ON`, "INSERT INTO orders (v) VALUES ('l')"]);
  });

  test('a marked transaction is left out, but not a row that holds the marker', async () => {
    const before = await master.gtidState();
    await master.run(
      'BEGIN',
      "/*ccw*/INSERT INTO orders (v) VALUES ('bounced')",
      "/*ccw*/DELETE FROM orders WHERE v = 'bounced'",
      'COMMIT',
      '/*ccw*/CREATE TABLE bounced (id INT)',
      "/*other*/INSERT INTO orders (v) VALUES ('/*ccw*/')",
    );
    const sent = bytesOf(await readFrom(before, LOOP));
    expect(sent).not.toContain('bounced');
    expect(sent).toContain("/*other*/INSERT INTO orders (v) VALUES ('/*ccw*/')");
    await expectFiltered([]);
  });

  test('a transaction comes out the same wherever the log is cut into stretches', async () => {
    const stored = (await dump(master)).events.filter(({ timestamp }) => timestamp > 0).map(({ bytes }) => bytes);
    const filtered = (stretches: Buffer[]) => {
      const view = new View({
        name: 'eu',
        rules: new Rules(RULES),
        flavor: flavors[master.flavor],
        sourceLogsStatements: () => false,
      });
      let state: FilterState | undefined;
      const pieces = stretches.flatMap((bytes) => {
        const filter = new Filter(view, { bytes, file: 'bin', offset: 4, checksumLength: 4 }, state);
        const output = [...filter.pieces()] as Buffer[];
        state = filter.endState;
        bytes.fill(0);
        return output;
      });
      return Buffer.concat(pieces);
    };
    const whole = filtered([Buffer.concat(stored)]);
    expect(whole.includes(TARGET)).toBe(true);
    expect(filtered(stored).equals(whole)).toBe(true);
  });

  test('a client may go by position, even from inside a transaction; a replica or a relay may not', async () => {
    const from = await master.position();
    await master.run(
      "INSERT INTO orders (v) VALUES ('first')",
      "INSERT INTO secret_audit (v) VALUES ('secret')",
      "INSERT INTO orders (v) VALUES ('second')",
    );
    await relay.catchUpWith(master);
    const { events } = await dump(relay, { login: EU, from });
    const resumed = await dump(relay, { login: EU, from: { ...from, offset: events.find(isCommit)!.endOffset } });
    expect([bytesOf(resumed).includes('first'), bytesOf(resumed).includes('second')]).toEqual([false, true]);

    const stored = (await dump(master, { from })).events.filter(({ type }) => type === EventType.TableMap);
    const inside = async (index: number) =>
      bytesOf(await dump(relay, { login: EU, from: { ...from, offset: stored[index]!.endOffset } }));
    expect((await inside(0)).match(/first|second|secret/g)).toEqual(['first', 'second']);
    expect((await inside(1)).match(/first|second|secret/g)).toEqual(['second']);

    await replica.catchUpWith(master);
    await replica.follow(link, { login: EU, by: 'position', from: await master.position() });
    expect(await replica.replicaError()).toMatch(/view.*GTID/);
    await replica.follow(link, { login: EU });

    const below = await startRelay({ source: urlOf(relay.port, EU), waitFor: 'healthy' });
    await below.waitForLog(/is a view/);
  });

  test('after its rules change, an account is cut off and held until the operator confirms', async () => {
    const gtids = await master.gtidState();
    const reader = await openDump(relay, { login: SPARE, gtids, follow: true, heartbeatSeconds: 0.05 });
    await reader.readUntil(isHeartbeat);
    relay.writeConfig(configWith({ include: ['shop.orders'] }));
    relay.child?.kill('SIGHUP');
    expect((await reader.readToEnd()).end).not.toBe('eof');

    await relay.restart();
    const { events, error } = await readFrom(gtids, SPARE);
    expect(events).toEqual([]);
    expect(error?.message).toContain('binrelay confirm-rules spare');
    expect(error?.errno).not.toBe(1236);

    expect((await relay.cli('confirm-rules', 'eu')).code).toBe(1);
    expect((await relay.cli('confirm-rules', 'spare')).code).toBe(0);
    expect((await readFrom(gtids, SPARE)).end).toBe('eof');
  });

  test('what cannot be filtered stops the reader by name, and can be stepped over', async () => {
    const unsafe = [
      ["SET binlog_format = STATEMENT; UPDATE people SET email = 'secret6'; SET binlog_format = ROW", /binlog_format=ROW/],
      ['RENAME TABLE secret_hr.copied TO revealed', /treat differently/],
      ['ALTER TABLE people ADD shown VARCHAR(50) AS (email)', /derives a column/],
      [
        "SET GLOBAL binlog_row_metadata = MINIMAL; UPDATE people SET email = 'secret7'; SET GLOBAL binlog_row_metadata = FULL",
        /binlog_row_metadata=FULL/,
      ],
    ] as const;
    await replica.catchUpWith(master);
    for (const [sql, reason] of unsafe) {
      const before = await master.gtidState();
      await master.query(sql);
      const gtid = (await master.gtidState()).replace(/:\d+-/, ':');
      const sent = await readFrom(before);
      expect(sent.error).toMatchObject({ errno: 1236, message: expect.stringContaining(gtid) });
      expect(sent.error?.message).toMatch(reason);
      expect(bytesOf(sent) + sent.error?.message).not.toMatch(/secret/i);

      expect(await replica.replicaError()).toContain(gtid);
      await replica.stopReplica();
      if (isMariadb) await replica.query('SET GLOBAL gtid_slave_pos = ?', [gtid]);
      else await replica.run(`SET gtid_next = '${gtid}'`, 'BEGIN', 'COMMIT', 'SET gtid_next = AUTOMATIC');
      await replica.startReplica();
    }
    await expectFiltered(["INSERT INTO orders (v) VALUES ('after')"]);
  });

  test('check previews the rules, and warns of a pattern that matches nothing', async () => {
    relay.writeConfig(configWith({ exclude: ['shop.audti'], mask: ['shop.orders.id'] }));
    const { stdout, code } = await relay.cli('check', '--config', relay.configFile, '--source', master.url);
    expect(stdout).toMatch(/rules\.eu +keeps shop\.people as \w+\.people .*masks email, notes; leaves out secret_ssn/);
    expect(stdout).toMatch(/rules\.eu +drops shop\.secret_audit/);
    expect(stdout).toMatch(/FAIL +rules\.eu +stops a reader at .*treat differently/);
    expect(stdout).toMatch(/FAIL +rules\.spare +.*masked or excluded column in its primary key/);
    expect(stdout.match(/.*matches nothing/g)).toEqual([expect.stringMatching(/WARN +rules\.spare +exclude "shop\.audti"/)]);
    expect(code).toBe(1);
  });
});
