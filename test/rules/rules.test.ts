import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { NamePattern } from '../../src/rules/pattern.ts';
import { Rules } from '../../src/rules/rules.ts';
import type { RuleSpec } from '../../src/rules/types.ts';

function arrivesAs(spec: RuleSpec, database: string, table: string) {
  const rule = new Rules(spec).table(database, table);
  return rule && `${rule.database}.${rule.table}`;
}

describe('tables', () => {
  test.each<[RuleSpec, string, string, string | undefined]>([
    [{}, 'shop', 't', 'shop.t'],
    [{ include: ['shop'] }, 'shop', 't', 'shop.t'],
    [{ include: ['shop.*'] }, 'shop2', 't', undefined],
    [{ include: ['shop.*'], exclude: ['shop.audit'] }, 'shop', 'audit', undefined],
    [{ exclude: [' SHOP . Audit_?? '] }, 'shop', 'audit_24', undefined],
    [{ exclude: ['shop.a_c'] }, 'shop', 'abc', 'shop.abc'],
    [{ exclude: ['shop.t.*'] }, 'shop', 't', undefined],
    [{ exclude: ['shop.t.c'] }, 'shop', 't', 'shop.t'],
    [{ exclude: ['`a.b`.`x``*`'] }, 'a.b', 'x`*', undefined],
    [{ exclude: ['shop.`*`'] }, 'shop', 't', 'shop.t'],
    [{ exclude: ['shop.cafe\u0301'] }, 'shop', 'CAFÉ', undefined],
    [{}, 'mysql', 'user', undefined],
    [{ include: ['*.*'] }, 'mysql', 'user', undefined],
    [{ include: ['mysql.time_zone*'] }, 'mysql', 'time_zone', 'mysql.time_zone'],
    [{ rename: { shop: 'eu', 'shop.a': 'b' } }, 'shop', 'a', 'eu.b'],
    [{ rename: { shop: 'eu', 'shop.a': 'other.b' } }, 'shop', 'a', 'other.b'],
    [{ rename: { '*.a': 'b', 'shop.a': 'c' } }, 'shop', 'a', 'shop.c'],
    [{ rename: { a: 'b', b: 'a' } }, 'b', 't', 'a.t'],
  ])('%j turns %s.%s into %s', (spec, database, table, expected) => {
    expect(arrivesAs(spec, database, table)).toBe(expected);
  });

  test('a database passes if any of its tables may', () => {
    const rules = new Rules({ include: ['shop.orders', 'crm', 'old'], exclude: ['old.*'] });
    expect(['shop', 'crm', 'old', 'hr'].map((name) => rules.database(name))).toEqual([
      'shop',
      'crm',
      undefined,
      undefined,
    ]);
    expect(['shop', 'crm'].map((name) => rules.coversWholeDatabase(name))).toEqual([false, true]);
  });
});

test('columns are listed, excluded, masked and renamed', () => {
  const rules = new Rules({
    include: ['s.*', 's.few.id', 's.few.a*'],
    exclude: ['*.*.ssn'],
    mask: ['s.*.*mail'],
    rename: { 's.t.Email': 'contact' },
  });
  expect(['id', 'SSN', 'email'].map((name) => rules.table('s', 't')?.column(name))).toEqual([
    { name: 'id', masked: false },
    undefined,
    { name: 'contact', masked: true },
  ]);
  expect(['id', 'age', 'other'].map((name) => rules.table('s', 'few')?.column(name)?.name)).toEqual([
    'id',
    'age',
    undefined,
  ]);
});

test.each<[RuleSpec, RegExp]>([
  [{ exclude: ['shop.audit%'] }, /wildcards are \* and \?/],
  [{ exclude: ['a.b, a.c'] }, /item of its own/],
  [{ exclude: ['"shop".t'] }, /backticks/],
  [{ exclude: ['“shop.audit”'] }, /curly quote/],
  [{ exclude: ['shop.audit;'] }, /semicolon/],
  [{ mask: ['shop.t.email\u200b'] }, /invisible/],
  [{ include: [] }, /include is empty/],
  [{ exclude: [''] }, /not of the form/],
  [{ exclude: ['a..b'] }, /not of the form/],
  [{ exclude: ['a.'] }, /not of the form/],
  [{ exclude: ['a.b.c.d'] }, /not of the form/],
  [{ exclude: ['`a.b'] }, /not of the form/],
  [{ mask: ['customers.email'] }, /database\.table\.column/],
  [{ rename: { 'shop.*': 'eu.*' } }, /"old" = "new"/],
  [{ rename: { a: 'x', b: 'X' } }, /two things/],
  [{ rename: { a: 'x', A: 'y' } }, /twice/],
  [{ rename: { 'a.t.c': 'a.u.c' } }, /another table/],
  [{ skipMarkers: ['/*ccw*/'] }, /only letters/],
])('%j is refused', (spec, message) => {
  expect(() => new Rules(spec)).toThrow(message);
});

test('the fingerprint follows the meaning of the rules, not their spelling', () => {
  const of = (spec: RuleSpec) => new Rules(spec).fingerprint;
  expect(of({ include: ['a.*', 'B.t'] })).toBe(of({ include: ['b.`t`', 'a'], exclude: [] }));
  const different: RuleSpec[] = [
    {},
    { include: ['a'] },
    { exclude: ['a'] },
    { rename: { a: 'b' } },
    { rename: { a: 'c' } },
    { skipMarkers: ['a'] },
  ];
  expect(new Set(different.map(of)).size).toBe(different.length);
});

test('wildcards match as a regular expression would', () => {
  const text = (letters: string) =>
    fc.string({ unit: fc.constantFrom(...letters.split('')), minLength: 1, maxLength: 8 });
  const agrees = (pattern: string, name: string) =>
    new NamePattern(pattern, false).matches(name) ===
    new RegExp(`^${pattern.replaceAll('*', '.*').replaceAll('?', '.')}$`).test(name);
  fc.assert(fc.property(text('ab*?'), text('ab'), agrees), { seed: 1, numRuns: 3000 });
});
