import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { isServerControl } from '../../src/sql/control.ts';
import { SqlLimitError, SqlSyntaxError } from '../../src/sql/errors.ts';
import { MAX_NESTING, MAX_STATEMENT_LENGTH, MAX_TOKENS } from '../../src/sql/limits.ts';
import { parseStatement } from '../../src/sql/parser.ts';
import { sqlSoup } from './soup.ts';

test.each([
  ['show /* gh-ost */ Master\tSTATUS ;', { kind: 'showBinaryLogStatus' }],
  ['show grants for current_user()', { kind: 'showGrants' }],
  ["SHOW BINLOG EVENTS IN 'f.1' FROM 4 LIMIT 2, 3", { file: 'f.1', from: 4, limit: { offset: 2, count: 3 } }],
  ['KILL QUERY 7', { kind: 'kill', queryOnly: true, id: { value: 7n } }],
  ["purge master logs to 'bin.000002'", { kind: 'purgeTo', file: 'bin.000002' }],
  ['SELECT a.b, CASE WHEN 1 THEN 2 END FROM a', { kind: 'other' }],
  ["INSERT INTO t VALUES ('never read", { kind: 'other', what: 'INSERT' }],
  ['START TRANSACTION /*!40100 WITH CONSISTENT SNAPSHOT */', { kind: 'other' }],
  ['/* nothing */', { kind: 'empty' }],
  [
    'SET GLOBAL a = ON, b = DEFAULT, @@c := 1, @D = 2',
    {
      assignments: [
        { target: 'global', name: 'a', value: { value: 'ON' } },
        { target: 'global', name: 'b', value: undefined },
        { target: 'session', name: 'c' },
        { target: 'user', name: 'd' },
      ],
    },
  ],
])('parses %s', (sql, expected) => {
  expect(parseStatement(sql)).toMatchObject(expected);
});

test.each([
  'SELECT',
  'SELECT 1 +',
  'SELECT (1',
  'select $$',
  'SET @a',
  'SELECT 1; SELECT 2',
  'SHOW',
  'rubbish',
  'SELECT ?',
])('refuses %s', (sql) => {
  expect(() => parseStatement(sql)).toThrow(SqlSyntaxError);
});

describe('limits', () => {
  const nested = (depth: number) => `SELECT ${'('.repeat(depth)}1${')'.repeat(depth)}`;

  test.each([
    ['nesting', nested(MAX_NESTING - 1), nested(MAX_NESTING)],
    ['signs', `SELECT ${'- '.repeat(MAX_NESTING - 1)}1`, `SELECT ${'- '.repeat(100_000)}1`],
    ['tokens', `SELECT 1${'+1'.repeat(MAX_TOKENS / 2 - 1)}`, `SELECT 1${'+1'.repeat(MAX_TOKENS / 2)}`],
    ['length', `SELECT '${'x'.repeat(MAX_STATEMENT_LENGTH - 9)}'`, `SELECT '${'x'.repeat(MAX_STATEMENT_LENGTH - 8)}'`],
  ])('of %s', (_, within, beyond) => {
    expect(parseStatement(within).kind).toBe('select');
    expect(() => parseStatement(beyond)).toThrow(SqlLimitError);
  });
});

test('any text gives a statement or a syntax error', () => {
  let parsed = 0;
  fc.assert(
    fc.property(sqlSoup, (sql) => {
      isServerControl(sql);
      try {
        parseStatement(sql);
        parsed++;
      } catch (error) {
        if (!(error instanceof SqlSyntaxError)) throw error;
      }
    }),
    { seed: 20270102, numRuns: 10_000 },
  );
  expect(parsed).toBeGreaterThan(500);
});

describe('server control', () => {
  test.each([
    'kill user bob',
    '/* c */ STOP  replica',
    '/*!50000 KILL 5 */',
    '/*M!100100 STOP ALL SLAVES */',
    'RESET BINARY LOGS AND GTIDS',
    'RESET QUERY CACHE, MASTER',
    "CHANGE REPLICATION SOURCE TO SOURCE_HOST='x'",
    'SET STATEMENT max_statement_time=1 FOR KILL 5',
    "PREPARE s FROM 'KILL 5'",
    "EXECUTE IMMEDIATE CONCAT('KI', 'LL 5')",
    'PREPARE s FROM @text',
    "PREPARE s FROM 'KI' 'LL 5'",
    'BEGIN NOT ATOMIC SELECT 1; KILL 5; END',
    'IF 1 THEN STOP SLAVE; END IF',
    'again: LOOP KILL 5; END LOOP',
  ])('is found, or may hide, in %s', (sql) => {
    expect(isServerControl(sql)).toBe(true);
  });

  test.each([
    "SELECT 'KILL 5'",
    'START TRANSACTION',
    'BEGIN',
    'SELECT 1 /* KILL 5 */',
    "PREPARE s FROM 'SELECT * FROM t WHERE id = ?'",
    "EXECUTE IMMEDIATE 'SELECT ?' USING 1",
    'SET STATEMENT max_statement_time=1 FOR SELECT * FROM t FOR UPDATE',
    'RESET QUERY CACHE',
  ])('is not in %s', (sql) => {
    expect(isServerControl(sql)).toBe(false);
  });
});
