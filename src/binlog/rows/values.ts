import { BINARY_COLLATION } from './charsets.ts';
import { ColumnType } from './columns.ts';
import { inflateCell } from './compressed.ts';
import { decodeDecimal } from './decimal.ts';
import { decodeJson } from './json.ts';
import {
  decodeDate,
  decodeDatetime,
  decodeOldDatetime,
  decodeOldTime,
  decodeOldTimestamp,
  decodeTime,
  decodeTimestamp,
} from './temporal.ts';
import type { Column, Value } from './types.ts';

/** Decodes the cell at `start` to `end`, its length prefix included. */
export function decodeValue(column: Column, bytes: Buffer, start: number, end: number): Value {
  const { type, scale } = column;
  switch (column.kind) {
    case 'integer':
      return readInteger(bytes, start, end - start, column.unsigned);
    case 'enum':
    case 'set':
      return readInteger(bytes, start, end - start, true);
    case 'bit':
      return narrow(BigInt(`0x${bytes.toString('hex', start, end)}`));
    case 'year': {
      const year = bytes.readUInt8(start);
      return year === 0 ? 0 : 1900 + year;
    }
    case 'float':
      return bytes.readFloatLE(start);
    case 'double':
      return bytes.readDoubleLE(start);
    case 'decimal':
      return decodeDecimal(bytes, start, column.width, scale);
    case 'date':
      return decodeDate(bytes, start);
    case 'time':
      return type === ColumnType.TIME ? decodeOldTime(bytes, start) : decodeTime(bytes, start, scale);
    case 'datetime':
      return type === ColumnType.DATETIME ? decodeOldDatetime(bytes, start) : decodeDatetime(bytes, start, scale);
    case 'timestamp':
      return type === ColumnType.TIMESTAMP ? decodeOldTimestamp(bytes, start) : decodeTimestamp(bytes, start, scale);
    case 'string':
    case 'geometry':
      return decodeBytes(column, bytes.subarray(start + column.lengthBytes, end));
    case 'json':
      return decodeJson(bytes.subarray(start + column.lengthBytes, end));
  }
}

function readInteger(bytes: Buffer, start: number, size: number, unsigned: boolean): number | bigint {
  if (size === 8) return narrow(unsigned ? bytes.readBigUInt64LE(start) : bytes.readBigInt64LE(start));
  return unsigned ? bytes.readUIntLE(start, size) : bytes.readIntLE(start, size);
}

/** Each integer has one form, so that `===` compares them. */
function narrow(value: bigint): number | bigint {
  const number = Number(value);
  return Number.isSafeInteger(number) ? number : value;
}

function decodeBytes(column: Column, bytes: Buffer): Buffer {
  if (column.type === ColumnType.BLOB_COMPRESSED || column.type === ColumnType.VARCHAR_COMPRESSED) {
    return inflateCell(bytes);
  }
  // The log leaves out the zeros that pad a BINARY(n), but they are part of its value.
  const isPadded = column.type === ColumnType.STRING && column.collation === BINARY_COLLATION;
  return isPadded && bytes.length < column.width ? Buffer.concat([bytes], column.width) : bytes;
}
