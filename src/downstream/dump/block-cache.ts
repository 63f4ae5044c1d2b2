import { LRUCache } from 'lru-cache';
import { type Block, blockAt, blockEnd, blockIndexAt, MAX_BLOCK_LENGTH } from '../../log/block.ts';
import type { LogFile } from '../../log/log-file.ts';
import { type Algorithm, compressFrame, type FrameBody } from '../../wire/compression.ts';
import { FramedBlock, isOmitted, MAX_BLOCK_EVENTS, Omit, slabs } from './framed-block.ts';

/** Loads beyond this many wait their turn, so that a thousand cold readers take no more memory than a few. */
const MAX_LOADS = 16;
const READ_AHEAD_BLOCKS = 3;
/** The share of the budget kept for the newest blocks, where cold readers cannot push them out. */
const TAIL_SHARE = 1 / 8;
/** The last quarter is left for the buffers that are being loaded, inflated, sent or kept for reuse. */
const HISTORY_SHARE = 5 / 8;
/** Live readers ask for the same small ranges within moments of each other. */
const RECENT_FRAMES_BYTES = 2 * 1024 * 1024;
const ENTRY_OVERHEAD = 1024;

export interface Cached {
  readonly size: number;
  /** Called when it leaves the cache. */
  release?(): void;
}

function cacheOf(bytes: number): LRUCache<string, Cached> {
  return new LRUCache<string, Cached>({
    maxSize: Math.ceil(Math.max(bytes, 4 * slabs.size)),
    sizeCalculation: ({ size }) => size + ENTRY_OVERHEAD,
    dispose: (value) => value.release?.(),
  });
}

/** Framed blocks, and what is made from them, under one byte budget. Concurrent misses share one load. */
export class BlockCache {
  readonly budgetBytes: number;
  hits = 0;
  misses = 0;
  readonly #tail: LRUCache<string, Cached>;
  readonly #history: LRUCache<string, Cached>;
  readonly #recentFrames = cacheOf(RECENT_FRAMES_BYTES);
  readonly #making = new Map<string, Promise<Cached | undefined>>();
  readonly #queuedLoads: (() => void)[] = [];
  #loads = 0;

  constructor(budgetBytes: number) {
    this.budgetBytes = budgetBytes;
    this.#tail = cacheOf(budgetBytes * TAIL_SHARE);
    this.#history = cacheOf(budgetBytes * HISTORY_SHARE);
  }

  get bytes(): number {
    return this.#tail.calculatedSize + this.#history.calculatedSize;
  }

  /** The cached value, or the one that `make` gives. A key must always stand for the same content. */
  async obtain<T extends Cached>(key: string, make: () => Promise<T>): Promise<T> {
    return (this.#history.get(key) ?? (await this.#make(key, this.#history, make))) as T;
  }

  #make(
    key: string,
    cache: LRUCache<string, Cached>,
    make: () => Promise<Cached | undefined>,
  ): Promise<Cached | undefined> {
    let making = this.#making.get(key);
    if (!making) {
      making = make()
        .then((value) => {
          if (value) cache.set(key, value);
          return value;
        })
        .finally(() => this.#making.delete(key));
      this.#making.set(key, making);
    }
    return making;
  }

  /** Some units of a block as one compressed frame, made once for all readers. */
  async compressed(block: FramedBlock, from: number, to: number, algorithm: Algorithm): Promise<FrameBody> {
    const key = `${algorithm}:${block.id}:${from}:${to}`;
    const packets = block.packets(from, to);
    const cache = from === 0 && packets.length > MAX_BLOCK_LENGTH / 8 ? this.#history : this.#recentFrames;
    const make = async (): Promise<FrameBody & Cached> => {
      // Readers ignore the sequence ids inside a frame, but other readers rewrite them in the block meanwhile.
      const slab = cache === this.#history && packets.length <= slabs.size ? slabs.take() : undefined;
      const copy = slab ? slab.subarray(0, packets.copy(slab)) : Buffer.from(packets);
      block.number(copy, from, to, 0);
      const body = await compressFrame(copy, algorithm);
      if (slab && body.bytes === copy) return { ...body, size: slab.length };
      if (slab) slabs.give(slab);
      return { ...body, size: Math.max(body.bytes.length, copy.length >> 1) };
    };
    return (cache.get(key) ?? (await this.#make(key, cache, make))) as FrameBody & Cached;
  }

  /** The block that has the served byte at `offset`, if that takes no I/O. Hold it before the next await. */
  peek(file: LogFile, offset: number, omit: number): FramedBlock | undefined {
    const blocks = file.cachedBlocks;
    const block = blockAt(blocks ?? [], offset);
    if (!block) return undefined;
    const key = keyOf(file, block, omit);
    let framed = (this.#tail.get(key) ?? this.#history.get(key)) as FramedBlock | undefined;
    if (!framed && !block.event && file.recent(block)) {
      this.misses++;
      framed = new FramedBlock(slabs.take(), block.crc === null ? MAX_BLOCK_EVENTS : block.events, block.offset);
      this.#tail.set(key, framed);
    } else if (framed) {
      this.hits++;
    }
    if (framed) this.extend(file, block, framed, omit);
    return framed && offset < framed.end ? framed : undefined;
  }

  /** Frames what has been served of the block since it was framed. */
  extend(file: LogFile, block: Block, framed: FramedBlock, omit: number): void {
    if (framed.end >= Math.min(file.size, blockEnd(block))) return;
    const recent = file.recent(block);
    if (recent) framed.append(recent.subarray(framed.end - block.offset), omit);
  }

  /** Like `peek`, reading the block if need be. */
  async get(file: LogFile, offset: number, omit: number): Promise<FramedBlock> {
    for (;;) {
      const blocks = await file.blocks();
      const framed = this.peek(file, offset, omit);
      if (framed) {
        framed.hold();
        return framed;
      }
      await this.#load(file, blockAt(blocks, offset)!, omit);
    }
  }

  /** Starts loading the blocks from `offset` on, if there is room for that many readers to do so. */
  readAhead(file: LogFile, offset: number, omit: number, readers: number): void {
    const blocks = file.cachedBlocks;
    if (!blocks || readers * (READ_AHEAD_BLOCKS + 1) * slabs.size > this.#history.maxSize / 2) return;
    const first = blockIndexAt(blocks, offset);
    for (const block of blocks.slice(first, first + READ_AHEAD_BLOCKS)) {
      if (this.#loads >= MAX_LOADS / 2 || block.crc === null || blockEnd(block) > file.size) return;
      const key = keyOf(file, block, omit);
      // A failure is reported to the reader that comes to need the block.
      if (!this.#history.has(key) && !this.#tail.has(key)) this.#load(file, block, omit).catch(() => {});
    }
  }

  #load(file: LogFile, block: Block, omit: number): Promise<unknown> {
    const key = keyOf(file, block, omit);
    const isTail = !file.sealed && file.size - block.offset < this.#tail.maxSize;
    return this.#make(key, isTail ? this.#tail : this.#history, async () => {
      this.misses++;
      this.#tail.delete(key);
      this.#history.delete(key);
      // A slow archive or a repair must not use up the turns of readers of the local disk.
      if (!file.isLocal) return frame(file, block, omit);
      if (this.#loads++ >= MAX_LOADS) await new Promise<void>((resolve) => this.#queuedLoads.push(resolve));
      try {
        return await frame(file, block, omit);
      } finally {
        this.#loads--;
        this.#queuedLoads.shift()?.();
      }
    });
  }
}

function keyOf(file: LogFile, block: Block, omit: number): string {
  return `${file.id}:${block.offset}:${omit}`;
}

async function frame(file: LogFile, block: Block, omit: number): Promise<FramedBlock | undefined> {
  const maxUnits = block.crc === null ? MAX_BLOCK_EVENTS : Math.max(1, block.events);
  const framed = new FramedBlock(slabs.take(), maxUnits, block.offset);
  const bytes = await file.tryReadBlock(block, framed.inbox);
  if (!bytes) return undefined;
  const { event } = block;
  if (!event) framed.append(bytes, omit);
  else if (await isLargeEventOmitted(file, event.offset, omit)) framed.end += bytes.length;
  else framed.setPiece(bytes, block.offset - event.offset, event.length);
  return framed;
}

const largeEventHeaders = new WeakMap<Block, Buffer>();

async function isLargeEventOmitted(file: LogFile, offset: number, omit: number): Promise<boolean> {
  if (omit === Omit.Nothing) return false;
  const first = await file.blockAt(offset);
  const header = largeEventHeaders.get(first) ?? Buffer.from((await file.readBlock(first)).subarray(0, 32));
  largeEventHeaders.set(first, header);
  return isOmitted(header, 0, omit);
}
