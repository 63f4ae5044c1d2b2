import { crc32 } from 'node:zlib';
import { BufferPool } from '../binlog/buffer-pool.ts';
import { CHECKSUM_RESIDUE, endOfSoundEvents } from '../binlog/checksum.ts';
import { decodeFormatDescription, eventBody, type FormatDescription } from '../binlog/control-events.ts';
import { EVENT_HEADER_LENGTH, EventType, eventLength, eventType, FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import type { Flavor } from '../binlog/flavor.ts';
import { GroupTracker, Step } from '../binlog/groups.ts';
import type { GtidState } from '../binlog/gtid.ts';
import { type Block, blockEnd, MAX_BLOCK_LENGTH } from './block.ts';
import { BadEvent } from './errors.ts';

/** A block and the header of the event after it, which decides where the block ends. */
export const blockBuffers: BufferPool = new BufferPool(MAX_BLOCK_LENGTH + EVENT_HEADER_LENGTH, 64);

/** The index spends at most one byte in this many on GTID states. */
const BYTES_PER_STATE_BYTE = 256;
/** A state event in several pieces is held whole; 64 MiB is four million intervals. */
const MAX_STATE_EVENT_LENGTH = 64 * 1024 * 1024;
/** A transaction dated further ahead than this has a forged time. */
const CLOCK_TOLERANCE_MS = 2000;

export interface ScanStart {
  flavor: Flavor;
  /** The state at the starting point. At the start of a file, its own state event overrides this. */
  state: GtidState;
  /** To continue a file: its format, and the blocks before the point between transactions where the scan resumes. */
  resume?: { format: FormatDescription; blocks: Block[] } | undefined;
  /** Takes over the buffer of each finished block, and gives it back to `blockBuffers` when done. */
  onBlock(block: Block, buffer: Buffer): void;
}

/**
 * Checks the bytes of one binlog file as they come, however they are split, and finds its transactions and blocks.
 * It has no file or socket, so ingest, crash recovery and verification share it.
 */
export class FileScanner {
  /** The last one is open: it grows with each whole transaction. */
  readonly blocks: Block[];
  format: FormatDescription | undefined;
  /** The state before the file, known once the file's opening events have been scanned. */
  startState: GtidState | undefined;
  /** The end of the last whole transaction, or event between transactions, and the state there. */
  boundary: number;
  state: GtidState;
  /** Holds the bytes of the open block. */
  buffer: Buffer = blockBuffers.take();
  transactions = 0;
  outOfOrder = 0;
  maxDisorder = 0;
  /** The greatest transaction time that is not in the future, where a client can forge one. */
  newestTime = 0;
  /** The source's clock minus the relay's. */
  clockSkewMs = 0;

  readonly #start: ScanStart;
  readonly #tracker: GroupTracker;
  #open!: Block;
  #filled = 0;
  #scanned = 0;
  /** Events of the unfinished transaction in the open block. */
  #pendingEvents = 0;
  #largeEvent: { offset: number; length: number; crc: number; step: Step; pieces: Buffer[] | undefined } | undefined;
  #nextStateAt = 0;
  #latestTime = 0;

  constructor(start: ScanStart) {
    this.#start = start;
    this.blocks = start.resume?.blocks ?? [];
    this.format = start.resume?.format;
    this.state = start.state.clone();
    if (start.resume) this.startState = start.state;
    this.#tracker = new GroupTracker(start.flavor, this.format?.checksumLength);
    const last = this.blocks.at(-1);
    this.boundary = last ? blockEnd(last) : FIRST_EVENT_OFFSET;
    this.#openBlock(this.boundary);
  }

  get openBlock(): Block {
    return this.#open;
  }

  get received(): number {
    return this.#open.offset + this.#filled;
  }

  /** Throws BadEvent; the whole transactions before that event still count. */
  push(bytes: Buffer): void {
    const now = Date.now();
    this.#latestTime = now + this.clockSkewMs + CLOCK_TOLERANCE_MS;
    for (let at = 0; at < bytes.length; ) {
      if (this.#filled === 0) this.#open.storedAt = now;
      const copied = bytes.copy(this.buffer, this.#filled, at);
      this.#filled += copied;
      at += copied;
      while (this.#largeEvent ? this.#scanPiece() : this.#scanEvents());
    }
  }

  /** Forgets everything after the boundary. */
  rewind(): void {
    this.#tracker.reset();
    this.#largeEvent = undefined;
    this.#pendingEvents = 0;
    if (this.boundary < this.#open.offset || this.#open.inside) {
      while (this.blocks.length > 0 && this.blocks.at(-1)!.offset >= this.boundary) this.blocks.pop();
      this.#nextStateAt = 0;
      this.#openBlock(this.boundary);
    }
    this.#filled = this.#scanned = this.#open.length;
  }

  /** The blocks of the file, were it to end at the boundary. Rewinds. */
  finishedBlocks(): Block[] {
    this.rewind();
    const { length } = this.#open;
    const closed = this.blocks.slice(0, -1);
    return length === 0 ? closed : [...closed, { ...this.#open, crc: crc32(this.buffer.subarray(0, length)) }];
  }

  dispose(): void {
    blockBuffers.give(this.buffer);
  }

  /** True when it ended a block, and so must run again. */
  #scanEvents(): boolean {
    const { buffer } = this;
    if (!this.format && !this.#readFormat()) return false;
    const checksumLength = this.format!.checksumLength;

    let end = this.#scanned;
    let nextLength = 0;
    for (; end + EVENT_HEADER_LENGTH <= this.#filled; end += nextLength, nextLength = 0) {
      nextLength = eventLength(buffer, end);
      if (nextLength < EVENT_HEADER_LENGTH + checksumLength) break;
      if (end + nextLength > Math.min(this.#filled, MAX_BLOCK_LENGTH)) break;
    }
    const soundEnd = checksumLength ? endOfSoundEvents(buffer, this.#scanned, end) : end;
    while (this.#scanned < soundEnd) {
      const step = this.#step(this.#scanned);
      this.#scanned += eventLength(buffer, this.#scanned);
      this.#pendingEvents++;
      if (step === Step.Opens || step === Step.Inside) continue;
      this.#passBoundary(step);
      // The next transaction starts a block of its own, where a reader or a scan can begin.
      if (this.#open.inside) return this.#cut();
    }
    if (soundEnd < end) throw this.#bad('it fails its checksum');
    if (end + EVENT_HEADER_LENGTH > this.#filled) return false;
    if (nextLength < EVENT_HEADER_LENGTH + checksumLength) throw this.#bad(`its length is ${nextLength}`);
    return end + nextLength > MAX_BLOCK_LENGTH && this.#makeRoom(nextLength);
  }

  #readFormat(): boolean {
    if (this.#filled < EVENT_HEADER_LENGTH) return false;
    const length = eventLength(this.buffer);
    if (length > MAX_BLOCK_LENGTH) throw this.#bad(`its length is ${length}`);
    if (length > this.#filled) return false;
    this.format = this.#decoding(() => decodeFormatDescription(this.buffer.subarray(0, length)));
    this.format.event.copy(this.buffer);
    this.#tracker.checksumLength = this.format.checksumLength;
    return true;
  }

  #step(at: number): Step {
    if (!this.startState) this.#noteOpeningEvent(at);
    try {
      return this.#tracker.step(this.buffer, at);
    } catch (error) {
      throw this.#bad((error as Error).message);
    }
  }

  #noteOpeningEvent(at: number): void {
    const type = eventType(this.buffer, at);
    if (type === this.#start.flavor.stateEventType) {
      if (!this.#largeEvent) this.#readState(this.buffer.subarray(at, at + eventLength(this.buffer, at)));
    } else if (type !== EventType.FormatDescription && type !== EventType.StartEncryption) {
      this.#beginWith(this.state);
    }
  }

  #readState(event: Buffer): void {
    const body = eventBody(event, this.format!.checksumLength);
    this.#beginWith(this.#decoding(() => this.#start.flavor.decodeStateEvent(body)));
  }

  #beginWith(state: GtidState): void {
    this.state = state;
    this.startState = state.clone();
    this.blocks[0]!.state = state.toString();
  }

  #passBoundary(step: Step): void {
    if (step === Step.Closes) this.#countTransaction();
    this.#keepScanned();
    this.boundary = this.#open.offset + this.#scanned;
  }

  #countTransaction(): void {
    const { gtid } = this.#tracker;
    this.state.add(gtid);
    this.transactions++;
    if (!this.#open.inside) this.#noteTime(gtid.time);
    if (gtid.time < this.newestTime) {
      this.outOfOrder++;
      this.maxDisorder = Math.max(this.maxDisorder, this.newestTime - gtid.time);
    } else if (gtid.time <= this.#latestTime) {
      this.newestTime = gtid.time;
    }
  }

  #noteTime(time: number): void {
    const block = this.#open;
    if (block.minTime === null || time < block.minTime) block.minTime = time;
    if (block.maxTime === null || time > block.maxTime) block.maxTime = time;
  }

  #keepScanned(): void {
    this.#open.length = this.#scanned;
    this.#open.events += this.#pendingEvents;
    this.#pendingEvents = 0;
  }

  /** The next event does not fit: end the block between transactions if possible, else between events. */
  #makeRoom(nextLength: number): boolean {
    if (this.#open.length > 0) return this.#cut();
    if (this.#scanned === 0) {
      const keeps = !this.startState && eventType(this.buffer) === this.#start.flavor.stateEventType;
      if (keeps && nextLength > MAX_STATE_EVENT_LENGTH) throw this.#bad('a GTID state above 64 MiB is not supported');
      const pieces = keeps ? [] : undefined;
      this.#largeEvent = { offset: this.#open.offset, length: nextLength, crc: 0, step: Step.Inside, pieces };
      return true;
    }
    if (!this.#open.inside) this.#noteTime(this.#tracker.gtid.time);
    this.#keepScanned();
    return this.#cut();
  }

  #scanPiece(): boolean {
    const event = this.#largeEvent!;
    const left = event.offset + event.length - this.#open.offset;
    const length = Math.min(left, MAX_BLOCK_LENGTH);
    if (this.#filled < length) return false;

    const piece = this.buffer.subarray(0, length);
    if (left === event.length) event.step = this.#step(0);
    event.pieces?.push(Buffer.from(piece));
    if (this.format!.checksumLength) {
      event.crc = crc32(piece, event.crc);
      if (left === length && event.crc !== CHECKSUM_RESIDUE) throw new BadEvent(event.offset, 'it fails its checksum');
    }
    this.#open.event = { offset: event.offset, length: event.length };
    this.#scanned = length;
    this.#keepScanned();
    if (left === length) {
      this.#largeEvent = undefined;
      if (event.pieces) this.#readState(Buffer.concat(event.pieces));
      if (event.step === Step.Closes || event.step === Step.Outside) this.#passBoundary(event.step);
    }
    return this.#cut();
  }

  #cut(): true {
    const [block, buffer] = [this.#open, this.buffer];
    block.crc = crc32(buffer.subarray(0, block.length));
    this.buffer = blockBuffers.take();
    this.#filled = buffer.copy(this.buffer, 0, block.length, this.#filled);
    this.#scanned -= block.length;
    this.#openBlock(blockEnd(block));
    this.#start.onBlock(block, buffer);
    return true;
  }

  #openBlock(offset: number): void {
    const block: Block = {
      offset,
      length: 0,
      crc: null,
      events: 0,
      minTime: null,
      maxTime: null,
      storedAt: Date.now(),
    };
    if (offset !== this.boundary) {
      block.inside = true;
    } else if (offset >= this.#nextStateAt && (this.startState || offset === FIRST_EVENT_OFFSET)) {
      block.state = this.state.toString();
      this.#nextStateAt = offset + block.state.length * BYTES_PER_STATE_BYTE;
    }
    this.blocks.push(block);
    this.#open = block;
  }

  #decoding<T>(decode: () => T): T {
    try {
      return decode();
    } catch (error) {
      throw this.#bad((error as Error).message);
    }
  }

  #bad(cause: string): BadEvent {
    return new BadEvent(this.#open.offset + this.#scanned, cause);
  }
}
