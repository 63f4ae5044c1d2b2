import { EventType, eventType } from '../event.ts';
import { bitmapLength } from './bitmap.ts';
import { inflateField } from './compressed.ts';
import { Reader } from './reader.ts';
import { TABLE_ID_LENGTH } from './table-map.ts';
import type { RowsAction, RowsEvent } from './types.ts';

interface Format {
  readonly action: RowsAction;
  readonly hasExtraData: boolean;
  readonly compressed: boolean;
  /** The type of the same event without compression. */
  readonly plainType: number;
}

const { PartialUpdateRows } = EventType;

/** Each family numbers its write, update and delete events in a row. */
const FORMATS = new Map<number, Format>([
  ...(['insert', 'update', 'delete'] as const).flatMap((action, step): [number, Format][] => {
    const v1 = { action, hasExtraData: false, compressed: false, plainType: EventType.WriteRowsV1 + step };
    const v2 = { action, hasExtraData: true, compressed: false, plainType: EventType.WriteRows + step };
    return [
      [v1.plainType, v1],
      [v2.plainType, v2],
      [EventType.CompressedWriteRowsV1 + step, { ...v1, compressed: true }],
      [EventType.CompressedWriteRows + step, { ...v2, compressed: true }],
    ];
  }),
  [PartialUpdateRows, { action: 'update', hasExtraData: true, compressed: false, plainType: PartialUpdateRows }],
]);

export function isRowsEvent(type: number): boolean {
  return FORMATS.has(type);
}

export function rowsFormat(type: number): Format | undefined {
  return FORMATS.get(type);
}

/**
 * ROWS: header | table id (6) | flags (2) | v2: extra data, led by its length (2, itself included) |
 *       packed column count | a column bitmap for each kind of image | images, compressed or not | CRC32
 */
export function decodeRowsEvent(event: Buffer, checksumLength: number): RowsEvent {
  const reader = Reader.ofBody(event, checksumLength, 'a rows event');
  const type = eventType(event);
  const format = FORMATS.get(type);
  if (!format) throw reader.malformed(`cannot have type ${type}`);

  const { action } = format;
  const tableId = reader.uint(TABLE_ID_LENGTH);
  const flags = reader.uint(2);
  if (format.hasExtraData) reader.skip(Math.max(0, reader.uint(2) - 2));
  const columnsAt = reader.offset;
  const columnCount = reader.packed();
  const beforeColumns = action === 'insert' ? undefined : reader.bytes(bitmapLength(columnCount));
  const afterColumns = action === 'delete' ? undefined : reader.bytes(bitmapLength(columnCount));
  const images = format.compressed ? inflateField(reader.rest()) : reader.rest();
  const partialJson = type === PartialUpdateRows;
  return { action, tableId, flags, columnCount, columnsAt, beforeColumns, afterColumns, partialJson, images };
}
