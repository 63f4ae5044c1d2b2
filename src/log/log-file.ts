import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { decodeFormatDescription, type FormatDescription } from '../binlog/control-events.ts';
import { FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import type { Flavor } from '../binlog/flavor.ts';
import { GroupTracker } from '../binlog/groups.ts';
import type { GtidState } from '../binlog/gtid.ts';
import { type Block, blockAt, blockEnd, damagedStretch, MAX_BLOCK_LENGTH } from './block.ts';
import type { LogContext, RemoteCopy } from './context.ts';
import { replaceFile, withFile } from './disk.ts';
import { DamagedBlock, FilePurged, StoreError } from './errors.ts';
import { decodeIndex, encodeIndex, type FileIndex, type FileSummary, indexPath, readIndex } from './index-file.ts';
import { repairBlock } from './repair.ts';
import { buildIndex } from './scan-file.ts';
import { SharedHandle } from './shared-handle.ts';
import type { FileStatus } from './status.ts';

/** What a file needs to know of its timeline. */
export interface FilePlace {
  readonly number: number;
  readonly directory: string;
  readonly flavor: Flavor;
}

/** The part of an open file that is still in memory. */
export interface LiveFile {
  readonly blocks: Block[];
  /** The block's bytes, valid until the next turn of the event loop; undefined once only the disk has them. */
  recent(block: Block): Buffer | undefined;
}

let nextId = 1;

/** One binlog file of the source, as far as it may be served. */
export class LogFile {
  /** Unique within the process, for cache keys. */
  readonly id: number = nextId++;
  readonly timeline: FilePlace;
  /** While the file is open, only `size` and the times are kept up to date in it. */
  summary: FileSummary;
  live: LiveFile | undefined;
  purged = false;

  readonly #context: LogContext;
  readonly #handle: SharedHandle;
  #format: FormatDescription | undefined;
  #startState: GtidState | undefined;
  #endState: GtidState | undefined;
  #loadingBlocks: Promise<Block[]> | undefined;
  #repairing: Promise<void> | undefined;

  constructor(context: LogContext, timeline: FilePlace, summary: FileSummary) {
    this.#context = context;
    this.timeline = timeline;
    this.summary = summary;
    this.#handle = new SharedHandle(() => context.disk.open(this.path, 'read', 'binlog'));
  }

  get name(): string {
    return this.summary.name;
  }

  get path(): string {
    return join(this.timeline.directory, this.name);
  }

  get indexPath(): string {
    return indexPath(this.timeline.directory, this.name);
  }

  /** The served end. */
  get size(): number {
    return this.summary.size;
  }

  get sealed(): boolean {
    return this.summary.sealedAt !== null;
  }

  get isLocal(): boolean {
    return !this.summary.archived;
  }

  get format(): FormatDescription {
    if (this.summary.format === '') throw new DamagedBlock({ file: this.name, offset: FIRST_EVENT_OFFSET }, this.size);
    return (this.#format ??= decodeFormatDescription(Buffer.from(this.summary.format, 'base64')));
  }

  /** Shared: clone before adding to it. So is `endState`. */
  get startState(): GtidState {
    return (this.#startState ??= this.timeline.flavor.parseState(this.summary.startState));
  }

  get endState(): GtidState {
    return (this.#endState ??= this.timeline.flavor.parseState(this.summary.endState));
  }

  newTracker(): GroupTracker {
    return new GroupTracker(this.timeline.flavor, this.format.checksumLength);
  }

  advance(size: number, state: GtidState): void {
    this.summary.size = size;
    this.#endState = state;
  }

  /** The blocks if they are in memory. Those of an open file may reach past `size`. */
  get cachedBlocks(): Block[] | undefined {
    return this.live?.blocks ?? this.#context.indexes.get(this);
  }

  async blocks(): Promise<Block[]> {
    return (
      this.cachedBlocks ?? (this.#loadingBlocks ??= this.#loadBlocks().finally(() => (this.#loadingBlocks = undefined)))
    );
  }

  /** The block that holds a byte at or after the first event. */
  async blockAt(offset: number): Promise<Block> {
    return blockAt(await this.blocks(), offset)!;
  }

  async #loadBlocks(): Promise<Block[]> {
    if (this.purged) throw new FilePurged(this.name);
    const stored = await readIndex(this.#context.disk, this.indexPath);
    // An index from when the file was open covers only its start.
    let blocks = stored?.summary.sealedAt && stored.blocks.length > 0 ? stored.blocks : undefined;
    if (!this.isLocal) blocks ??= decodeIndex(await this.#remote().index())?.blocks;
    blocks ??= await this.reindex();
    this.#context.indexes.set(this, blocks);
    return blocks;
  }

  /** Builds the index again from the file's bytes. */
  async reindex(): Promise<Block[]> {
    const { disk, logger, readOnly, indexes } = this.#context;
    logger.warn({ file: this.name }, 'rebuilding an index');
    const index = await withFile(disk.open(this.path, 'read', 'binlog'), (file) =>
      buildIndex(this.name, file, this.timeline.flavor, this.startState),
    );
    const { sealedAt, next, size } = this.summary;
    const last = index.blocks.at(-1)!;
    const whole = last.crc !== null && index.summary.size >= size;
    if (last.crc === null) last.length = Math.max(size, index.summary.size) - last.offset;
    else if (!whole) index.blocks.push(damagedStretch(blockEnd(last), size));

    if (whole || this.summary.format === '') {
      this.summary = { ...index.summary, sealedAt, next };
      this.#format = this.#startState = this.#endState = undefined;
    }
    // An index of a damaged file is not kept, so that the file is looked at again once it has been restored.
    if (whole && !readOnly) await this.saveIndex({ summary: this.summary, blocks: index.blocks });
    indexes.set(this, index.blocks);
    return index.blocks;
  }

  async saveIndex(index: FileIndex): Promise<void> {
    await replaceFile(this.#context.disk, this.indexPath, encodeIndex(index));
  }

  /** The encoded index of a sealed file. */
  async indexBytes(): Promise<Buffer> {
    const blocks = await this.blocks();
    return encodeIndex({ summary: { ...this.summary, archived: false }, blocks });
  }

  /** The served bytes of a block that is still in memory, valid until the next turn of the event loop. */
  recent(block: Block): Buffer | undefined {
    return this.live?.recent(block)?.subarray(0, this.size - block.offset);
  }

  /**
   * The served bytes of a block, checked, in `into` if given. Damage is repaired from the source where possible.
   * A repair may index the file anew: then the result is undefined, and the caller must look its block up again.
   */
  async tryReadBlock(block: Block, into?: Buffer): Promise<Buffer | undefined> {
    // A block that was open when the caller listed it has been replaced by its finished form since.
    if (block.crc === null && !this.recent(block)) {
      block = await this.blockAt(block.offset);
    }
    const bytes = into?.subarray(0, block.length) ?? Buffer.allocUnsafe(Math.min(block.length, MAX_BLOCK_LENGTH));
    const recent = this.recent(block);
    if (recent) return bytes.subarray(0, recent.copy(bytes));

    if (!(await this.#readSound(block, bytes))) {
      this.#context.counters.damagedBlocks++;
      await (this.#repairing ??= repairBlock(this.#context, this, block).finally(() => {
        this.#handle.release();
        this.#repairing = undefined;
      }));
      return undefined;
    }
    return bytes.subarray(0, this.size - block.offset);
  }

  /** Like `tryReadBlock`, for callers that hold on to their list of blocks. */
  async readBlock(block: Block, into?: Buffer): Promise<Buffer> {
    const bytes = (await this.tryReadBlock(block, into)) ?? (await this.tryReadBlock(block, into));
    if (bytes) return bytes;
    throw new DamagedBlock({ file: this.name, offset: block.offset }, block.length, {
      failure: 'try again',
      mayHeal: true,
    });
  }

  async #readSound(block: Block, bytes: Buffer): Promise<boolean> {
    if (block.crc === null) return false;
    try {
      return (await this.read(bytes, block.offset)) === block.length && crc32(bytes) === block.crc;
    } catch (error) {
      if (this.isLocal && ['EIO', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '')) return false;
      throw error;
    }
  }

  /** Raw and unchecked, from the disk or the archive; an open file's newest bytes may not be there yet. */
  async read(into: Buffer, position: number): Promise<number> {
    if (this.purged) throw new FilePurged(this.name);
    if (this.isLocal) {
      try {
        return await this.#handle.read(into, position);
      } catch (error) {
        if (this.isLocal && !this.purged) throw error;
        return this.read(into, position);
      }
    }
    const wanted = into.subarray(0, Math.max(0, this.size - position));
    await this.#remote().read(wanted, position);
    return wanted.length;
  }

  #remote(): RemoteCopy {
    const copy = this.#context.hooks.remoteCopy?.(this);
    if (copy) return copy;
    throw new StoreError('STORE_UNUSABLE', `${this.name} is only in the archive. Set archive.url to read it.`);
  }

  /** Closes the file and forgets its blocks, after its bytes have left the disk. */
  release(): void {
    this.#handle.release();
    this.#context.indexes.delete(this);
  }

  status(): FileStatus {
    const { name, size, minTime, maxTime, sealedAt } = this.summary;
    return { name, size, local: this.isLocal, minTime, maxTime, sealedAt };
  }
}
