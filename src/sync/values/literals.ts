import { jsonText } from '../../binlog/rows/json-text.ts';
import type { JsonValue } from '../../binlog/rows/types.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import type { Cell, Field, TableName } from './cells.ts';
import { LARGEST_SIGNED_IN_TEXT } from './json.ts';

/** Printable ASCII but for ' \ and ~: the same bytes in every ASCII-based character set, and nothing to escape. */
const PLAIN = /^[ -&(-[\]-}]*$/;
const NOT_ASCII_BASED: ReadonlySet<string> = new Set(['ucs2', 'utf16', 'utf16le', 'utf32', 'swe7']);
const DECIMAL = /^-?\d+(\.\d+)?$/;
const JSON_CASTS = { date: 'DATE', time: 'TIME(6)', datetime: 'DATETIME(6)', timestamp: 'DATETIME(6)' } as const;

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

/** An expression that MySQL turns into this very document. */
export function jsonExpression(node: JsonValue): string {
  return `CAST(${survivesText(node) ? textLiteral(jsonText(node)) : typedExpression(node)} AS JSON)`;
}

function typedExpression(node: JsonValue): string {
  const nested = (child: JsonValue): string => (survivesText(child) ? jsonExpression(child) : typedExpression(child));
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
      return bytesLiteral(node.value, 'binary');
    case 'date':
    case 'time':
    case 'datetime':
    case 'timestamp':
      return `CAST(${textLiteral(node.value)} AS ${JSON_CASTS[node.type]})`;
    default:
      return textLiteral(jsonText(node));
  }
}
