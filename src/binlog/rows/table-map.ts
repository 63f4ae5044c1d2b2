import { EVENT_HEADER_LENGTH } from '../event.ts';
import { bitmapLength, encodeBitmap, hasBit } from './bitmap.ts';
import { readColumn } from './columns.ts';
import { encodeOptionalMetadata, readOptionalMetadata } from './optional-metadata.ts';
import { encodePacked, Reader } from './reader.ts';
import type { RowDialect, TableMap } from './types.ts';

// TABLE_MAP: header | table id (6) | flags (2) | database | table | packed column count | a type byte each |
//            packed length, metadata | nullable bitmap | optional metadata | CRC32
// A name is: length (1) | UTF-8 | NUL. Rows events start with the same table id and flags.

export const TABLE_ID_LENGTH = 6;
export const TABLE_FLAGS_OFFSET = EVENT_HEADER_LENGTH + TABLE_ID_LENGTH;
export const TABLE_NAMES_OFFSET = TABLE_FLAGS_OFFSET + 2;

/** Of a Table_map or a rows event that starts at `start`. */
export function tableIdOf(bytes: Buffer, start = 0): number {
  return bytes.readUIntLE(start + EVENT_HEADER_LENGTH, TABLE_ID_LENGTH);
}

/** Reads no further than the names, so it also works for tables whose columns cannot be read. */
export function decodeTableNames(event: Buffer): { database: string; table: string; end: number } {
  const reader = new Reader(event, 'a Table_map', TABLE_NAMES_OFFSET);
  const readName = (): string =>
    reader
      .bytes(reader.uint(1) + 1)
      .toString('utf8')
      .slice(0, -1);
  return { database: readName(), table: readName(), end: reader.offset };
}

export function decodeTableMap(event: Buffer, checksumLength: number, dialect: RowDialect): TableMap {
  const { database, table, end } = decodeTableNames(event);
  // A copy, so that a remembered map does not hold on to the block that it came in.
  const reader = new Reader(Buffer.from(event.subarray(end, event.length - checksumLength)), 'a Table_map');
  const types = reader.bytes(reader.packed());
  const metadata = new Reader(reader.bytes(reader.packed()), "a Table_map's column metadata");
  const columns = Array.from(types, (type) => readColumn(type, metadata, dialect));
  if (!metadata.done) throw metadata.malformed('is longer than its columns need');

  const nullable = reader.bytes(bitmapLength(columns.length));
  for (const [index, column] of columns.entries()) column.nullable = hasBit(nullable, index);
  const primaryKey = readOptionalMetadata(reader, columns, dialect);

  return {
    tableId: tableIdOf(event),
    flags: event.readUInt16LE(TABLE_FLAGS_OFFSET),
    database,
    table,
    columns,
    primaryKey,
    hasFullMetadata: columns.every((column) => column.name !== undefined),
  };
}

export function encodeTableNames(database: string, table: string): Buffer {
  const name = (text: string): Buffer[] => [Buffer.of(Buffer.byteLength(text)), Buffer.from(`${text}\0`)];
  return Buffer.concat([...name(database), ...name(table)]);
}

/** What follows the names in a Table_map with full metadata. */
export function encodeTableColumns(map: Pick<TableMap, 'columns' | 'primaryKey'>, dialect: RowDialect): Buffer {
  const { columns, primaryKey } = map;
  const metadata = Buffer.concat(columns.map((column) => column.metadata));
  return Buffer.concat([
    encodePacked(columns.length),
    Buffer.from(columns.map((column) => column.loggedType)),
    encodePacked(metadata.length),
    metadata,
    encodeBitmap(columns.map((column) => column.nullable)),
    encodeOptionalMetadata(columns, primaryKey, dialect),
  ]);
}
