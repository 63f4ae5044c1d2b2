import { BINLOG_MAGIC } from '../binlog/event.ts';
import type { GtidState } from '../binlog/gtid.ts';
import { type Block, blockEnd } from './block.ts';
import type { LogContext } from './context.ts';
import type { DiskFile } from './disk.ts';
import { DurableAppender } from './durable-appender.ts';
import { WriteFailed } from './errors.ts';
import { blockBuffers, FileScanner, type ScanStart } from './file-scanner.ts';
import { timeRange } from './index-file.ts';
import { type FilePlace, type LiveFile, LogFile } from './log-file.ts';
import { summarize } from './scan-file.ts';

/** Ingest waits once this much is not durable, since all of that stays in memory. */
export const MAX_UNSYNCED_BYTES: number = 12 * 1024 * 1024;
/** How much of an open file a restart may have to scan. */
const INDEX_EVERY_BYTES = 32 * 1024 * 1024;
const MAGIC = { block: { offset: 0, length: BINLOG_MAGIC.length }, buffer: BINLOG_MAGIC };

export interface WriterPlace {
  context: LogContext;
  timeline: FilePlace;
  name: string;
  /** Whether bytes are served only once they are durable. */
  servesDurableOnly: () => boolean;
  /** The served end has moved; the first call brings the file into the log. */
  onServed: (file: LogFile) => void;
}

/** Appends to the newest file, and keeps its three marks: written, durable and served. */
export class FileWriter implements LiveFile {
  readonly name: string;
  readonly scanner: FileScanner;
  /** Absent until the file's opening events may be served. */
  file: LogFile | undefined;

  readonly #place: WriterPlace;
  #disk!: DiskFile;
  #appender!: DurableAppender;
  /** Recovered blocks that no fsync is known to have covered. */
  #doubtful: Block[] = [];
  /** Finished blocks that are not durable yet. */
  #held: { block: Block; buffer: Buffer }[] = [];
  /** Boundaries that are not served yet, in order. */
  #unserved: { offset: number; state: GtidState }[] = [];
  #waiters: (() => void)[] = [];
  #counted = { transactions: 0, outOfOrder: 0 };
  #indexedTo = 0;
  #indexing: Promise<void> | undefined;

  /** Whatever the scanner is fed before `attach` is taken to be on the disk already. */
  constructor(place: WriterPlace, start: ScanStart) {
    this.#place = place;
    this.name = place.name;
    this.scanner = new FileScanner({
      ...start,
      onBlock: (block, buffer) =>
        this.#appender ? void this.#held.push({ block, buffer }) : blockBuffers.give(buffer),
    });
  }

  /** `disk` ends at the scanner's boundary and has been synced, or is empty if that lies before the first event. */
  attach(disk: DiskFile, doubtful: Block[] = []): void {
    const { scanner } = this;
    const isEmpty = scanner.boundary === BINLOG_MAGIC.length && !this.#place.context.readOnly;
    this.#disk = disk;
    this.#doubtful = doubtful;
    this.#counted = { transactions: scanner.transactions, outOfOrder: scanner.outOfOrder };
    this.#appender = new DurableAppender(disk, isEmpty ? 0 : scanner.boundary, {
      get end() {
        return Math.max(scanner.boundary, scanner.openBlock.offset);
      },
      slices: (from, to) => this.#slices(from, to),
      onDurable: () => this.#onDurable(),
      onFailure: () => this.#wake(),
    });
    this.flush();
  }

  get blocks(): Block[] {
    return this.scanner.blocks;
  }

  get durable(): number {
    return this.#appender.durable;
  }

  get failure(): WriteFailed | undefined {
    return this.#appender.failure === undefined ? undefined : new WriteFailed(this.name, this.#appender.failure);
  }

  get #unsynced(): number {
    return Math.max(this.scanner.boundary, this.scanner.openBlock.offset) - this.durable;
  }

  get mustWait(): boolean {
    return this.#unsynced > MAX_UNSYNCED_BYTES || this.#appender.failure !== undefined;
  }

  recent(block: Block): Buffer | undefined {
    if (block === this.scanner.openBlock) return this.scanner.buffer.subarray(0, block.length);
    return this.#held.findLast((held) => held.block === block)?.buffer.subarray(0, block.length);
  }

  #slices(from: number, to: number): Buffer[] {
    return [MAGIC, ...this.#held, { block: this.scanner.openBlock, buffer: this.scanner.buffer }]
      .filter(({ block }) => blockEnd(block) > from && block.offset < to)
      .map(({ block, buffer }) =>
        buffer.subarray(Math.max(0, from - block.offset), Math.min(block.length, to - block.offset)),
      );
  }

  /** Takes the file's next bytes, split anywhere. Throws BadEvent. */
  append(bytes: Buffer): void {
    this.#place.context.counters.bytesIn += bytes.length;
    this.scanner.push(bytes);
  }

  /** Starts writing what has been appended, and serves its whole transactions as soon as it may. */
  flush(): void {
    const { scanner } = this;
    const durableOnly = this.#place.servesDurableOnly();
    if (scanner.startState && scanner.boundary > (this.#unserved.at(-1)?.offset ?? this.file?.size ?? 0)) {
      this.#unserved.push({ offset: scanner.boundary, state: scanner.state.clone() });
      this.#count();
    }
    this.#serveUpTo(durableOnly ? this.durable : scanner.boundary);
    if (durableOnly) this.#appender.flush(scanner.boundary > this.durable);
    // Live readers are woken by promises, so this lets them go first.
    else queueMicrotask(() => this.#appender.flush(false));
  }

  #count(): void {
    const { transactions, outOfOrder, maxDisorder } = this.scanner;
    const { counters } = this.#place.context;
    counters.transactionsIn += transactions - this.#counted.transactions;
    counters.outOfOrderTransactions += outOfOrder - this.#counted.outOfOrder;
    counters.maxDisorderSeconds = Math.max(counters.maxDisorderSeconds, maxDisorder / 1000);
    this.#counted = { transactions, outOfOrder };
  }

  #serveUpTo(limit: number): void {
    const mark = this.#unserved.splice(0, this.#unserved.findLastIndex(({ offset }) => offset <= limit) + 1).at(-1);
    if (!mark) return;
    const { context, timeline, onServed } = this.#place;
    const file = (this.file ??= new LogFile(context, timeline, summarize(this.name, this.scanner)));
    file.live = this;
    for (let i = this.blocks.length - 1; i >= 0 && blockEnd(this.blocks[i]!) >= file.size; i--) {
      Object.assign(file.summary, timeRange([file.summary, this.blocks[i]!]));
    }
    file.advance(mark.offset, mark.state);
    onServed(file);
  }

  #onDurable(): void {
    this.#serveUpTo(this.#place.servesDurableOnly() ? this.durable : this.scanner.boundary);
    while (this.#held.length > 0 && blockEnd(this.#held[0]!.block) <= this.durable) {
      blockBuffers.give(this.#held.shift()!.buffer);
    }
    if (this.durable - this.#indexedTo >= INDEX_EVERY_BYTES) this.#indexing ??= this.#saveOpenIndex();
    this.#wake();
  }

  /** Saves the durable blocks and, with no length, the one after them, whose state is where a restart resumes. */
  async #saveOpenIndex(): Promise<void> {
    this.#indexedTo = this.durable;
    const last = this.blocks.findLastIndex(({ state, offset }) => state !== undefined && offset <= this.durable);
    const blocks = [...this.blocks.slice(0, last), { ...this.blocks[last]!, length: 0 }];
    await this.file?.saveIndex({ summary: this.file.summary, blocks }).catch((error: Error) => {
      this.#place.context.logger.warn(`Could not save the index of ${this.name}: ${error.message}`);
    });
    this.#indexing = undefined;
  }

  #wake(): void {
    for (const wake of this.#waiters.splice(0)) wake();
  }

  /** Throws WriteFailed while the disk fails; the writer keeps trying by itself. */
  async #waitForUnsynced(atMost: number): Promise<void> {
    this.flush();
    while (this.#unsynced > atMost || this.failure) {
      if (this.failure) throw this.failure;
      this.#appender.flush(true);
      await new Promise<void>((resolve) => this.#waiters.push(resolve));
    }
  }

  waitForRoom(): Promise<void> {
    return this.#waitForUnsynced(MAX_UNSYNCED_BYTES);
  }

  /** Makes every whole transaction durable and discards the unfinished one. */
  async settle(): Promise<void> {
    if (this.#doubtful.length > 0) await this.#writing(this.#rewriteDoubtful());
    await this.#waitForUnsynced(0);
    const { boundary } = this.scanner;
    if (this.durable > boundary) await this.#writing(this.#appender.truncate(boundary));
    this.scanner.rewind();
    this.#indexedTo = Math.min(this.#indexedTo, boundary);
  }

  /** If an fsync failed before the relay died, the page cache shows bytes that no later fsync would write. */
  async #rewriteDoubtful(): Promise<void> {
    const { file } = this;
    await this.#disk.write([BINLOG_MAGIC], 0);
    for (const block of this.#doubtful) if (file) await this.#disk.write([await file.readBlock(block)], block.offset);
    await this.#disk.sync();
    this.#doubtful = [];
  }

  /** Ends the file for good. Safe to call again after a failure. */
  async seal(next: string | null): Promise<void> {
    await this.settle();
    await this.#indexing;
    const { scanner } = this;
    // A file that the source is about to send again from its start is dropped instead.
    if (scanner.format && next !== null && next !== this.name) {
      scanner.startState ??= scanner.state.clone();
      this.flush();
    }
    if (this.file) {
      const index = {
        summary: { ...summarize(this.name, scanner), sealedAt: Date.now(), next },
        blocks: scanner.finishedBlocks(),
      };
      await this.#writing(this.file.saveIndex(index));
      this.#place.context.indexes.set(this.file, index.blocks);
      this.file.summary = index.summary;
      this.file.live = undefined;
    }
    scanner.dispose();
    await this.#appender.close();
  }

  /** Leaves the file open for the next start. */
  async close(): Promise<void> {
    try {
      if (this.#place.context.readOnly) return;
      await this.settle();
      await this.#indexing;
      await this.#saveOpenIndex();
    } finally {
      await this.#appender.close();
    }
  }

  #writing(work: Promise<void>): Promise<void> {
    return work.catch((error: unknown) => {
      throw new WriteFailed(this.name, error);
    });
  }
}
