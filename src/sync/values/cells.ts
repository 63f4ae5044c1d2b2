import { jsonText } from '../../binlog/rows/json-text.ts';
import type { JsonValue, Value } from '../../binlog/rows/types.ts';

/** A value from the binlog or from a SELECT. ENUM and SET are their labels; ENUM's invalid value is the number 0. */
export type Cell = Value;

export type FieldKind = 'number' | 'float' | 'temporal' | 'enum' | 'text' | 'bytes' | 'json';

export interface Field {
  readonly name: string;
  readonly kind: FieldKind;
  /** Of the bytes in its cells; `binary` unless they are text. */
  readonly charset: string;
  /** Fractional digits. */
  readonly scale: number;
  /** Always NULL, whatever the source holds. */
  readonly masked?: boolean;
}

export interface TableName {
  readonly database: string;
  readonly table: string;
}

/** A table's name and the meaning of each cell in its rows. */
export interface Shape extends TableName {
  readonly fields: readonly Field[];
}

export const nameOf = ({ database, table }: TableName): string => `${database}.${table}`;

/** For maps: unlike `nameOf`, it cannot be confused by a dot in a name. Without a table, it is the database's key. */
export const tableKey = ({ database, table = '' }: { database: string; table?: string }): string =>
  `${database}\0${table}`;

export function isJson(cell: Cell): cell is JsonValue {
  return typeof cell === 'object' && cell !== null && !Buffer.isBuffer(cell);
}

export const isUtf8 = (charset: string): boolean => charset.startsWith('utf8') || charset === 'ascii';

/** The value as a person or a row module expects it. Text in a rarer character set stays a Buffer. */
export function plainValue(cell: Cell, { charset }: Field): Exclude<Cell, JsonValue> {
  if (isJson(cell)) return jsonText(cell);
  if (!Buffer.isBuffer(cell)) return cell;
  if (isUtf8(charset)) return cell.toString();
  return charset === 'latin1' ? new TextDecoder('windows-1252').decode(cell) : cell;
}

const SHOWN_LENGTH = 200;

function showCell(cell: Cell, field: Field): string {
  const value = plainValue(cell, field);
  if (value === null) return 'NULL';
  if (typeof value === 'number' || typeof value === 'bigint' || field.kind === 'number') return String(value);
  const rest = value.length > SHOWN_LENGTH ? `... (length ${value.length})` : '';
  if (typeof value === 'string') return JSON.stringify(value.slice(0, SHOWN_LENGTH)) + rest;
  return `0x${value.toString('hex', 0, SHOWN_LENGTH)}${rest}`;
}

/** `id=1, name="Ada"`, with long values cut. */
export function showRow(fields: readonly Field[], row: readonly Cell[] | undefined): string {
  return row ? fields.map((field, i) => `${field.name}=${showCell(row[i] ?? null, field)}`).join(', ') : '(no row)';
}
