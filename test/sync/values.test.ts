import fc from 'fast-check';
import { expect, test } from 'vitest';
import { jsonText } from '../../src/binlog/rows/json-text.ts';
import { Rules } from '../../src/rules/rules.ts';
import { Lexer } from '../../src/sql/lexer.ts';
import { decodeReport, encodeReport } from '../../src/sync/bookkeeping.ts';
import { Mapper, type RowTransform } from '../../src/sync/mapping.ts';
import type { Field } from '../../src/sync/values/cells.ts';
import { canonicalJson, parseJson } from '../../src/sync/values/json.ts';
import { jsonExpression, literal } from '../../src/sync/values/literals.ts';

const field = (name: string, kind: Field['kind'], charset = 'binary'): Field => ({ name, kind, charset, scale: 0 });
const shape = { database: 'd', table: 't', fields: [field('id', 'number'), field('v', 'text', 'latin1')] };

test('any text stays one value in any SQL mode, even in a numeric column', () => {
  const texts = fc.string({ unit: fc.constantFrom("'", '\\', '"', '1', '-', ' ', '\n', ';', 'é', '*/') });
  const property = fc.property(texts, fc.boolean(), (text, noBackslashEscapes) => {
    const lexer = new Lexer(literal(text, field('n', 'number')).replace(/^_utf8mb4 |^-/, ''), { noBackslashEscapes });
    const { kind, value } = lexer.next()!;
    expect(kind === 'hex' ? Buffer.from(value, 'hex').toString() : value).toBe(
      kind === 'number' ? text.replace('-', '') : text,
    );
    expect(lexer.next()).toBeUndefined();
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('JSON keeps every digit, and compares without regard to layout', () => {
  const text = '{"1": "a \\"2\\" \\\\", "n": [9007199254740993, -1, 1.5, null]}';
  expect(jsonText(parseJson(text))).toBe(text);
  expect(canonicalJson('{"b":1.0, "a":"\\u00e9"}')).toBe(canonicalJson('{"a": "é", "b": 1}'));
  expect(canonicalJson('9007199254740993')).not.toBe(canonicalJson('9007199254740992'));
});

test('JSON that cannot be read or written exactly is refused', () => {
  expect(() => parseJson('[1.5]', { root: 'ARRAY', members: {}, items: {} })).toThrow('do not fit');
  expect(() => parseJson('["x"]', { root: 'ARRAY', members: {}, items: { 1: 'BLOB' } })).toThrow('do not fit');
  const geometry = { type: 'opaque', columnType: 255, value: Buffer.of(1) } as const;
  expect(() => jsonExpression(geometry, 'd.t.j')).toThrow('d.t.j holds a binary value of type 255');
});

test('a report survives its trip through the binlog, and one of another format is refused', () => {
  const witness = { job: 'j', policy: 'newest', round: 1 } as const;
  const report = { witness, rows: [{ shape, row: [2n ** 63n, Buffer.of(0xe9, 0)], present: true }] };
  expect(decodeReport(encodeReport(report))).toEqual(report);
  expect(() => decodeReport('{"version":2}')).toThrow(/format 2/);
});

const through = (transform: RowTransform) => new Mapper(new Rules(), transform).table(shape)!.row([1, Buffer.of(0xe9)]);

test("a row module sees text, and what it leaves alone keeps the source's bytes", () => {
  expect(through((row) => ({ ...row, id: row.v === 'é' }))).toEqual([1, Buffer.of(0xe9)]);
  expect(through(() => null)).toBeUndefined();
});

test.each<[string, RowTransform]>([
  ['must return the row or null', () => undefined],
  ['not be async', async (row) => row],
  ['added extra', (row) => ({ ...row, extra: 1 })],
  ['left v without', ({ id }) => ({ id })],
  ['left id without', (row) => ({ ...row, id: Number.NaN })],
  ['threw an error', () => JSON.parse('{')],
])('a faulty row module stops the job: %s', (message, transform) => {
  expect(() => through(transform)).toThrow(message);
});
