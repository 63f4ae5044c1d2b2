import { join } from 'node:path';
import { BINLOG_MAGIC, EventType, eventType } from '../binlog/event.ts';
import type { GtidState } from '../binlog/gtid.ts';
import { eventStarts, MAX_BLOCK_LENGTH } from './block.ts';
import { type DiskFile, withFile } from './disk.ts';
import { FileWriter, type WriterPlace } from './file-writer.ts';
import { indexPath, readIndex } from './index-file.ts';
import { scanFile, scannerFrom } from './scan-file.ts';

/** Power loss leaves zeros in whole sectors; a shorter run at the end of a file is taken to be data. */
const MIN_ZERO_FILL = 16;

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
      if ((index?.blocks.at(-1)?.offset ?? 0) > boundary) await disk.remove(indexPath(timeline.directory, name));
      if (size > boundary) await file.truncate(boundary);
      if (boundary === BINLOG_MAGIC.length) {
        await file.truncate(0);
        await file.write([BINLOG_MAGIC], 0);
      }
      // What a killed relay wrote may still be only in the page cache.
      await file.sync();
      await disk.syncDirectory(timeline.directory);
    }
    writer.attach(file);
    return writer;
  } catch (error) {
    await file.close();
    throw error;
  }
}
