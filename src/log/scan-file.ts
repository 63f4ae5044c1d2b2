import { decodeFormatDescription } from '../binlog/control-events.ts';
import { BINLOG_MAGIC } from '../binlog/event.ts';
import type { Flavor } from '../binlog/flavor.ts';
import type { GtidState } from '../binlog/gtid.ts';
import { type Block, damagedStretch, MAX_BLOCK_LENGTH } from './block.ts';
import type { DiskFile } from './disk.ts';
import { BadEvent } from './errors.ts';
import { blockBuffers, FileScanner, type ScanStart } from './file-scanner.ts';
import { type FileIndex, type FileSummary, timeRange } from './index-file.ts';

/** Feeds a stored file to a scanner, from where the scanner stands up to `size`. Gives what stopped it, if anything. */
export async function scanFile(file: DiskFile, scanner: FileScanner, size: number): Promise<Error | undefined> {
  const chunk = Buffer.allocUnsafe(MAX_BLOCK_LENGTH);
  while (scanner.received < size) {
    const length = await file.read(chunk.subarray(0, size - scanner.received), scanner.received);
    if (length === 0) break;
    try {
      scanner.push(chunk.subarray(0, length));
    } catch (error) {
      if (error instanceof BadEvent) return error;
      throw error;
    }
  }
  return undefined;
}

/** A scanner that keeps no bytes, from the start of a file or from the last state in `index` that lies within `size`. */
export function scannerFrom(flavor: Flavor, previousState: GtidState, index?: FileIndex, size = 0): ScanStart {
  const onBlock = (_block: Block, buffer: Buffer): void => blockBuffers.give(buffer);
  const resumeAt = index?.blocks.findLastIndex((block) => block.state !== undefined && block.offset <= size) ?? -1;
  if (!index || resumeAt < 1) return { flavor, state: previousState, onBlock };
  const format = decodeFormatDescription(Buffer.from(index.summary.format, 'base64'));
  const state = flavor.parseState(index.blocks[resumeAt]!.state!);
  return { flavor, state, resume: { format, blocks: index.blocks.slice(0, resumeAt) }, onBlock };
}

/** The summary of an open file, up to the scanner's boundary. */
export function summarize(name: string, scanner: FileScanner): FileSummary {
  return {
    name,
    format: scanner.format?.event.toString('base64') ?? '',
    size: scanner.boundary,
    startState: scanner.blocks[0]?.state ?? '',
    endState: scanner.state.toString(),
    ...timeRange(scanner.blocks),
    sealedAt: null,
    next: null,
  };
}

/** Indexes a closed file. Whatever follows damage becomes one block with no CRC, which can only be fetched again. */
export async function buildIndex(
  name: string,
  file: DiskFile,
  flavor: Flavor,
  previous: GtidState,
): Promise<FileIndex> {
  const size = Math.max(await file.size(), BINLOG_MAGIC.length);
  const scanner = new FileScanner(scannerFrom(flavor, previous));
  await scanFile(file, scanner, size);
  const blocks = scanner.finishedBlocks();
  const offset = scanner.boundary;
  scanner.dispose();
  if (offset < size || !scanner.format) blocks.push(damagedStretch(offset, size));
  return { summary: { ...summarize(name, scanner), size, sealedAt: Date.now() }, blocks };
}
