import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { Block } from './block.ts';
import { type Disk, type DiskFile, unlessMissing, withFile } from './disk.ts';

const INDEX_VERSION = 1;
const SECTION_HEADER_LENGTH = 8;
/** Enough for an ordinary summary, so that start-up needs one read per file. */
const FIRST_READ_LENGTH = 2048;

/** What start-up needs to know of a file. Times are epoch milliseconds. */
export interface FileSummary {
  name: string;
  /** The Format_description event, in base64. */
  format: string;
  /** The bytes that the index covers, and the GTID state before and after them. */
  size: number;
  startState: string;
  endState: string;
  minTime: number | null;
  maxTime: number | null;
  /** By the relay's clock; null while the file is open. */
  sealedAt: number | null;
  /** The name of the file that the source sent next, where known. */
  next: string | null;
  /** Only the archive has the bytes. */
  archived?: boolean;
}

export interface FileIndex {
  summary: FileSummary;
  blocks: Block[];
}

/** Hidden, so that `mysqlbinlog bin.*` sees binlog files alone. */
export function indexPath(directory: string, name: string): string {
  return join(directory, `.${name}.idx`);
}

export function nameOfIndexed(entry: string): string | undefined {
  return /^\.(.+)\.idx$/.exec(entry)?.[1];
}

/** Section: length (4) | CRC32 (4) | JSON */
function encodeSection(value: unknown): Buffer {
  const section = Buffer.from(' '.repeat(SECTION_HEADER_LENGTH) + JSON.stringify(value));
  section.writeUInt32LE(section.length - SECTION_HEADER_LENGTH, 0);
  section.writeUInt32LE(crc32(section.subarray(SECTION_HEADER_LENGTH)), 4);
  return section;
}

function sectionLength(bytes: Buffer): number {
  return SECTION_HEADER_LENGTH + (bytes.length < SECTION_HEADER_LENGTH ? 0 : bytes.readUInt32LE());
}

function decodeSection(bytes: Buffer): unknown {
  const length = sectionLength(bytes);
  if (length === SECTION_HEADER_LENGTH || length > bytes.length) return undefined;
  const json = bytes.subarray(SECTION_HEADER_LENGTH, length);
  return crc32(json) === bytes.readUInt32LE(4) ? JSON.parse(json.toString()) : undefined;
}

function decodeSummary(bytes: Buffer): FileSummary | undefined {
  const section = decodeSection(bytes) as { version: number; summary: FileSummary } | undefined;
  return section?.version === INDEX_VERSION ? section.summary : undefined;
}

/** Two sections: the summary, then the blocks. */
export function encodeIndex({ summary, blocks }: FileIndex): Buffer {
  return Buffer.concat([encodeSection({ version: INDEX_VERSION, summary }), encodeSection(blocks)]);
}

/** Undefined for an index that is damaged or of another version: it can always be built again. */
export function decodeIndex(bytes: Buffer): FileIndex | undefined {
  const summary = decodeSummary(bytes);
  const blocks = decodeSection(bytes.subarray(sectionLength(bytes))) as Block[] | undefined;
  return summary && blocks && { summary, blocks };
}

async function readStart(file: DiskFile, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, await file.read(bytes, 0));
}

export function readSummary(disk: Disk, path: string): Promise<FileSummary | undefined> {
  return unlessMissing(
    withFile(disk.open(path, 'read', 'metadata'), async (file) => {
      const start = await readStart(file, FIRST_READ_LENGTH);
      const length = sectionLength(start);
      return decodeSummary(length <= start.length ? start : await readStart(file, Math.min(length, await file.size())));
    }),
  );
}

export function readIndex(disk: Disk, path: string): Promise<FileIndex | undefined> {
  return unlessMissing(
    withFile(disk.open(path, 'read', 'metadata'), async (file) =>
      decodeIndex(await readStart(file, await file.size())),
    ),
  );
}

type TimeRange = Pick<Block, 'minTime' | 'maxTime'>;

export function timeRange(blocks: readonly TimeRange[]): TimeRange {
  let minTime: number | null = null;
  let maxTime: number | null = null;
  for (const block of blocks) {
    if (block.minTime !== null) minTime = Math.min(minTime ?? block.minTime, block.minTime);
    if (block.maxTime !== null) maxTime = Math.max(maxTime ?? block.maxTime, block.maxTime);
  }
  return { minTime, maxTime };
}
