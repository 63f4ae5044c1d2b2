import { crc32 } from 'node:zlib';
import { BINLOG_MAGIC, FIRST_EVENT_OFFSET, MalformedEvent } from '../binlog/event.ts';
import { excerpt } from '../binlog/gtid.ts';
import { parseFileName } from '../binlog/position.ts';
import { type Block, blockAt, blockEnd, MAX_BLOCK_LENGTH } from './block.ts';
import { type Disk, type DiskFile, withFile } from './disk.ts';
import { BadEvent } from './errors.ts';
import { FileScanner } from './file-scanner.ts';
import { type FileIndex, readIndex, readSummary } from './index-file.ts';
import type { Log } from './log.ts';
import type { LogFile } from './log-file.ts';
import { scannerFrom, summarize } from './scan-file.ts';

export interface VerifyOptions {
  onProgress?: ((doneBytes: number, totalBytes: number) => void) | undefined;
  signal?: AbortSignal | undefined;
}

export interface Problem {
  timeline: number;
  file: string;
  offset: number;
  check: 'checksum' | 'continuity' | 'index' | 'read';
  message: string;
  remedy: string;
}

export interface VerifyReport {
  files: number;
  /** Files whose bytes only the archive has. Their place in the sequence is checked, their content is not. */
  archivedFiles: number;
  bytes: number;
  events: number;
  transactions: number;
  problems: Problem[];
}

const MAX_PROBLEMS_PER_FILE = 10;

const REMEDIES: Record<Problem['check'], string> = {
  checksum:
    'The relay fetches damaged bytes again when a reader needs them, if the source still has the file; otherwise copy the file from another relay.',
  continuity: 'Stop the relay and copy the missing files from another relay or the source, or purge up to this file.',
  index: 'Stop the relay and delete the hidden .idx file beside this file; it is built again at the next start.',
  read: 'Check the disk, the permissions and the encryption key; if the file is gone, copy it from another relay.',
};

type Report = (check: Problem['check'], offset: number, message: string) => void;

/** Reads every stored byte and changes nothing, so it may run on a log opened read-only beside a serving relay. */
export async function verifyLog(log: Log, { onProgress, signal }: VerifyOptions = {}): Promise<VerifyReport> {
  const result: VerifyReport = { files: 0, archivedFiles: 0, bytes: 0, events: 0, transactions: 0, problems: [] };
  const { files } = log;
  const totalBytes = files.reduce((sum, file) => sum + (file.isLocal ? file.size : 0), 0);

  for (const [at, file] of files.entries()) {
    const problems: Problem[] = [];
    const report: Report = (check, offset, message) => {
      if (problems.length >= MAX_PROBLEMS_PER_FILE) return;
      problems.push({
        timeline: file.timeline.number,
        file: file.name,
        offset,
        check,
        message,
        remedy: REMEDIES[check],
      });
    };
    const previous = files[at - 1];
    if (previous?.timeline === file.timeline) checkContinuity(previous, file, report);

    if (file.isLocal) {
      const check = new FileCheck(file, report, (offset) => {
        signal?.throwIfAborted();
        onProgress?.(result.bytes + Math.min(offset, file.size), totalBytes);
      });
      try {
        await check.run(log.disk);
      } catch (error) {
        if (signal?.aborted) throw error;
        if (!(await hasLeftTheDisk(log.disk, file, error)))
          report('read', 0, isMissing(error) ? 'the file is missing' : (error as Error).message);
      }
      result.files++;
      result.bytes += file.size;
      result.events += check.events;
      result.transactions += check.transactions;
    } else {
      result.archivedFiles++;
    }
    result.problems.push(...problems);
  }
  return result;
}

function checkContinuity(previous: LogFile, file: LogFile, report: Report): void {
  const [before, after] = [parseFileName(previous.name)!, parseFileName(file.name)!];
  const { next } = previous.summary;
  if (next === null ? before.base === after.base && after.number !== before.number + 1 : next !== file.name) {
    report('continuity', FIRST_EVENT_OFFSET, `${next ?? 'a file'} is missing between ${previous.name} and this file`);
  } else if (!previous.endState.contains(file.startState)) {
    const missing = excerpt(file.startState.subtract(previous.endState).toString(), 200);
    report('continuity', FIRST_EVENT_OFFSET, `it follows GTIDs that ${previous.name} does not reach: ${missing}`);
  }
}

const isMissing = (error: unknown): boolean => (error as NodeJS.ErrnoException).code === 'ENOENT';

/** The serving relay may have purged or archived the file since the log was opened. */
async function hasLeftTheDisk(disk: Disk, file: LogFile, error: unknown): Promise<boolean> {
  if (!isMissing(error)) return false;
  const summary = await readSummary(disk, file.indexPath);
  return summary === undefined || summary.archived === true;
}

/** Scans one file anew, and holds what it finds against the stored index. */
class FileCheck {
  readonly #file: LogFile;
  readonly #report: Report;
  readonly #onOffset: (offset: number) => void;
  readonly #scanner: FileScanner;
  readonly #chunk = Buffer.allocUnsafe(MAX_BLOCK_LENGTH);
  /** Events cannot be followed past damage; from there on only the index's CRCs tell. */
  #damaged = false;

  constructor(file: LogFile, report: Report, onOffset: (offset: number) => void) {
    this.#file = file;
    this.#report = report;
    this.#onOffset = onOffset;
    this.#scanner = new FileScanner(scannerFrom(file.timeline.flavor, file.startState));
  }

  get events(): number {
    const { blocks } = this.#scanner;
    return blocks.reduce((sum, { events, event, offset }) => sum + events + Number(event?.offset === offset), 0);
  }

  get transactions(): number {
    return this.#scanner.transactions;
  }

  async run(disk: Disk): Promise<void> {
    try {
      await withFile(disk.open(this.#file.path, 'read', 'binlog'), async (stored) =>
        this.#check(stored, await readIndex(disk, this.#file.indexPath)),
      );
    } finally {
      this.#scanner.dispose();
    }
  }

  async #check(stored: DiskFile, index: FileIndex | undefined): Promise<void> {
    const size = await stored.size();
    if (!(await this.#read(stored, 0, BINLOG_MAGIC.length)).equals(BINLOG_MAGIC)) {
      this.#report('checksum', 0, 'it does not begin like a binlog file');
    }
    let offset = FIRST_EVENT_OFFSET;
    for (const block of index?.blocks ?? []) {
      if (block.crc === null || block.offset !== offset || blockEnd(block) > size) break;
      this.#checkBlock(block, await this.#read(stored, offset, block.length));
      offset = blockEnd(block);
    }
    const indexedTo = offset;
    for (; offset < size; offset += MAX_BLOCK_LENGTH) {
      this.#scan(await this.#read(stored, offset, Math.min(MAX_BLOCK_LENGTH, size - offset)));
    }
    if (!this.#damaged) this.#checkTimes(index?.blocks.filter((block) => block.offset < indexedTo) ?? []);
    // An open file may end anywhere, and its index may lag or be missing.
    if (this.#file.sealed) this.#checkEnd(size, index, indexedTo);
  }

  async #read(stored: DiskFile, offset: number, length: number): Promise<Buffer> {
    const bytes = this.#chunk.subarray(0, await stored.read(this.#chunk.subarray(0, length), offset));
    this.#onOffset(offset + length);
    return bytes;
  }

  /** False when these bytes are the first that are found damaged. */
  #scan(bytes: Buffer): boolean {
    if (this.#damaged) return true;
    try {
      this.#scanner.push(bytes);
    } catch (error) {
      if (!(error instanceof BadEvent || error instanceof MalformedEvent)) throw error;
      this.#damaged = true;
      this.#report('checksum', error instanceof BadEvent ? error.offset : this.#scanner.boundary, error.message);
    }
    return !this.#damaged;
  }

  #checkBlock({ offset, length, state, crc }: Block, bytes: Buffer): void {
    const hasState = state !== undefined && offset > FIRST_EVENT_OFFSET;
    if (hasState && !this.#damaged && state !== this.#scanner.state.toString()) {
      this.#report('index', offset, 'the index has the wrong GTID state here');
    }
    if (this.#scan(bytes) && crc32(bytes) !== crc) {
      this.#damaged = true;
      this.#report('checksum', offset, `the ${length} bytes from here are not those that the relay stored`);
    }
  }

  #checkTimes(indexed: readonly Block[]): void {
    const { blocks } = this.#scanner;
    for (const { offset, length, minTime, maxTime } of indexed) {
      const found = blockAt(blocks, offset)!;
      const isSameStretch = found.offset === offset && found.length === length;
      if (isSameStretch && (found.minTime !== minTime || found.maxTime !== maxTime)) {
        this.#report('index', offset, 'the index has the wrong times here');
      }
    }
  }

  #checkEnd(size: number, index: FileIndex | undefined, indexedTo: number): void {
    const { name, size: expected } = this.#file;
    if (size !== expected) {
      this.#report('checksum', Math.min(size, expected), `it has ${size} bytes, but ${expected} were stored`);
    } else if (!this.#damaged && this.#scanner.boundary !== size) {
      this.#report('checksum', this.#scanner.boundary, 'it ends inside a transaction');
    } else if (!index) {
      this.#report('index', 0, 'its index is missing or damaged');
    } else if (!this.#damaged) {
      const found = summarize(name, this.#scanner);
      const wrong = (['size', 'startState', 'endState', 'minTime', 'maxTime'] as const).find(
        (key) => found[key] !== index.summary[key],
      );
      if (wrong) this.#report('index', 0, `the index has the wrong ${wrong} for this file`);
      else if (indexedTo !== size) this.#report('index', indexedTo, 'the index ends before the file does');
    }
  }
}
