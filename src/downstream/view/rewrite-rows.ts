import { encodeBitmap, hasBit } from '../../binlog/rows/bitmap.ts';
import { encodePacked } from '../../binlog/rows/reader.ts';
import { ABSENT_CELL, hasDiffBit, ImageCursor, PARTIAL_JSON_OPTION } from '../../binlog/rows/row-images.ts';
import type { RowsEvent } from '../../binlog/rows/types.ts';
import { CannotFilter } from '../../rules/errors.ts';
import type { ColumnPlan } from './table-plans.ts';

/**
 * A rows event from its column count on, without the excluded columns and with NULL in the masked ones, in before
 * and after images alike. `undefined` for an update that sets only excluded columns.
 */
export function rewriteRows(event: RowsEvent, { map, rules }: ColumnPlan): Buffer[] | undefined {
  const kept = rules.flatMap((rule, index) => (rule ? [index] : []));
  const keptBits = (bitmap: Buffer | undefined): boolean[] | undefined => bitmap && kept.map((i) => hasBit(bitmap, i));
  const before = keptBits(event.beforeColumns);
  const after = keptBits(event.afterColumns);
  if (before && after?.includes(true) === false) return undefined;
  if ((before ?? after)?.includes(true) === false) {
    throw new CannotFilter('a row image holds only excluded columns; set binlog_row_image=FULL on the source');
  }

  const cursor = new ImageCursor(event, map);
  // An image can only shrink.
  const images = Buffer.allocUnsafe(event.images.length);
  let length = 0;
  const append = (bytes: Buffer, start = 0, end = bytes.length): void => {
    length += bytes.copy(images, length, start, end);
  };
  const hasValue = (index: number): boolean => (cursor.starts[index] ?? ABSENT_CELL) >= 0 && !rules[index]?.masked;

  const writeOptions = (): void => {
    const jsonColumns = kept.filter((index) => map.columns[index] && hasDiffBit(map.columns[index]));
    const diffs = jsonColumns.map((index) => hasValue(index) && cursor.diffColumns.includes(index));
    append(encodePacked(diffs.includes(true) ? PARTIAL_JSON_OPTION : 0));
    if (diffs.includes(true)) append(encodeBitmap(diffs));
  };
  const writeImage = (): void => {
    const present = kept.filter((index) => cursor.starts[index] !== ABSENT_CELL);
    append(encodeBitmap(present.map((index) => !hasValue(index))));
    for (const index of present) if (hasValue(index)) append(event.images, cursor.starts[index], cursor.ends[index]);
  };

  while (!cursor.done) {
    if (cursor.read('before')) writeImage();
    if (!cursor.read('after')) continue;
    if (event.partialJson) writeOptions();
    writeImage();
  }
  const bitmaps = [before, after].flatMap((bits) => (bits ? [encodeBitmap(bits)] : []));
  return [encodePacked(kept.length), ...bitmaps, images.subarray(0, length)];
}
