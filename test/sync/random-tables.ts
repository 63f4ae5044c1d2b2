import type { Server } from '../support/index.ts';

/** A small seeded generator (mulberry32). */
export class Dice {
  constructor(private state: number) {}

  below(bound: number): number {
    let t = (this.state = (this.state + 0x6d2b79f5) | 0);
    t = Math.imul(t ^ (t >>> 15), t | 1);
    t ^= t + Math.imul(t ^ (t >>> 7), t | 61);
    return Math.floor((((t ^ (t >>> 14)) >>> 0) / 2 ** 32) * bound);
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)]!;
  }

  bytes(length: number): Buffer {
    return Buffer.from(
      Array.from({ length }, () => this.pick([0, 0x20, 0x27, 0x5c, this.below(256), this.below(256)])),
    );
  }

  digits(length: number): string {
    return Array.from({ length }, () => this.below(10)).join('');
  }
}

export interface ColumnType {
  type: string;
  /** SQL for a value. */
  value: (dice: Dice) => string;
  canBeKey?: boolean;
}

const hex = (bytes: Buffer) => `X'${bytes.toString('hex')}'`;
const PIECES = [
  "'",
  '\\',
  '"',
  '`',
  '%',
  '?',
  '\0',
  '\n',
  ' ',
  'a',
  'A',
  'é',
  'ß',
  '€',
  'Ж',
  '表',
  'ソ',
  '😀',
  '/*ccw*/',
  '~',
  ';',
];
const text = (dice: Dice) => Array.from({ length: dice.below(5) }, () => dice.pick(PIECES)).join('');
const utf8 = (value: string) => `CONVERT(${hex(Buffer.from(value))} USING utf8mb4)`;

function integer(name: string, bits: number, unsigned: boolean): ColumnType {
  const [least, span] = [unsigned ? 0n : -(1n << BigInt(bits - 1)), 1n << BigInt(bits)];
  const value = (dice: Dice) =>
    String(least + dice.pick([0n, span - 1n, span / 2n, dice.bytes(8).readBigUInt64LE() % span]));
  return { type: `${name}${unsigned ? ' UNSIGNED' : ''}`, value, canBeKey: true };
}

function decimal(precision: number, scale: number): ColumnType {
  const value = (dice: Dice) =>
    `${dice.pick(['', '-'])}0${dice.digits(dice.below(precision - scale + 1))}.${dice.digits(scale)}0`;
  return { type: `DECIMAL(${precision},${scale})`, value: (dice) => `'${value(dice)}'`, canBeKey: true };
}

function temporal(name: string, digits: number, values: string[]): ColumnType {
  const fraction = (dice: Dice, whole: string) =>
    /^0000|838/.test(whole) || digits === 0 ? '' : `.${dice.digits(digits)}`;
  const value = (dice: Dice, whole = dice.pick(values)) => `'${whole}${fraction(dice, whole)}'`;
  return { type: `${name}(${digits})`, value, canBeKey: true };
}

const oneOf = (type: string, values: string[], canBeKey = false): ColumnType => ({
  type,
  value: (dice) => dice.pick(values),
  canBeKey,
});

const JSON_VALUES = [
  'null',
  '[]',
  '{}',
  '"x"',
  '1',
  '-1.5',
  '{"b": [1, 2.5, true, null, {"é": "😀\\n\\"\'"}], "a": 1e300}',
  '[9223372036854775807, 18446744073709551615, -9223372036854775808, 4294967296, 0.1]',
  '{"__proto__":  1}',
].map(utf8);

const SHAPES = ['POINT(1.5 -2)', 'LINESTRING(0 0,1e10 0.1)', 'POLYGON((0 0,4 0,4 4,0 0))', 'MULTIPOINT(1 1,2 2)'];

/** Every type that both flavours have, with text in each of the character sets. */
export function columnTypes(charsets: string[]): ColumnType[] {
  const widths = { TINYINT: 8, SMALLINT: 16, MEDIUMINT: 24, INT: 32, BIGINT: 64 };
  const labels = Array.from({ length: 64 }, (_, i) => `'s${i}'`).join();
  return [
    ...Object.entries(widths).flatMap(([name, bits]) => [integer(name, bits, false), integer(name, bits, true)]),
    oneOf('INT(8) ZEROFILL', ['0', '42']),
    decimal(65, 30),
    decimal(65, 0),
    decimal(10, 2),
    decimal(9, 9),
    decimal(1, 0),
    oneOf('FLOAT', ['0.1', '3.4028234e38', '-1.17549435e-38', '1e-45', '16777217', '1.2345678', '0']),
    oneOf('FLOAT(7,3)', ['1234.567', '-0.001']),
    oneOf('DOUBLE', ['0.1', '1.7976931348623157e308', '-2.2250738585072014e-308', '5e-324', '0.30000000000000004e0']),
    ...[1, 9, 64].map((bits) => ({ ...integer('', bits, true), type: `BIT(${bits})` })),
    oneOf("ENUM('1','0','it''s','é')", ["'1'", "'0'", "'it''s'", "'é'", "'unknown'"]),
    oneOf("ENUM('','é') CHARACTER SET latin1", ["''", "'é'"], true),
    oneOf("SET('a','b','é')", ["''", "'a'", "'a,b,é'"], true),
    oneOf(`SET(${labels})`, ['0', "'s0,s63'", "'s63'"]),
    oneOf('YEAR', ['0', '1901', '2155'], true),
    oneOf('DATE', ["'0000-00-00'", "'2024-00-00'", "'2023-02-31'", "'1000-01-01'", "'9999-12-31'"], true),
    ...[0, 1, 3, 6].flatMap((digits) => [
      temporal('TIME', digits, ['-838:59:59', '838:59:59', '00:00:00', '-00:00:01', '-12:34:56', '100:00:00']),
      temporal('DATETIME', digits, ['0000-00-00 00:00:00', '1000-01-01 00:00:00', '9999-12-31 23:59:58']),
      temporal('TIMESTAMP', digits, ['0000-00-00 00:00:00', '1970-01-02 00:00:01', '2038-01-18 03:14:06']),
    ]),
    ...['BINARY(6)', 'VARBINARY(300)', 'TINYBLOB', 'BLOB', 'MEDIUMBLOB', 'LONGBLOB'].map((type) => ({
      type,
      value: (dice: Dice) => hex(dice.bytes(dice.below(7))),
      canBeKey: type.includes('BINARY'),
    })),
    ...charsets.map((charset, i) => ({
      type: `${['VARCHAR(40)', 'CHAR(40)', 'TEXT'][i % 3]} CHARACTER SET ${charset}`,
      value: (dice: Dice) => `CONVERT(${utf8(text(dice))} USING ${charset})`,
      canBeKey: i % 3 < 2,
    })),
    { type: 'CHAR(255) CHARACTER SET utf8mb4', value: (dice) => utf8(text(dice)), canBeKey: true },
    oneOf('JSON', JSON_VALUES),
    oneOf(
      'GEOMETRY',
      SHAPES.map((shape) => `ST_GeomFromText('${shape}')`),
    ),
    oneOf('POINT', ["ST_GeomFromText('POINT(1 2)', 3857)", 'POINT(0, 0)']),
  ];
}

export const quote = (name: string) => `\`${name.replaceAll('`', '``')}\``;

export class RandomTable {
  readonly columns: Array<ColumnType & { name: string }>;
  readonly #key: string;
  readonly #keyColumn: string | undefined;

  constructor(
    readonly name: string,
    types: ColumnType[],
    private readonly dice: Dice,
  ) {
    this.columns = types.map((type, i) => ({
      ...type,
      name: quote(`c${i}${dice.pick(['', '', " `?'", 'é', '.*/'])}`),
    }));
    const candidate = this.columns.find(({ canBeKey }) => canBeKey)?.name;
    const kind = candidate ? dice.pick(['PRIMARY KEY', 'PRIMARY KEY', 'UNIQUE', 'KEY', '']) : '';
    this.#key = kind && `, ${kind} (${candidate}, n)`;
    this.#keyColumn = kind === 'PRIMARY KEY' ? candidate : undefined;
  }

  get definition(): string {
    const columns = this.columns.map(
      ({ name, type }) => `${name} ${type} ${name === this.#keyColumn ? 'NOT NULL' : 'NULL'}`,
    );
    const extras = 'n INT NOT NULL, hidden INT INVISIBLE, twice INT AS (n * 2) VIRTUAL, next INT AS (n + 1) STORED';
    return `CREATE TABLE ${this.name} (${columns.join()}, ${extras}${this.#key})`;
  }

  #value({ name, value }: (typeof this.columns)[number]): string {
    return name !== this.#keyColumn && this.dice.below(6) === 0 ? 'NULL' : value(this.dice);
  }

  /** Rows come in twins, which a table without a key keeps both of. */
  insert(count: number): string {
    const row = () =>
      `(${this.columns.map((column) => this.#value(column)).join()},${this.dice.below(8)},${this.dice.below(9)})`;
    const rows = Array.from({ length: count }, row);
    return `INSERT IGNORE INTO ${this.name} (${this.columns.map(({ name }) => name).join()},n,hidden) VALUES ${rows.join()},${rows[0]}`;
  }

  change(): string {
    const { dice } = this;
    const column = dice.pick(this.columns);
    const some = `WHERE n = ${dice.below(8)} LIMIT ${1 + dice.below(3)}`;
    return dice.pick([
      this.insert(2),
      `UPDATE IGNORE ${this.name} SET ${column.name} = ${this.#value(column)} ${some}`,
      `UPDATE IGNORE ${this.name} SET hidden = hidden + 1`,
      `UPDATE IGNORE ${this.name} SET n = ${dice.below(8)} ${some}`,
      `DELETE FROM ${this.name} ${some}`,
    ]);
  }

  /** Every value as the server itself renders it, by a route that sync does not use. */
  async contents(server: Server, acrossFlavors: boolean): Promise<string[]> {
    const render = ({ name, type }: { name: string; type: string }) => {
      if (/^(FLOAT|DOUBLE)/.test(type)) return `CAST(${name} AS DOUBLE)`;
      if (type.startsWith('TIMESTAMP')) return `CONCAT(UNIX_TIMESTAMP(${name}))`;
      if (type.startsWith('ENUM')) return `${name} + 0`;
      if (/^(BIT|GEOMETRY|POINT)/.test(type)) return `HEX(${name})`;
      return type === 'JSON' ? `CAST(${name} AS CHAR)` : `HEX(CONCAT(${name}))`;
    };
    const rows = await server.query(
      `SELECT ${this.columns.map((column, i) => `${render(column)} AS c${i}`).join()}, n, hidden, twice, next FROM ${this.name}`,
    );
    const sortKeys = (_key: string, value: unknown) =>
      value?.constructor === Object
        ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => a.localeCompare(b)))
        : value;
    const normalise = (value: unknown, i: number) =>
      acrossFlavors && this.columns[i]?.type === 'JSON' && value !== null
        ? [JSON.parse(value as string, sortKeys)]
        : value;
    return rows.map((row) => JSON.stringify(Object.values(row).map(normalise))).sort();
  }
}

/** Deals all the types, shuffled, into tables of a few columns. */
export function randomTables(database: string, types: ColumnType[], dice: Dice): RandomTable[] {
  const deck = [...types];
  const tables: RandomTable[] = [];
  while (deck.length > 0) {
    const hand = Array.from(
      { length: Math.min(deck.length, 6 + dice.below(8)) },
      () => deck.splice(dice.below(deck.length), 1)[0]!,
    );
    tables.push(
      new RandomTable(`${database}.${quote(`t${tables.length}${dice.pick(['', " `'?", 'é'])}`)}`, hand, dice),
    );
  }
  return tables;
}
