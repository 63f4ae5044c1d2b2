import { beforeAll, describe, expect, test } from 'vitest';
import { compareJob, type TableComparison } from '../../src/sync/compare.ts';
import { availableServers, type Server, type ServerKind } from '../support/index.ts';
import { settle, startSite } from '../support/sync.ts';
import { fresh, type Job, startJob, startPair } from '../sync/in-process.ts';
import { columnTypes, Dice, randomTables } from '../sync/random-tables.ts';

const SEED = Number(process.env.SYNC_SEED ?? 1);
const kinds = await availableServers('mariadb', (process.env.SYNC_MYSQL ?? 'mysql-8.4') as ServerKind);
const sites = new Map<ServerKind, Server[]>();

beforeAll(async () => {
  const zones = ['+05:30', '-08:00'];
  const start = (kind: ServerKind, zone: string) =>
    startSite(kind, [`--default-time-zone=${zone}`, '--max-allowed-packet=16M']);
  await Promise.all(
    kinds.map(async (kind) => sites.set(kind, await Promise.all(zones.map((zone) => start(kind, zone))))),
  );
  for (const site of [...sites.values()].flat()) await site.query("SET sql_mode = 'ALLOW_INVALID_DATES'");
});

async function differences({ options }: Job) {
  const found: TableComparison[] = [];
  for await (const table of compareJob(options, options.from, 5)) {
    if (table.problem || table.differences.length > 0) found.push(table);
  }
  return found;
}

const pairings = kinds.flatMap((from) => kinds.map((to) => ({ from, to })));

describe.each(pairings)('$from to $to', ({ from, to }) => {
  const pair = () => [sites.get(from)![0]!, sites.get(to)![1]!] as const;

  test('random tables of every type arrive exactly, by copy and by stream, and can be changed back', async () => {
    const [a, b] = pair();
    const dice = new Dice(SEED + pairings.findIndex((each) => each.from === from && each.to === to));
    const charsetsOf = (site: Server) => site.column('SHOW CHARACTER SET');
    const theirs = await charsetsOf(b);
    const charsets = (await charsetsOf(a)).filter((name) => theirs.includes(name) && name !== 'binary');
    const d = fresh();
    const tables = randomTables(d, columnTypes(charsets), dice);
    const expectEqual = async () => {
      for (const table of tables) {
        expect(await table.contents(b, from !== to), table.definition).toEqual(await table.contents(a, from !== to));
      }
    };
    const churn = async (site: Server) => {
      for (const table of tables) await site.run(...Array.from({ length: 8 }, () => table.change()));
    };
    await a.query(`CREATE DATABASE ${d}`);
    for (const table of tables) await a.run(table.definition, table.insert(12));

    const settings = { marker: fresh('m'), rules: { include: [d] } };
    const forward = await startJob(a, b, { ...settings, copy: true });
    await forward.catchUp();
    await expectEqual();

    const back = await startJob(b, a, settings);
    await churn(a);
    await settle([forward, back]);
    await expectEqual();

    // As a backlog, which is applied in batches.
    await back.stop();
    await churn(b);
    await back.start();
    await settle([forward, back]);
    await expectEqual();
    expect(await differences(forward)).toEqual([]);
    expect(back.status().rowsApplied).toBeGreaterThan(100);
  });

  test('a comment that the source did not run is not run by the target', async () => {
    const [a, b] = pair();
    const d = fresh();
    const job = await startJob(a, b, { rules: { include: [d] } });
    await a.run(
      `CREATE DATABASE ${d}`,
      `CREATE TABLE ${d}.t (n INT COMMENT '/*M! é */' /*M! , maria INT */ /*!80000 , my INT */)`,
    );
    await job.catchUp();
    const columns = async (site: Server) =>
      (await site.query(`SHOW FULL COLUMNS FROM ${d}.t`)).map(({ Field, Comment }) => `${Field} ${Comment}`);
    const onSource = await columns(a);
    expect(onSource).toEqual(expect.arrayContaining(await columns(b)));
    expect(await columns(b)).toContain('n /*M! é */');
  });

  test('compressed events, and values that as hex would not fit in a packet', async () => {
    const [a, b] = pair();
    const d = fresh();
    const jobs = await startPair(a, b, { rules: { include: [d] } });
    const compress = (on: number) =>
      a.query(
        a.flavor === 'mariadb' ? `SET GLOBAL log_bin_compress=${on}` : `SET binlog_transaction_compression=${on}`,
      );
    await a.query(`CREATE DATABASE ${d}`);
    await compress(1);
    await a.run(
      `CREATE TABLE ${d}.t (id INT PRIMARY KEY, v LONGBLOB, w LONGTEXT, j JSON) COMMENT '${'long '.repeat(100)}'`,
      `INSERT INTO ${d}.t VALUES (1, REPEAT('x', 10000), 'a', '1'), (2, REPEAT(X'00ff27', 3000000), 'b', '2')`,
      `INSERT INTO ${d}.t VALUES (3, '', REPEAT('é', 200000), JSON_ARRAY(REPEAT('é', 200000)))`,
      `UPDATE ${d}.t SET id = id + 10 WHERE id <> 2`,
    );
    await compress(0);
    await settle(jobs);
    const digests = `SELECT id, SHA2(v, 256) AS v, SHA2(w, 256) AS w, SHA2(j, 256) AS j FROM ${d}.t`;
    expect(await b.query(digests)).toEqual(await a.query(digests));
    expect(await b.column(`SELECT id FROM ${d}.t`)).toEqual([2, 11, 13]);
    expect(jobs[1].status().rowsApplied).toBe(0);
  });
});

describe.each(kinds)('%s only', (kind) => {
  test("the flavour's own types and hidden columns", async () => {
    const [a, b] = sites.get(kind) as [Server, Server];
    const d = fresh();
    const [columns, values, rendered] =
      kind === 'mariadb'
        ? [
            'u UUID, i INET6, z TEXT COMPRESSED, long_key TEXT, UNIQUE (long_key), UNIQUE (u)',
            (n: number) => `'123e4567-e89b-12d3-a456-42665544000${n}', '2001:db8::', REPEAT('z', 500), 'k${n}'`,
            'u, i, z, long_key',
          ]
        : [
            'j JSON, g VARCHAR(9) CHARACTER SET gb18030, p POINT SRID 4326, KEY ((id + 1))',
            (n: number) =>
              `JSON_OBJECT('d', 1.50, 't', TIME'01:02:03.5', 'on', DATE'2024-02-29', 'big', 5000000000, 'u', CAST(${n} AS UNSIGNED),
               'f', 0.9999999999999999e0, 'b', X'00ff'), '表😀', ST_GeomFromText('POINT(10 20)', 4326)`,
            `CAST(j AS CHAR), JSON_TYPE(j->'$.d'), JSON_TYPE(j->'$.t'), JSON_TYPE(j->'$.on'), JSON_TYPE(j->'$.big'),
             JSON_TYPE(j->'$.u'), HEX(g), HEX(p)`,
          ];
    await a.run(`CREATE DATABASE ${d}`, `CREATE TABLE ${d}.t (id INT PRIMARY KEY, n INT, ${columns})`);
    await a.query(`INSERT INTO ${d}.t VALUES (1, 0, ${values(1)})`);
    const job = await startJob(a, b, { copy: true, rules: { include: [d] } });
    await a.run(`INSERT INTO ${d}.t VALUES (2, 0, ${values(2)}), (3, 0, ${values(0)})`, `UPDATE ${d}.t SET n = 1`);
    if (kind !== 'mariadb') {
      await a.run(
        "SET binlog_row_value_options = 'PARTIAL_JSON'",
        `UPDATE ${d}.t SET j = JSON_REMOVE(j, '$.f') WHERE id = 3`,
      );
    }
    await job.catchUp();
    const all = `SELECT id, n, ${rendered} FROM ${d}.t ORDER BY id`;
    expect(await b.query(all)).toEqual(await a.query(all));
    expect(await differences(job)).toEqual([]);
  });
});

describe.each(kinds.filter((kind) => kind !== 'mariadb'))('%s JSON', (kind) => {
  test('keeps the type of each value inside it: by copy, by stream and in a settled conflict', async () => {
    const [a, b] = sites.get(kind) as [Server, Server];
    const d = fresh();
    const samples = [
      ['DECIMAL(30,4)', '-12345678901234567890123.45'],
      ['DECIMAL(3,0)', '7'],
      ['DOUBLE', '0.1'],
      ['BIGINT', '5000000000'],
      ['INT UNSIGNED', '7'],
      ['DATE', "'2024-02-29'"],
      ['DATE', "'0000-00-00'"],
      ['TIME(3)', "'-838:00:00.5'"],
      ['TIME', "'40:00:00'"],
      ['TIME', "'31:59:59'"],
      ['DATETIME', "'2024-02-29 01:02:03'"],
      ['TIMESTAMP(2)', "'2024-02-29 01:02:03.25'"],
      ['TIMESTAMP', "'0000-00-00 00:00:00'"],
      ['BIT(9)', '5'],
      ['BIT(64)', '~0'],
      ['BINARY(3)', "X'00ff'"],
      ['VARBINARY(3)', "X'00ff'"],
      ['TINYBLOB', "''"],
      ['BLOB', "REPEAT(X'ff', 200)"],
      ['LONGBLOB', "X'27'"],
      ['TEXT', "'2024-02-29'"],
      ['TEXT', "'base64:type15:AA=='"],
    ];
    await a.run(
      `CREATE DATABASE ${d}`,
      `CREATE TABLE ${d}.s (${samples.map(([type], i) => `c${i} ${type}`).join()})`,
      `INSERT INTO ${d}.s VALUES (${samples.map(([, value]) => value).join()})`,
      `CREATE TABLE ${d}.t (id INT PRIMARY KEY, alone JSON, n INT, nested JSON)`,
      `INSERT INTO ${d}.t VALUES (-1, NULL, 0, 'null')`,
    );
    const insert = (first: number) =>
      samples.map((_, i) => {
        const nested = `JSON_OBJECT('a', JSON_ARRAY(JSON_ARRAY(1, JSON_OBJECT('1', c${i})), NULL, c${i}), 'b', 2.5e0, 'c', c${i})`;
        return `INSERT INTO ${d}.t SELECT ${first + i}, JSON_EXTRACT(JSON_ARRAY(c${i}), '$[0]'), 0, ${nested} FROM ${d}.s`;
      });
    const types = ['alone', `nested->'$.a[0][1]."1"'`, "nested->'$.a[2]'", "nested->'$.b'", "nested->'$.c'"];
    const all = `SELECT id, n, CAST(alone AS CHAR), CAST(nested AS CHAR), ${types.map((at) => `JSON_TYPE(${at})`).join()} FROM ${d}.t`;
    await a.run(...insert(0));
    const settings = { marker: fresh('m'), rules: { include: [`${d}.t`] } };
    const forward = await startJob(a, b, { ...settings, copy: true, onConflict: 'target' });
    await a.run(...insert(100), `UPDATE ${d}.t SET n = 1 WHERE id % 2`);
    await forward.catchUp();
    expect(await b.query(all)).toEqual(await a.query(all));
    expect(forward.status().conflicts).toBe(0);

    // The other direction starts too late to see the change, so only the conflict's record brings the rows back.
    await b.query(`UPDATE ${d}.t SET n = 2`);
    const expected = await b.query(all);
    const back = await startJob(b, a, { ...settings, onConflict: 'source' });
    await a.query(`UPDATE ${d}.t SET alone = '0', nested = '0'`);
    await settle([forward, back]);
    expect(await a.query(all)).toEqual(expected);
  });
});
