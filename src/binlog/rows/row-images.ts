import { bitmapLength, hasBit } from './bitmap.ts';
import { ColumnType } from './columns.ts';
import { UnreadableRows } from './errors.ts';
import { applyJsonDiffs } from './json-diff.ts';
import { Reader } from './reader.ts';
import type { Column, JsonValue, Row, RowChange, RowsEvent, TableMap } from './types.ts';
import { decodeValue } from './values.ts';

/** The one option that an after image can have. */
export const PARTIAL_JSON_OPTION = 1;

/** Stands in `ImageCursor.starts` for a cell that has no bytes. */
const NULL_CELL = -1;
export const ABSENT_CELL = -2;

/**
 * Finds the cells of each image of a rows event, without decoding them.
 * image: [options, bitmap of the JSON columns that hold changes] | NULL bitmap of the columns present | cells
 */
export class ImageCursor {
  /** By column, where its cell lies in the event's `images`. Valid until the next `read`. */
  readonly starts: number[] = [];
  readonly ends: number[] = [];
  /** The columns of the current image that hold changes in place of a value. */
  readonly diffColumns: number[] = [];
  readonly #columns: readonly Column[];
  readonly #event: RowsEvent;
  readonly #reader: Reader;

  constructor(event: RowsEvent, map: TableMap) {
    this.#columns = map.columns;
    this.#event = event;
    this.#reader = new Reader(event.images, 'a row image');
    if (event.columnCount !== map.columns.length) {
      throw this.#reader.malformed(`has ${event.columnCount} columns where its table has ${map.columns.length}`);
    }
    const hasCells = [event.beforeColumns, event.afterColumns].some((bitmap) => bitmap && this.#count(bitmap) > 0);
    if (!hasCells && !this.done) throw this.#reader.malformed('has bytes but no columns');
  }

  get done(): boolean {
    return this.#reader.done;
  }

  /** Steps to the next image, if the event has images of that kind. */
  read(kind: 'before' | 'after'): boolean {
    const present = kind === 'before' ? this.#event.beforeColumns : this.#event.afterColumns;
    if (!present) return false;
    const reader = this.#reader;
    if (this.#event.partialJson) this.#readOptions(kind);

    const nulls = reader.skip(bitmapLength(this.#count(present)));
    let nullBit = 0;
    this.#columns.forEach((column, index) => {
      if (!hasBit(present, index)) this.starts[index] = ABSENT_CELL;
      else if (hasBit(reader.buffer, nullBit++, nulls)) this.starts[index] = NULL_CELL;
      else {
        this.starts[index] = reader.offset;
        reader.skip(column.lengthBytes > 0 ? reader.uint(column.lengthBytes) : column.fixedSize);
      }
      this.ends[index] = reader.offset;
    });
    return true;
  }

  #count(present: Buffer): number {
    let count = 0;
    for (let index = 0; index < this.#columns.length; index++) if (hasBit(present, index)) count++;
    return count;
  }

  #readOptions(kind: 'before' | 'after'): void {
    this.diffColumns.length = 0;
    const options = kind === 'after' ? this.#reader.packed() : 0;
    if (options === 0) return;
    if (options !== PARTIAL_JSON_OPTION) throw new UnreadableRows(`row value options ${options} are unknown`);
    const jsonColumns = this.#columns.flatMap((column, index) => (hasDiffBit(column) ? [index] : []));
    const bitmap = this.#reader.bytes(bitmapLength(jsonColumns.length));
    this.diffColumns.push(...jsonColumns.filter((_, bit) => hasBit(bitmap, bit)));
  }
}

/** Whether the column has a bit in an after image's bitmap of partial values, present or not. */
export function hasDiffBit(column: Column): boolean {
  return column.type === ColumnType.JSON;
}

/** Every row of the event. Partial JSON updates come out as whole values. */
export function decodeRows(event: RowsEvent, map: TableMap): RowChange[] {
  const cursor = new ImageCursor(event, map);
  const decodeImage = (before?: Row): Row =>
    map.columns.map((column, index) => {
      const start = cursor.starts[index] ?? ABSENT_CELL;
      const end = cursor.ends[index] ?? 0;
      if (start < 0) return start === NULL_CELL ? null : undefined;
      if (!cursor.diffColumns.includes(index)) return decodeValue(column, event.images, start, end);
      if (!before?.[index]) {
        throw new UnreadableRows('a partial JSON update lacks the value before it; set binlog_row_image=FULL');
      }
      return applyJsonDiffs(before[index] as JsonValue, event.images.subarray(start + column.lengthBytes, end));
    });

  const changes: RowChange[] = [];
  while (!cursor.done) {
    const before = cursor.read('before') ? decodeImage() : undefined;
    const after = cursor.read('after') ? decodeImage(before) : undefined;
    changes.push({ before, after });
  }
  return changes;
}
