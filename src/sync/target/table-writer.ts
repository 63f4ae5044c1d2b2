import { jsonText } from '../../binlog/rows/json-text.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import { SyncError } from '../errors.ts';
import type { Session } from '../server/session.ts';
import { findColumn, PACKED_TYPES, type Table, type TableColumn } from '../server/tables.ts';
import { type Cell, type Field, isJson, nameOf, type Shape } from '../values/cells.ts';
import { isAsciiBased, jsonExpression, literal, quoteTable, survivesText } from '../values/literals.ts';

/** A row as SQL: one expression for each field of the shape. */
export type SqlRow = readonly string[];

/** Rows above this are written one by one, with their values above `STAGED_CELL` sent ahead. */
const LARGE_ROW = 128 * 1024;
/** Above the longest key, since a variable does not compare in the column's collation. */
const STAGED_CELL = 4096;

export interface Alternative {
  readonly key: string;
  readonly sql: string;
}

interface Binding {
  readonly index: number;
  readonly field: Field;
  readonly column: TableColumn;
  readonly quoted: string;
  /** With its database and table. */
  readonly name: string;
}

export function isLargeRow(row: readonly Cell[] | undefined): boolean {
  let bytes = 0;
  for (const cell of row ?? []) {
    if (cell === null || typeof cell === 'number' || typeof cell === 'bigint') continue;
    bytes += isJson(cell) ? jsonText(cell).length : cell.length;
  }
  return bytes > LARGE_ROW;
}

/** Builds the statements that write rows of one shape to one table of the target. */
export class TableWriter {
  readonly table: Table;
  readonly shape: Shape;
  readonly quoted: string;
  /** Rows can be told apart by a unique key without NULLs. */
  readonly keyed: boolean;
  /** The source supplies every column, so deleting a row and inserting it again is the same as updating it. */
  readonly complete: boolean;
  readonly #session: Session;
  readonly #bindings: readonly Binding[];
  readonly #written: readonly Binding[];
  readonly #key: readonly Binding[];
  readonly #integerKey: Binding | undefined;
  readonly #uniqueKeys: readonly (readonly Binding[])[];
  readonly #lookup: readonly Binding[];
  readonly #compared: readonly Binding[];
  readonly #enums: readonly Binding[];

  constructor(session: Session, table: Table, shape: Shape) {
    this.#session = session;
    this.table = table;
    this.shape = shape;
    this.quoted = quoteTable(table);
    this.#bindings = shape.fields.map((field, index) => bind(table, field, index));
    this.#written = this.#bindings.filter(({ column }) => !column.generated);
    const known = this.#bindings.filter(({ field }) => !field.masked);
    this.#uniqueKeys = table.uniqueKeys
      .map((key) => key.map((part) => known.find(({ column }) => column === part)))
      .filter((key): key is Binding[] => !key.includes(undefined));
    this.#key = this.#uniqueKeys.find((key) => key.every(({ column }) => !column.nullable)) ?? [];
    this.keyed = this.#key.length > 0;
    this.#integerKey = this.#key.length === 1 ? this.#key.find(isInteger) : undefined;
    this.complete = this.#written.length === table.fields.filter((column) => !column.generated).length;
    const stored = known.filter(({ column }) => !column.generated);
    const searchable = stored.filter(({ column }) => table.indexed.has(column) && /int|char|date/.test(column.type));
    this.#lookup = this.keyed ? this.#key : searchable.filter(({ column }) => !column.type.includes('point'));
    this.#compared = stored.filter((binding) => isText(binding.column) || !this.#lookup.includes(binding));
    this.#enums = this.#bindings.filter(({ field }) => field.kind === 'enum');
  }

  toSql(row: readonly Cell[]): SqlRow {
    return this.#bindings.map((binding) => expression(row[binding.index] ?? null, binding));
  }

  /** As `toSql`, but large values are first put in variables whose names begin with `prefix`. */
  async stage(row: readonly Cell[], prefix: string): Promise<SqlRow> {
    if (!isLargeRow(row)) return this.toSql(row);
    const values: string[] = [];
    for (const binding of this.#bindings) {
      const cell = row[binding.index] ?? null;
      const text = isJson(cell) && (binding.column.kind !== 'json' || survivesText(cell)) ? jsonText(cell) : cell;
      const bytes = typeof text === 'string' ? Buffer.from(text) : text;
      if (!Buffer.isBuffer(bytes) || bytes.length <= STAGED_CELL) {
        values.push(expression(cell, binding));
        continue;
      }
      const variable = `@${prefix}${binding.index}`;
      await this.#session.stage(variable, bytes);
      const charset = bytes === cell ? binding.field.charset : 'utf8mb4';
      values.push(charset === 'binary' ? variable : asColumnType(`CONVERT(${variable} USING ${charset})`, binding));
    }
    return values;
  }

  /** Strict mode refuses the empty value that a lax source stores for an unknown ENUM label. */
  hasInvalidEnum(row: readonly Cell[] | undefined): boolean {
    return row !== undefined && this.#enums.some(({ index }) => row[index] === 0);
  }

  /** Equal for rows with the same key, byte for byte. The target may find more rows equal than these. */
  identity(row: SqlRow): string {
    return this.#key.map(({ index }) => row[index]).join();
  }

  hasKey(row: SqlRow): string {
    return equalities(this.#key, row).join(' AND ');
  }

  /** True of the rows that a unique key would not let stand beside this one. */
  collidesWith(row: SqlRow): string {
    const keys = this.#uniqueKeys.filter((key) => key.every(({ index }) => row[index] !== 'NULL'));
    return keys.map((key) => `(${equalities(key, row).join(' AND ')})`).join(' OR ') || 'FALSE';
  }

  /** True of a row with exactly these values, whatever the collation makes of case and spaces. */
  matches(row: SqlRow): string {
    return this.#allHold(row, equalities(this.#lookup, row));
  }

  /** One row's share of `anyOf`. */
  alternative(row: SqlRow): Alternative {
    if (!this.#integerKey) return { key: '', sql: this.matches(row) };
    const key = row[this.#integerKey.index] ?? 'NULL';
    return { key, sql: `WHEN ${key} THEN ${this.#allHold(row, [])}` };
  }

  /** As `matches`, for several rows with different keys. A CASE costs the server half of what a list of ORs does. */
  anyOf(alternatives: readonly Alternative[]): string {
    const tests = alternatives.map(({ sql }) => sql);
    const column = this.#integerKey?.quoted;
    if (!column) return tests.join(' OR ');
    return `${column} IN (${alternatives.map(({ key }) => key).join()}) AND CASE ${column} ${tests.join(' ')} END`;
  }

  /** The column's quoted name and its value in `row`, if the source supplies it. */
  valueOf(name: string, row: SqlRow): { column: string; value: string } | undefined {
    const wanted = findColumn(this.table, name);
    const binding = this.#bindings.find(({ column, field }) => column === wanted && !field.masked);
    return binding && { column: binding.quoted, value: row[binding.index] ?? 'NULL' };
  }

  tuple(row: SqlRow): string {
    const values = this.#written.length === row.length ? row : this.#written.map(({ index }) => row[index]);
    return `(${values.join()})`;
  }

  insert(tuples: readonly string[]): string {
    return `INSERT INTO ${this.quoted} (${this.#written.map(({ quoted }) => quoted).join()}) VALUES ${tuples.join()}`;
  }

  /** Updates many rows that are known to exist. It assigns the key too, so that hitting another row is an error. */
  overwrite(tuples: readonly string[]): string {
    const { mariadb } = this.#session;
    const assignments = this.#written.map(({ quoted }) =>
      mariadb ? `${quoted}=VALUES(${quoted})` : `${quoted}=binrelay_new.${quoted}`,
    );
    return `${this.insert(tuples)}${mariadb ? '' : ' AS binrelay_new'} ON DUPLICATE KEY UPDATE ${assignments.join()}`;
  }

  /** Assigns every column, changed or not, which keeps ON UPDATE CURRENT_TIMESTAMP from firing. */
  update(row: SqlRow, where: string): string {
    const assignments = this.#written.map(({ quoted, index }) => `${quoted}=${row[index]}`);
    return `UPDATE ${this.quoted} SET ${assignments.join()} WHERE ${where}${this.keyed ? '' : ' LIMIT 1'}`;
  }

  delete(where: string): string {
    return `DELETE FROM ${this.quoted} WHERE ${where}${this.keyed ? '' : ' LIMIT 1'}`;
  }

  count(where: string): string {
    return `SELECT COUNT(*) FROM ${this.quoted} WHERE ${where} FOR UPDATE`;
  }

  /** Affects one row, unless the target's row is not the one that the source changed. */
  change(before: SqlRow | undefined, after: SqlRow | undefined): string {
    if (!before) return this.insert([this.tuple(after ?? [])]);
    return after ? this.update(after, this.matches(before)) : this.delete(this.matches(before));
  }

  #allHold(row: SqlRow, tests: string[]): string {
    for (const binding of this.#compared) tests.push(this.#holds(binding, row[binding.index] ?? 'NULL'));
    return tests.join(' AND ') || 'TRUE';
  }

  #holds({ field, column, quoted }: Binding, value: string): string {
    if (value === 'NULL') return `${quoted} IS NULL`;
    if (column.kind === 'json') {
      // The other flavour, or a dump that filled the target, keeps a document's text but not the types inside it.
      const reparsed = (json: string): string => `CAST(CAST(${json} AS CHAR) AS JSON)`;
      return `(${quoted}=${value} OR ${reparsed(quoted)}=${reparsed(value)})`;
    }
    if (!isText(column) || (column.kind === 'enum' && value === '0')) return `${quoted}=${value}`;
    const sameBytes = value[0] === "'" ? isAsciiBased(column.charset) : value.startsWith(`_${column.charset} `);
    const bytes = sameBytes ? value : `CONVERT(${value} USING ${column.charset})`;
    const test = `CAST(${quoted} AS BINARY)=${bytes}`;
    return field.kind === 'json' && this.#session.mariadb ? `(${test} OR JSON_EQUALS(${quoted},${value}))` : test;
  }
}

function bind(table: Table, field: Field, index: number): Binding {
  const column = findColumn(table, field.name);
  const name = `${nameOf(table)}.${field.name}`;
  if (!column) {
    throw new SyncError('SYNC_UNSAFE_TABLE', `The target has no column ${name}. Add it, or exclude it in the rules.`);
  }
  // Not even strict mode objects to rounding.
  if (column.kind === field.kind && column.scale < field.scale) {
    const problem = `The target's ${name} is ${column.type} and would round the source's ${field.scale} fractional digits.`;
    throw new SyncError('SYNC_UNSAFE_TABLE', `${problem} Widen it.`);
  }
  return { index, field, column, name, quoted: quoteIdentifier(column.name) };
}

function isInteger({ field, column }: Binding): boolean {
  return field.kind === 'number' && column.kind === 'number' && column.type.includes('int');
}

function isText({ charset, type }: TableColumn): boolean {
  return charset !== 'binary' && !PACKED_TYPES.test(type);
}

function asColumnType(value: string, { column }: Binding): string {
  return column.kind === 'json' && value !== 'NULL' ? `CAST(${value} AS JSON)` : value;
}

function expression(cell: Cell, binding: Binding): string {
  if (binding.column.kind === 'json' && isJson(cell)) return jsonExpression(cell, binding.name);
  return asColumnType(literal(cell, binding.field), binding);
}

function equalities(bindings: readonly Binding[], row: SqlRow): string[] {
  return bindings.map(({ quoted, index }) => (row[index] === 'NULL' ? `${quoted} IS NULL` : `${quoted}=${row[index]}`));
}
