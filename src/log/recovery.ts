import { join } from 'node:path';
import { BINLOG_MAGIC, EventType, eventType } from '../binlog/event.ts';
import type { GtidState } from '../binlog/gtid.ts';
import { blockEnd, eventStarts, MAX_BLOCK_LENGTH } from './block.ts';
import { type DiskFile, MIN_ZERO_FILL, withFile } from './disk.ts';
import { FileWriter, MAX_UNSYNCED_BYTES, type WriterPlace } from './file-writer.ts';
import { indexPath, readIndex } from './index-file.ts';
import { scanFile, scannerFrom } from './scan-file.ts';

/** Where the run of zeros at the end of a file begins. */
async function startOfZeroFill(file: DiskFile, from: number, size: number): Promise<number> {
  const chunk = Buffer.allocUnsafe(MAX_BLOCK_LENGTH);
  for (let end = size; end > from; end -= chunk.length) {
    const start = Math.max(from, end - chunk.length);
    const bytes = chunk.subarray(0, await file.read(chunk.subarray(0, end - start), start));
    const last = bytes.findLastIndex((byte) => byte !== 0);
    if (last >= 0) return start + last + 1;
  }
  return from;
}

async function copyAside(
  { context }: WriterPlace,
  file: DiskFile,
  path: string,
  from: number,
  to: number,
): Promise<void> {
  await withFile(context.disk.open(path, 'create', 'binlog'), async (copy) => {
    const chunk = Buffer.allocUnsafe(MAX_BLOCK_LENGTH);
    for (let at = from; at < to; at += chunk.length) {
      await copy.write([chunk.subarray(0, await file.read(chunk.subarray(0, to - at), at))], at - from);
    }
    await copy.sync();
  });
}

/** Without checksums, zeros in an event's body pass for data. Only an Xid, which often ends in zeros, is harmless. */
function endsInXid({ scanner }: FileWriter): boolean {
  const bytes = scanner.buffer.subarray(0, scanner.openBlock.length);
  const last = eventStarts(scanner.openBlock, bytes).at(-1);
  return last === undefined || eventType(bytes, last) === EventType.Xid;
}

/** Opens the newest file after a stop or a crash, and cuts it back to its last whole transaction. */
export async function recoverFile(place: WriterPlace, previousState: GtidState): Promise<FileWriter> {
  const { context, timeline, name } = place;
  const { disk, logger, readOnly } = context;
  const path = join(timeline.directory, name);
  const file = await disk.open(path, readOnly ? 'read' : 'write', 'binlog');
  try {
    const size = await file.size();
    const dataEnd = await startOfZeroFill(file, BINLOG_MAGIC.length, size);
    const index = await readIndex(disk, indexPath(timeline.directory, name));
    const indexedTo = index?.blocks.at(-1)?.offset ?? 0;
    const scanTo = async (end: number): Promise<[FileWriter, Error | undefined]> => {
      const writer = new FileWriter(place, scannerFrom(timeline.flavor, previousState, index, Math.min(end, dataEnd)));
      return [writer, await scanFile(file, writer.scanner, end)];
    };

    let [writer, damage] = await scanTo(size);
    const endsInFill = writer.scanner.boundary > dataEnd && size - dataEnd >= MIN_ZERO_FILL;
    if (endsInFill && writer.scanner.format?.checksumLength === 0 && !endsInXid(writer))
      [writer, damage] = await scanTo(dataEnd);
    const { scanner } = writer;
    const scanned = scanner.received;
    scanner.rewind();

    if (!readOnly) {
      const { boundary } = scanner;
      if (damage && dataEnd > boundary) {
        // Sound transactions may follow the damage, and if the source is gone this is their only copy.
        const aside = join(timeline.directory, `.${name}.cut-at-${boundary}`);
        await copyAside(place, file, aside, boundary, dataEnd);
        logger.error({ file: name, kept: aside }, `cut the newest file where it is damaged (${damage.message})`);
      } else if (Math.max(size, scanned) > boundary) {
        logger.warn({ file: name, from: size, to: boundary }, 'cut the newest file back to its last whole transaction');
      }
      // An index that reaches past the cut would describe bytes that are about to be replaced.
      if (indexedTo > boundary) await disk.remove(indexPath(timeline.directory, name));
      const kept = boundary > BINLOG_MAGIC.length ? boundary : 0;
      if (size > kept) await file.truncate(kept);
      // What a killed relay wrote may still be only in the page cache.
      await file.sync();
      await disk.syncDirectory(timeline.directory);
    }
    const doubtfulFrom = Math.max(indexedTo <= scanner.boundary ? indexedTo : 0, size - 2 * MAX_UNSYNCED_BYTES);
    writer.attach(
      file,
      scanner.blocks.filter((block) => block.length > 0 && blockEnd(block) > doubtfulFrom),
    );
    return writer;
  } catch (error) {
    await file.close();
    throw error;
  }
}
