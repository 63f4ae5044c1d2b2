import { format } from 'mysql2';
import { beforeAll, describe, expect, test } from 'vitest';
import { flavors } from '../../src/binlog/flavors.ts';
import { dropSignature } from '../../src/binlog/rows/statement-text.ts';
import { Filter } from '../../src/downstream/view/filter.ts';
import type { FilterState } from '../../src/downstream/view/filter-state.ts';
import { View } from '../../src/downstream/view/view.ts';
import { Rules } from '../../src/rules/rules.ts';
import { bothFlavors, dump, REPL } from '../support/index.ts';
import { EU, LOOP, RULES, startViewSite, TARGET, textOf, type ViewSite } from './view-site.ts';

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

describe.each(await bothFlavors())('what a view of %s sends', (kind) => {
  const isMariadb = kind === 'mariadb';
  const compression = isMariadb ? 'GLOBAL log_bin_compress' : 'binlog_transaction_compression';
  let site: ViewSite;

  beforeAll(async () => {
    site = await startViewSite(kind);
  });

  test('hidden tables, columns and statement texts never arrive, and the GTIDs converge', async () => {
    const { relay, readFrom, expectFiltered } = site;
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
    expect(textOf(await readFrom(''))).not.toMatch(/secret/i);
    expect(textOf(await readFrom('', REPL))).toContain('secret@x');
    await expect((await relay.connect(EU)).query('SHOW BINLOG EVENTS')).rejects.toThrow(/rules/);
  });

  test('a statement that changes hidden and visible tables still ends', async () => {
    const { expectFiltered } = site;
    await expectFiltered([
      "UPDATE orders o, secret_audit a SET o.v = CONCAT(o.v, '1'), a.v = 'secret1'",
      "UPDATE secret_audit a STRAIGHT_JOIN orders o SET a.v = 'secret2', o.v = CONCAT(o.v, '2')",
      "CREATE TRIGGER secret_log AFTER INSERT ON orders FOR EACH ROW INSERT INTO secret_audit (v) VALUES ('secret')",
      "INSERT INTO orders (v) VALUES ('e'), ('f')",
      'DROP TRIGGER secret_log',
    ]);
  });

  test('minimal images and partial JSON updates are rewritten too', async () => {
    const { expectFiltered } = site;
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
    const { master, replica, expectFiltered } = site;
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
    expect(await replica.column(`SHOW TABLES FROM ${TARGET}`)).toEqual(['copied', 'orders', 'people']);
    expect(await replica.column(`SELECT id FROM ${TARGET}.copied`)).toEqual(
      await master.column('SELECT id FROM copied'),
    );
  });

  test('tables of every shape lose just their hidden columns', async () => {
    const { master, replica, expectFiltered } = site;
    const wide = Array.from({ length: 300 }, (_, index) => `c${index} SMALLINT DEFAULT ${index}`).join();
    const shapes = {
      odd_keyless: ')',
      odd_myisam: ', PRIMARY KEY (id)) ENGINE=MyISAM',
      odd_parts: ', PRIMARY KEY (id)) PARTITION BY HASH (id) PARTITIONS 3',
      odd_wide: `, ${wide}, PRIMARY KEY (v(3), id))`,
      odd_types: `, secret_set SET('secret'), secret_place POINT, secret_sum DECIMAL(20, 3) UNSIGNED DEFAULT 7,
        e ENUM('é', 'b') CHARACTER SET latin1 DEFAULT 'é', s SET('x', 'y') DEFAULT 'y', place LINESTRING, b BIT(9) DEFAULT 300,
        masked_at TIMESTAMP(3) NOT NULL DEFAULT NOW(3) ON UPDATE NOW(3), u INT UNSIGNED DEFAULT 4000000000, PRIMARY KEY (id))`,
      odd_attributes: `, masked_name VARCHAR(100) NOT NULL DEFAULT 'secret' COLLATE latin1_bin,
        masked_place POINT NOT NULL DEFAULT (POINT(1, 2)), SPATIAL KEY (masked_place), PRIMARY KEY (id))`,
      odd_computed: `, secret_upper TEXT AS (UPPER(secret_a)) VIRTUAL, masked_upper TEXT AS (UPPER(masked)) STORED,
        twice INT AS (id * 2) VIRTUAL, thrice INT AS (id * 3) STORED, PRIMARY KEY (id))`,
      ...(isMariadb
        ? {
            odd_hashed: ', t TEXT, masked_text TEXT, PRIMARY KEY (id), UNIQUE (t), UNIQUE (masked_text))',
            odd_packed: ", secret_z TEXT COMPRESSED, z TEXT COMPRESSED DEFAULT (REPEAT('z', 500)), PRIMARY KEY (id))",
            odd_versioned: ', PRIMARY KEY (id)) WITH SYSTEM VERSIONING',
          }
        : {
            odd_functional: `, j JSON DEFAULT ('[1, 2]'), PRIMARY KEY (id), KEY ((UPPER(secret_a))), KEY ((UPPER(masked))),
              KEY ((id + 1)), KEY ((CAST(j AS UNSIGNED ARRAY))))`,
          }),
    };
    await expectFiltered(
      Object.entries(shapes).flatMap(([table, rest]) => [
        `CREATE TABLE ${table} (secret_a VARCHAR(9), id INT, masked VARCHAR(9) NOT NULL, v VARCHAR(9) ${rest}`,
        `INSERT INTO ${table} (secret_a, id, masked, v) VALUES ${[1, 2, 3].map((id) => `('secret', ${id}, 'secret', 'v${id}')`).join()}`,
        `UPDATE ${table} SET masked = 'secret1', secret_a = 'secret2' WHERE id < 3`,
        `UPDATE ${table} SET id = 5, v = 'moved' WHERE id = 1`,
        `DELETE FROM ${table} WHERE id = 2`,
      ]),
    );
    for (const table of Object.keys(shapes)) {
      const visible = (await master.query(`SELECT * FROM ${table} ORDER BY id`)).map((row) =>
        Object.entries(row).flatMap(([name, value]) =>
          name.startsWith('secret') ? [] : [[name, name.startsWith('masked') ? null : value]],
        ),
      );
      const arrived = await replica.query(`SELECT * FROM ${TARGET}.${table} ORDER BY id`);
      expect(arrived.map(Object.entries), table).toEqual(visible);
    }
  });

  test.each(['STATEMENT', 'MIXED'])('changes logged in %s format are kept or dropped by table', async (format) => {
    const { expectFiltered } = site;
    await expectFiltered([`SET binlog_format = ${format}`, ...MIXED_WORK, 'SET binlog_format = ROW']);
  });

  const XA_WORK = [
    "INSERT INTO orders (v) VALUES ('xa')",
    "INSERT INTO secret_audit (v) VALUES ('secret')",
    "INSERT INTO secret_audit (v) VALUES ('secret'); SAVEPOINT s; INSERT INTO orders (v) VALUES ('xa')",
    "UPDATE people SET email = CONCAT('secret', RAND())",
  ];
  const xa = (id: string, work: string, ending: string) =>
    `XA START ?; ${work}; XA END ?; ${ending}`.replaceAll('?', `'${id}'`);

  test.each(['OFF', 'ON'])('XA transactions apply, even with nothing left in them (compression %s)', async (mode) => {
    const { replica, expectFiltered } = site;
    const endings = ['XA PREPARE ?; XA COMMIT ?', 'XA PREPARE ?; XA ROLLBACK ?', 'XA COMMIT ? ONE PHASE'];
    await expectFiltered([
      `SET ${compression} = ${mode}`,
      // MySQL's parallel apply can trip over an id that is used again.
      ...XA_WORK.flatMap((work, w) => endings.map((ending, e) => xa(`${mode}${w}${e}`, work, ending))),
      `SET ${compression} = OFF`,
    ]);
    expect(await replica.query('XA RECOVER')).toEqual([]);
  });

  test('XA transactions end rightly for a replica that reconnects after they were prepared', async () => {
    const { master, replica, expectFiltered } = site;
    const sessions = await Promise.all([0, 1].map(() => master.connect({ database: 'shop' })));
    for (const ids of [
      ['p', 'q'],
      ['q', 'p'],
    ]) {
      await expectFiltered(async () => {
        for (const [index, id] of ids.entries()) await sessions[index]!.query(xa(id, XA_WORK[index]!, 'XA PREPARE ?'));
        await master.run("INSERT INTO secret_audit (v) VALUES (REPEAT('secret', 100000))");
        if (ids[0] === 'q') await master.run('FLUSH BINARY LOGS');
        await master.run("INSERT INTO secret_audit (v) VALUES ('secret')");
      });
      await replica.stopReplica();
      await replica.startReplica();
      await expectFiltered(async () => {
        for (const [index, id] of ids.entries()) await sessions[index]!.query(`XA COMMIT '${id}'`);
      });
    }
    expect(await replica.query('XA RECOVER')).toEqual([]);
  });

  test('compressed and very large events are looked into', async () => {
    const { expectFiltered } = site;
    const large = [
      'BEGIN',
      "INSERT INTO secret_audit (v) VALUES (REPEAT('secret', 200000))",
      "INSERT INTO orders (v) VALUES (REPEAT('g', 700000)), (REPEAT('h', 700000))",
      "UPDATE people SET notes = JSON_ARRAY(REPEAT('secret', 60000), RAND()), age = age - 1",
      'COMMIT',
    ];
    const sent = await expectFiltered([
      ...large,
      `SET ${compression} = ON`,
      ...large,
      `ALTER TABLE orders /* ${'secret'.repeat(100)} */ COMMENT 'orders'`,
      `SET ${compression} = OFF`,
      'DELETE FROM orders WHERE LENGTH(v) > 10000',
    ]);
    // Two inserts and their deletes: the search did see through the compression.
    expect(textOf(sent).split('g'.repeat(700000))).toHaveLength(5);
  });

  test('a marked transaction is left out, but not a row that holds the marker', async () => {
    const { master, readFrom, expectFiltered } = site;
    const before = await master.gtidState();
    await master.run(
      'BEGIN',
      "/*ccw*/INSERT INTO orders (v) VALUES ('bounced')",
      "/*ccw*/DELETE FROM orders WHERE v = 'bounced'",
      'COMMIT',
      '/*ccw*/CREATE TABLE bounced (id INT)',
      format('SET ?', [dropSignature('ccw')]),
      'DROP TABLE bounced',
      'SET auto_increment_increment = 1, auto_increment_offset = 1',
      "/*other*/INSERT INTO orders (v) VALUES ('/*ccw*/')",
    );
    const sent = textOf(await readFrom(before, LOOP));
    expect(sent).not.toContain('bounced');
    expect(sent).toContain("/*other*/INSERT INTO orders (v) VALUES ('/*ccw*/')");
    await expectFiltered([]);
  });

  test('a transaction comes out the same wherever the log is cut into stretches', async () => {
    const { master } = site;
    const stored = (await dump(master)).events.filter(({ timestamp }) => timestamp > 0).map(({ bytes }) => bytes);
    const filtered = (stretches: Buffer[]) => {
      const view = new View({
        name: 'eu',
        rules: new Rules(RULES),
        flavor: flavors[master.flavor],
        sourceVariables: () => ({ binlog_format: 'ROW' }),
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
});
