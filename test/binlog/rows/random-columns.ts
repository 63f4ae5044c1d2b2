import fc from 'fast-check';

/** A column type, values for it as SQL, and the expression that prints it as `printValue` does. */
export interface ColumnCase {
  type: string;
  literal: fc.Arbitrary<string>;
  select: (name: string) => string;
}

const asText = (name: string) => `CAST(${name} AS CHAR)`;
const asHex = (name: string) => `HEX(${name})`;
const asNumber = (name: string) => `CAST(CAST(${name} AS UNSIGNED) AS CHAR)`;
const between = (min: number, max: number) => fc.integer({ min, max });
const hex = (bytes: Uint8Array) => `X'${Buffer.from(bytes).toString('hex')}'`;
const digits = (count: number) =>
  fc.array(between(0, 9), { minLength: count, maxLength: count }).map((all) => all.join(''));
const sign = fc.constantFrom('', '-');

const integers = Object.entries({ TINYINT: 8n, SMALLINT: 16n, MEDIUMINT: 24n, INT: 32n, BIGINT: 64n }).flatMap(
  ([type, bits]) => [
    { type, literal: fc.bigInt(-(1n << (bits - 1n)), (1n << (bits - 1n)) - 1n).map(String), select: asText },
    { type: `${type} UNSIGNED`, literal: fc.bigInt(0n, (1n << bits) - 1n).map(String), select: asText },
  ],
);

const decimals = [
  [1, 0],
  [5, 2],
  [9, 9],
  [10, 0],
  [18, 9],
  [20, 3],
  [25, 17],
  [65, 30],
].map(([precision = 0, scale = 0]) => ({
  type: `DECIMAL(${precision},${scale})`,
  literal: fc.oneof(
    fc.constant('0'),
    fc.tuple(sign, digits(precision - scale), digits(scale)).map(([s, whole, part]) => `'${s}0${whole}.${part}0'`),
  ),
  select: asText,
}));

const day = fc.tuple(between(1000, 9999), between(0, 12), between(0, 28)).map((parts) => parts.join('-'));
const clock = (hours: number) => fc.tuple(between(0, hours), between(0, 59), between(0, 59)).map((p) => p.join(':'));
const temporals = [0, 1, 2, 3, 4, 5, 6].flatMap((scale) => {
  const withFraction = (whole: fc.Arbitrary<string>) => fc.tuple(whole, digits(scale)).map(([w, f]) => `'${w}.${f}0'`);
  const zero = fc.constant("'0000-00-00 00:00:00'");
  const instant = between(1, 2 ** 31 - 1).map((s) => new Date(s * 1000).toISOString().slice(0, 19).replace('T', ' '));
  const span = fc.tuple(sign, fc.oneof(clock(837), fc.constant('0:0:1'), fc.constant('0:0:0'))).map((p) => p.join(''));
  return [
    { type: `TIME(${scale})`, literal: withFraction(span) },
    {
      type: `DATETIME(${scale})`,
      literal: fc.oneof(zero, withFraction(fc.tuple(day, clock(23)).map((p) => p.join(' ')))),
    },
    { type: `TIMESTAMP(${scale})`, literal: fc.oneof(zero, withFraction(instant)) },
  ].map((column) => ({ ...column, select: asText }));
});

const text = fc.string({ unit: 'binary', maxLength: 40 }).map((value) => `_utf8mb4 ${hex(Buffer.from(value))}`);
const bytes = (maxLength: number) => fc.uint8Array({ maxLength, size: 'max' }).map(hex);
const strings = [
  ...['utf8mb4', 'latin1', 'utf16', 'utf32', 'gbk', 'sjis'].flatMap((charset) =>
    ['CHAR(200)', 'VARCHAR(50)', 'TEXT'].map((type) => ({ type: `${type} CHARACTER SET ${charset}`, literal: text })),
  ),
  ...['BINARY(9)', 'VARBINARY(9)', 'TINYBLOB'].map((type) => ({ type, literal: bytes(9) })),
  ...['VARBINARY(300)', 'MEDIUMBLOB', 'LONGBLOB'].map((type) => ({ type, literal: bytes(300) })),
  { type: 'GEOMETRY', literal: between(-99, 99).map((x) => `ST_GeomFromText('LINESTRING(${x} 1,2 3)')`) },
  { type: 'POINT', literal: between(-99, 99).map((x) => `POINT(${x}, 0.5)`) },
].map((column) => ({ ...column, select: asHex }));

const labels = (count: number) => Array.from({ length: count }, (_, index) => `'é${index}'`).join();
const bitFields = [
  ...[1, 7, 8, 33, 64].map((width) => ({ type: `BIT(${width})`, literal: fc.bigInt(0n, (1n << BigInt(width)) - 1n) })),
  ...[3, 20, 64].map((width) => ({
    type: `SET(${labels(width)})`,
    literal: fc.bigInt(0n, (1n << BigInt(width)) - 1n),
  })),
  ...[2, 300].map((count) => ({ type: `ENUM(${labels(count)}) CHARACTER SET latin1`, literal: between(0, count) })),
  { type: 'YEAR', literal: fc.oneof(fc.constant(0), between(1901, 2155)) },
].map(({ type, literal }) => ({ type, literal: (literal as fc.Arbitrary<unknown>).map(String), select: asNumber }));

const finite = { noNaN: true, noDefaultInfinity: true };
const floats = [
  { type: 'FLOAT', literal: fc.float(finite), select: (name: string) => `CAST(${name} AS DOUBLE)` },
  { type: 'DOUBLE', literal: fc.double(finite), select: (name: string) => name },
].map((column) => ({ ...column, literal: column.literal.map((value) => value.toExponential()) }));

export const COMMON_COLUMNS: ColumnCase[] = [
  ...integers,
  ...decimals,
  ...temporals,
  ...strings,
  ...bitFields,
  ...floats,
  {
    type: 'DATE',
    literal: fc.oneof(
      fc.constant('0'),
      day.map((value) => `'${value}'`),
    ),
    select: asText,
  },
];

export const MARIADB_COLUMNS: ColumnCase[] = ['VARCHAR(255) COMPRESSED CHARACTER SET latin1', 'BLOB COMPRESSED'].map(
  (type) => ({ type, literal: between(0, 120).map((count) => `REPEAT('ab', ${count})`), select: asHex }),
);

export const VECTOR_COLUMN: ColumnCase = {
  type: 'VECTOR(2)',
  literal: between(-9, 9).map((x) => `STRING_TO_VECTOR('[${x},1.5]')`),
  select: asHex,
};
