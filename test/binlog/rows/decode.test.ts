import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { EventType, MalformedEvent } from '../../../src/binlog/event.ts';
import { charsetOf } from '../../../src/binlog/rows/charsets.ts';
import { isInternalColumn } from '../../../src/binlog/rows/columns.ts';
import { UnreadableRows } from '../../../src/binlog/rows/errors.ts';
import { jsonText } from '../../../src/binlog/rows/json-text.ts';
import { payloadEvents } from '../../../src/binlog/rows/payload.ts';
import { decodeRows } from '../../../src/binlog/rows/row-images.ts';
import { decodeRowsEvent, isRowsEvent } from '../../../src/binlog/rows/rows-event.ts';
import { leadingMarker, statementText } from '../../../src/binlog/rows/statement-text.ts';
import { decodeTableMap, decodeTableNames, encodeTableColumns } from '../../../src/binlog/rows/table-map.ts';
import type { JsonValue, RowChange, TableMap } from '../../../src/binlog/rows/types.ts';
import { availableServers, dump, type Server, startServer } from '../../support/index.ts';
import { COMMON_COLUMNS, MARIADB_COLUMNS, VECTOR_COLUMN } from './random-columns.ts';

describe.each(await availableServers())('row events of %s', (kind) => {
  const isMariadb = kind === 'mariadb';
  const dialect = isMariadb ? 'mariadb' : 'mysql';
  let server: Server;

  beforeAll(async () => {
    const logsText = isMariadb ? '--binlog-annotate-row-events' : '--binlog-rows-query-log-events';
    server = await startServer(kind, { flags: ['--binlog-row-metadata=FULL', logsText] });
    await server.run('CREATE DATABASE d', 'USE d', "SET sql_mode = '', time_zone = '+00:00'");
  });

  /** Runs the statements, and gives what they logged. Events have no checksums. */
  async function logged(...statements: string[]) {
    const from = await server.position();
    await server.run(...statements);
    const stored = (await dump(server, { from })).events;
    const events = stored.flatMap(({ type, bytes }) =>
      type === EventType.TransactionPayload ? [...payloadEvents(bytes, 4)] : [bytes.subarray(0, -4)],
    );
    return { events, types: stored.map(({ type }) => type), ...decodeAll(events) };
  }

  function decodeAll(events: Buffer[]) {
    let map!: TableMap;
    const changes: RowChange[] = [];
    for (const event of events) {
      if (event[4] === EventType.TableMap) map = decodeTableMap(event, 0, dialect);
      else if (isRowsEvent(event[4]!)) changes.push(...decodeRows(decodeRowsEvent(event, 0), map));
    }
    return { map, changes };
  }

  async function randomTable(name: string, seed: number, rowCount: number) {
    const all = [...COMMON_COLUMNS, ...(isMariadb ? MARIADB_COLUMNS : kind === 'mysql-9.6' ? [VECTOR_COLUMN] : [])];
    const columns = fc.sample(fc.shuffledSubarray(all, { minLength: all.length }), { seed, numRuns: 1 })[0]!;
    const row = fc.tuple(...columns.map(({ literal }) => fc.option(literal, { nil: 'NULL', freq: 8 })));
    const rows = fc.sample(row, { seed, numRuns: rowCount }).map((values, id) => `(${id}, ${values.join()})`);
    const definitions = columns.map(({ type }, index) => `c${index} ${type} NULL`);
    await server.query(`CREATE TABLE ${name} (id INT PRIMARY KEY, ${definitions.join()})`);
    return { columns, ...(await logged(`INSERT INTO ${name} VALUES ${rows.join()}`)) };
  }

  test.each([1, 2, 3])('every column type decodes to what the server selects (seed %i)', async (seed) => {
    const { columns, map, changes } = await randomTable(`all${seed}`, seed, 60);
    const selects = columns.map(({ select }, index) => `${select(`c${index}`)} AS c${index}`);
    const expected = await server.query(`SELECT ${selects.join()} FROM all${seed} ORDER BY id`);

    for (const [index, { type }] of columns.entries()) {
      const printed = changes.map(({ after }) => {
        const value = after?.[index + 1];
        if (value === null || /^(FLOAT|DOUBLE)/.test(type)) return value;
        return Buffer.isBuffer(value) ? value.toString('hex').toUpperCase() : `${value as string}`;
      });
      expect(printed, type.slice(0, 40)).toEqual(expected.map((row) => row[`c${index}`]));
      const charset = /CHARACTER SET (\w+)/.exec(type)?.[1];
      if (charset) expect(charsetOf(map.columns[index + 1]!.collation!), type.slice(0, 40)).toBe(charset);
    }
  });

  test('a table map survives being encoded again', async () => {
    const { map, events } = await randomTable('again', 4, 1);
    const event = events.find((bytes) => bytes[4] === EventType.TableMap)!;
    const names = event.subarray(0, decodeTableNames(event).end);
    expect(decodeTableMap(Buffer.concat([names, encodeTableColumns(map, dialect)]), 0, dialect)).toEqual(map);
  });

  test('damaged events are refused with a named error, or read', async () => {
    const { events } = await randomTable('damaged', 5, 2);
    const ofRows = events.filter((event) => event[4] === EventType.TableMap || isRowsEvent(event[4]!));
    const outcome = (which: number, at: number, byte: number) => {
      const copies = ofRows.map((event) => Buffer.from(event));
      const victim = copies[which % copies.length]!;
      victim[19 + (at % (victim.length - 19))] = byte;
      try {
        return decodeAll(copies).changes.length > 0;
      } catch (error) {
        return error instanceof MalformedEvent || error instanceof UnreadableRows;
      }
    };
    fc.assert(fc.property(fc.nat(9), fc.nat(9999), fc.nat(255), outcome), { seed: 1, numRuns: 400 });
  });

  test('names, keys, labels and generated columns are described', async () => {
    const { map, changes } = await logged(
      `CREATE TABLE \`é t\` (a VARCHAR(20), b INT, e ENUM('x','ü'), g INT AS (b + 1), h INT INVISIBLE DEFAULT 7,
         t TEXT, PRIMARY KEY (b, a(5)), ${isMariadb ? 'UNIQUE (t)' : "j JSON, INDEX ((b * 2)), INDEX ((CAST(j->'$' AS CHAR(9) ARRAY)))"})`,
      "INSERT INTO `é t` (a, b, e, t) VALUES ('k', 1, 'ü', 'text')",
    );
    expect(map).toMatchObject({ database: 'd', table: 'é t', hasFullMetadata: true });
    const names = map.columns.filter((column) => !isInternalColumn(column)).map(({ name }) => name);
    expect(names).toEqual(['a', 'b', 'e', 'g', 'h', 't', ...(isMariadb ? [] : ['j'])]);
    expect(map.primaryKey).toEqual([
      { column: 1, prefix: 0 },
      { column: 0, prefix: 5 },
    ]);
    expect(map.columns[2]?.labels?.map(String)).toEqual(['x', 'ü']);
    expect(changes[0]?.after?.slice(1, 5)).toEqual([1, 2, 2, 7]);
  });

  test('a partial image leaves its missing columns undefined', async () => {
    await server.run('CREATE TABLE part (id INT PRIMARY KEY, a INT, b INT)', 'INSERT INTO part VALUES (1, 2, 3)');
    const { changes } = await logged(
      'SET binlog_row_image = MINIMAL',
      'UPDATE part SET b = NULL',
      'SET binlog_row_image = FULL',
      'DELETE FROM part',
    );
    expect(changes).toEqual([
      { before: [1, undefined, undefined], after: [undefined, undefined, null] },
      { before: [1, 2, null], after: undefined },
    ]);
  });

  test('compressed rows decode like plain ones', async () => {
    const setting = isMariadb ? 'GLOBAL log_bin_compress' : 'binlog_transaction_compression';
    await server.query('CREATE TABLE packed (id INT PRIMARY KEY, v LONGBLOB)');
    const { changes, types } = await logged(
      `SET ${setting} = ON`,
      "INSERT INTO packed VALUES (1, REPEAT('ab', 2000000)), (2, REPEAT(RANDOM_BYTES(1024), 9)), (3, 'c')",
      `SET ${setting} = OFF`,
    );
    expect(types).toContain(isMariadb ? EventType.CompressedWriteRowsV1 : EventType.TransactionPayload);
    const stored = await server.column('SELECT v FROM packed ORDER BY id');
    expect(changes.map(({ after }, index) => stored[index].equals(after?.[1]))).toEqual([true, true, true]);
  });

  test('only a leading marker counts, however long the statement', async () => {
    await server.query('CREATE TABLE marked (v LONGTEXT)');
    const { events } = await logged(
      `/*ccw*/INSERT INTO marked VALUES ('${'x'.repeat(1024)}')`,
      "INSERT INTO marked VALUES ('/*ccw*/')",
      "/* ccw */INSERT INTO marked VALUES ('')",
    );
    const texts = events.filter((event) => event[4] === EventType.RowsQuery || event[4] === EventType.AnnotateRows);
    expect(texts.map((event) => leadingMarker(statementText(event, 0)))).toEqual(['ccw', undefined, undefined]);
  });

  test("each of the server's collations has its character set", async () => {
    const table = isMariadb ? 'collation_character_set_applicability' : 'collations';
    const rows = await server.query(`SELECT id AS id, character_set_name AS charset FROM information_schema.${table}`);
    expect(rows.map(({ id }) => ({ id, charset: charsetOf(Number(id)) }))).toEqual(rows);
  });

  test.runIf(isMariadb)('time columns whose size is not logged are refused', async () => {
    await server.run(
      'SET GLOBAL mysql56_temporal_format = OFF',
      'CREATE TABLE old (t TIME(3))',
      'SET GLOBAL mysql56_temporal_format = ON',
    );
    await expect(logged('INSERT INTO old VALUES (1)')).rejects.toThrow(/ALTER TABLE \.\.\. FORCE/);
  });

  describe.runIf(!isMariadb)('JSON', () => {
    async function expectStored(table: string, changes: RowChange[]) {
      const stored = await server.column(`SELECT CAST(j AS CHAR) FROM ${table} ORDER BY id`);
      expect(changes.map(({ after }) => JSON.parse(jsonText(after?.[1] as JsonValue)))).toEqual(
        stored.map((text) => JSON.parse(text)),
      );
    }

    test('documents of any shape decode to what the server prints', async () => {
      const large = Array.from({ length: 9000 }, (_, index) => ({ [`key${index}`]: index * 50 - 70000 }));
      const documents = [...fc.sample(fc.jsonValue({ stringUnit: 'binary' }), { seed: 1, numRuns: 200 }), large];
      const rows = documents.map(
        (value, id) => `(${id}, _utf8mb4 X'${Buffer.from(JSON.stringify(value)).toString('hex')}')`,
      );
      await server.query('CREATE TABLE docs (id INT PRIMARY KEY, j JSON)');
      await expectStored('docs', (await logged(`INSERT INTO docs VALUES ${rows.join()}`)).changes);
    });

    test('scalars keep the types that text would lose', async () => {
      const { changes } = await logged(
        'CREATE TABLE scalars (id INT PRIMARY KEY, j JSON)',
        `INSERT INTO scalars VALUES (1, JSON_ARRAY(1e0, 18446744073709551615, -9223372036854775807, -12.50,
           DATE '2024-02-29', TIME '-19:59:58.5', TIMESTAMP '9999-12-31 23:59:59.000001', X'00ff'))`,
      );
      await expectStored('scalars', changes);
      expect(changes[0]?.after?.[1]).toMatchObject({
        items: [
          { type: 'double', value: 1 },
          { type: 'unsigned', value: 18446744073709551615n },
          { type: 'integer', value: -9223372036854775807n },
          { type: 'decimal', value: '-12.50' },
          { type: 'date', value: '2024-02-29' },
          { type: 'time', value: '-19:59:58.500000' },
          { type: 'datetime', value: '9999-12-31 23:59:59.000001' },
          { type: 'opaque', value: Buffer.of(0, 255) },
        ],
      });
    });

    test('partial updates come out as whole values', async () => {
      const document = JSON.stringify({ pad: 'x'.repeat(500), 'a "b"': [1, 2, { c: 'long text' }], d: 5 });
      await server.run(
        'CREATE TABLE edits (id INT PRIMARY KEY, j JSON)',
        'SET binlog_row_value_options = PARTIAL_JSON',
      );
      await server.query('INSERT INTO edits VALUES (1, ?)', [document]);
      for (const edit of [
        `JSON_SET(j, '$."a \\\\"b\\\\""[last].c', 'short', '$.d[0]', 6)`,
        `JSON_REMOVE(j, '$."a \\\\"b\\\\""[0]', '$.d')`,
        `JSON_SET(j, '$.new', JSON_ARRAY(1), '$.new[5]', 2, '$."a \\\\"b\\\\""[9]', NULL)`,
      ]) {
        const { changes, types } = await logged(`UPDATE edits SET j = ${edit}`);
        expect(types).toContain(EventType.PartialUpdateRows);
        await expectStored('edits', changes);
      }
    });
  });
});
