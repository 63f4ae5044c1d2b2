import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SqlSyntaxError } from '../../src/sql/errors.ts';
import { type LexerOptions, parseServerVersion, tokenize } from '../../src/sql/lexer.ts';
import { like } from '../../src/sql/like.ts';
import { quoteIdentifier } from '../../src/sql/quote.ts';
import { sqlSoup } from './soup.ts';

const tokens = (sql: string, options?: LexerOptions) =>
  [...tokenize(sql, options)].map(({ kind, value }) => `${kind} ${value}`);
const seeded = { seed: 20270102, numRuns: 3000 };

test.each([
  ["'it''s' \"a\\nb\"", ["string it's", 'string a\nb']],
  ["'50\\%\\_\\q'", ['string 50\\%\\_q']],
  ['`a``b\\`', ['identifier a`b\\']],
  [
    '1 1.5 .5 1e3 1st 0x1f 0x1g',
    ['number 1', 'number 1.5', 'number .5', 'number 1e3', 'word 1st', 'hex 1f', 'word 0x1g'],
  ],
  ["X'0a' b'01'", ['hex 0a', 'bits 01']],
  ['db.1e5 `db`.123', ['word db', 'symbol .', 'word 1e5', 'identifier db', 'symbol .', 'word 123']],
  ["@a.b @'x y' @@z", ['userVariable a.b', 'userVariable x y', 'symbol @@', 'word z']],
  ['a<=>b:=c', ['word a', 'symbol <=>', 'word b', 'symbol :=', 'word c']],
  ['1--2 -- rest\r\n# more\n/* c */ größe --', ['number 1', 'symbol -', 'symbol -', 'number 2', 'word größe']],
])('reads %j', (sql, expected) => {
  expect(tokens(sql)).toEqual(expected);
});

test('follows the sql_mode', () => {
  expect(tokens('"a" \'\\\'', { ansiQuotes: true, noBackslashEscapes: true })).toEqual(['identifier a', 'string \\']);
});

test('a word after a dot is no keyword', () => {
  expect([...tokenize('select d.select')].map((token) => token.keyword)).toEqual(['SELECT', 'D', '', '']);
});

test.each([
  ['8.0.33', 'any old mysql'],
  ['9.6.0', 'any old mysql newer'],
  ['5.5.5-10.11.19-MariaDB-log', 'any old maria'],
])('versioned comments are code as they are on %s', (version, expected) => {
  const sql = '/*! any */ /*!40101 old*/ /*!80000 mysql */ /*!90000 newer */ /*M!100100 maria */ /*!999999 never */';
  const words = [...tokenize(sql, { server: parseServerVersion(version) })].map((token) => token.value);
  expect(words.join(' ')).toBe(expected);
});

test.each(["'a", '`a', '"a\\"', '/* a', '/*!40101 a'])('refuses the unclosed %s', (sql) => {
  expect(() => tokens(sql)).toThrow(SqlSyntaxError);
});

test('any text gives tokens in order, or a syntax error', () => {
  fc.assert(
    fc.property(sqlSoup, (sql) => {
      let end = 0;
      try {
        for (const token of tokenize(sql, { keepComments: true })) {
          expect(token.start >= end && token.end > token.start && token.end <= sql.length).toBe(true);
          end = token.end;
        }
      } catch (error) {
        if (!(error instanceof SqlSyntaxError)) throw error;
      }
    }),
    seeded,
  );
});

test('quoted text reads back as one token with the same value', () => {
  const quoteString = (value: string) =>
    `'${value.replace(/[\\']/g, '$&$&').replaceAll('\n', '\\n').replaceAll('\r', '\\r').replaceAll('\0', '\\0')}'`;
  const text = fc.string({ unit: fc.constantFrom(...'\'"`\\%_\n\r\0\x1an;-/*é'.split('')) });
  fc.assert(
    fc.property(text, (value) => {
      expect(tokens(quoteString(value))).toEqual([`string ${value}`]);
      expect(tokens(quoteString(value), { noBackslashEscapes: true })).toHaveLength(1);
      expect(tokens(quoteIdentifier(value))).toEqual([`identifier ${value}`]);
    }),
    seeded,
  );
});

describe('LIKE', () => {
  test('agrees with a regular expression', () => {
    const parts = { a: 'a', B: 'b', '%': '.*', _: '.', '\\_': '_', '\\%': '%' };
    const text = fc.string({ unit: fc.constantFrom('A', 'b', '_', '%', '😀'), maxLength: 7 });
    fc.assert(
      fc.property(text, fc.array(fc.constantFrom(...Object.entries(parts)), { maxLength: 6 }), (value, pattern) => {
        const expected = new RegExp(`^${pattern.map(([, source]) => source).join('')}$`, 'iu').test(value);
        expect(like(value, pattern.map(([part]) => part).join(''))).toBe(expected);
      }),
      seeded,
    );
  });

  test('ends on a pattern that would stall a regular expression', () => {
    expect(like('a'.repeat(200), `${'%a'.repeat(50)}b`)).toBe(false);
  });
});
