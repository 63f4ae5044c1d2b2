import { ColumnType } from '../../binlog/rows/columns.ts';
import { jsonText } from '../../binlog/rows/json-text.ts';
import type { JsonValue } from '../../binlog/rows/types.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import { SyncError } from '../errors.ts';
import type { Cell, Field, TableName } from './cells.ts';
import { LARGEST_SIGNED_IN_TEXT } from './json.ts';

/** Printable ASCII but for ' \ and ~: the same bytes in every ASCII-based character set, and nothing to escape. */
const PLAIN = /^[ -&(-[\]-}]*$/;
const NOT_ASCII_BASED: ReadonlySet<string> = new Set(['ucs2', 'utf16', 'utf16le', 'utf32', 'swe7']);
const DECIMAL = /^-?\d+(\.\d+)?$/;
const JSON_CASTS = { date: 'DATE', datetime: 'DATETIME(6)' } as const;
/** By the number of the column type that a binary value inside JSON came from. */
const BLOB_TYPES: Readonly<Record<number, string>> = {
  249: 'TINYBLOB',
  250: 'MEDIUMBLOB',
  251: 'LONGBLOB',
  252: 'BLOB',
};

export const isAsciiBased = (charset: string): boolean => !NOT_ASCII_BASED.has(charset);

export function quoteTable({ database, table }: TableName): string {
  return `${quoteIdentifier(database)}.${quoteIdentifier(table)}`;
}

/** Anything but plain text goes as hex, so that no value can end its literal, whatever the SQL mode. */
export function textLiteral(text: string): string {
  return PLAIN.test(text) ? `'${text}'` : `_utf8mb4 X'${Buffer.from(text).toString('hex')}'`;
}

export function bytesLiteral(bytes: Buffer, charset: string): string {
  if (charset === 'binary') return `X'${bytes.toString('hex')}'`;
  const text = bytes.toString('latin1');
  return isAsciiBased(charset) && PLAIN.test(text) ? `'${text}'` : `_${charset} X'${bytes.toString('hex')}'`;
}

/** With an exponent it is read as a double, not as a decimal. */
function doubleLiteral(value: number): string {
  return Object.is(value, -0) ? '-0e0' : value.toExponential();
}

/** A JSON tree comes out as its text; see `jsonExpression`. */
export function literal(cell: Cell, field: Field): string {
  if (cell === null) return 'NULL';
  if (typeof cell === 'number') return field.kind === 'float' ? doubleLiteral(cell) : String(cell);
  if (typeof cell === 'bigint') return String(cell);
  if (typeof cell === 'string') return field.kind === 'number' && DECIMAL.test(cell) ? cell : textLiteral(cell);
  return Buffer.isBuffer(cell) ? bytesLiteral(cell, field.charset) : textLiteral(jsonText(cell));
}

/** Whether MySQL reads the node's text back as the same types and values. */
export function survivesText(node: JsonValue): boolean {
  switch (node.type) {
    case 'array':
      return node.items.every(survivesText);
    case 'object':
      return [...node.members.values()].every(survivesText);
    case 'integer':
      return node.value <= LARGEST_SIGNED_IN_TEXT;
    case 'unsigned':
      return node.value > LARGEST_SIGNED_IN_TEXT;
    default:
      return node.type === 'null' || node.type === 'boolean' || node.type === 'string';
  }
}

/** An expression that MySQL turns into this very document. `column` names it in an error. */
export function jsonExpression(node: JsonValue, column: string): string {
  return `CAST(${survivesText(node) ? textLiteral(jsonText(node)) : typedExpression(node, column)} AS JSON)`;
}

function typedExpression(node: JsonValue, column: string): string {
  const nested = (child: JsonValue): string =>
    survivesText(child) ? jsonExpression(child, column) : typedExpression(child, column);
  switch (node.type) {
    case 'array':
      return `JSON_ARRAY(${node.items.map(nested).join()})`;
    case 'object':
      return `JSON_OBJECT(${[...node.members].map(([key, value]) => `${textLiteral(key)},${nested(value)}`).join()})`;
    case 'integer':
      return `CAST(${node.value} AS SIGNED)`;
    case 'unsigned':
      return `CAST(${node.value} AS UNSIGNED)`;
    case 'double':
      return doubleLiteral(node.value);
    case 'decimal':
      return `CAST(${textLiteral(node.value)} AS DECIMAL(${Math.min(65, node.precision)},${node.scale}))`;
    case 'opaque':
      return opaqueExpression(node.columnType, node.value, column);
    case 'timestamp':
      return throughColumn(textLiteral(node.value), 'TIMESTAMP(6)');
    case 'time':
      return `CAST(${timeText(node.value)} AS TIME(6))`;
    case 'date':
    case 'datetime':
      return `CAST(${textLiteral(node.value)} AS ${JSON_CASTS[node.type]})`;
    default:
      return textLiteral(jsonText(node));
  }
}

/** Putting a TIME into JSON, MySQL 8 counts each 32 hours as 24. A server that does so is given the hours it loses. */
function timeText(time: string): string {
  if (Math.abs(Number.parseInt(time, 10)) < 32) return textLiteral(time);
  const padded = time.replace(/\d+/, (hours) => String(Number(hours) + 8 * Math.ceil((Number(hours) - 31) / 24)));
  const keepsHours = "CAST(CAST(TIME'32:00:00' AS JSON) AS CHAR) LIKE '_32%'";
  return `IF(${keepsHours},${textLiteral(time)},${textLiteral(padded)})`;
}

function opaqueExpression(columnType: number, bytes: Buffer, column: string): string {
  const hex = bytesLiteral(bytes, 'binary');
  if (columnType === ColumnType.VARCHAR) return hex;
  if (columnType === ColumnType.BIT) return throughColumn(`CAST(${hex} AS UNSIGNED)`, `BIT(${8 * bytes.length})`);
  const type = columnType === ColumnType.STRING ? `BINARY(${bytes.length})` : BLOB_TYPES[columnType];
  if (type) return throughColumn(hex, type);
  const problem = `The JSON column ${column} holds a binary value of type ${columnType}, which no SQL can write.`;
  throw new SyncError('SYNC_UNSAFE_TABLE', `${problem} Exclude the column in the rules.`);
}

/** Some types get into JSON only from a column, as no CAST gives them. */
function throughColumn(value: string, type: string): string {
  const columns = `COLUMNS (v ${type} PATH '$' ERROR ON ERROR)`;
  return `(SELECT CAST(v AS JSON) FROM JSON_TABLE(JSON_ARRAY(${value}),'$[0]' ${columns}) t)`;
}
