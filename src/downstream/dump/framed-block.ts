import { bisect } from '../../binlog/bisect.ts';
import { BufferPool } from '../../binlog/buffer-pool.ts';
import { EVENT_HEADER_LENGTH, EventFlag, EventType, eventFlags, eventLength, eventType } from '../../binlog/event.ts';
import { opensTransaction } from '../../binlog/groups.ts';
import { MAX_BLOCK_LENGTH } from '../../log/block.ts';
import { MAX_PAYLOAD_LENGTH, PACKET_HEADER_LENGTH } from '../../wire/packets.ts';

/** What precedes an event on the wire: a packet header and a zero. */
const EVENT_PREFIX_LENGTH: number = PACKET_HEADER_LENGTH + 1;
export const MAX_BLOCK_EVENTS: number = Math.floor(MAX_BLOCK_LENGTH / EVENT_HEADER_LENGTH);

const TABLE_BYTES_PER_UNIT = 10;

/** Each has room for any block with its packet headers, and for its tables too unless its events average under 40 bytes. */
export const slabs: BufferPool = new BufferPool(MAX_BLOCK_LENGTH + 96 * 1024, 48);

/** The events that a reader has asked to go without, as bits. */
export const Omit = { Nothing: 0, Annotations: 1, SkipReplication: 2 } as const;

export function isOmitted(bytes: Buffer, at: number, omit: number): boolean {
  if (omit & Omit.Annotations && eventType(bytes, at) === EventType.AnnotateRows) return true;
  return (omit & Omit.SkipReplication) !== 0 && (eventFlags(bytes, at) & EventFlag.SkipReplication) !== 0;
}

// oxlint-disable-next-line typescript/unbound-method -- looking it up on a Buffer costs as much as copying an event
const { copyWithin } = Uint8Array.prototype;
let nextId = 1;

/**
 * Binlog bytes as the packets of a dump, shared by all readers: only the sequence ids differ between them.
 * It consists of units, each a whole event, or of one unit that is a piece of a large event.
 */
export class FramedBlock {
  readonly id: number = nextId++;
  readonly bytes: Buffer;
  /** For the cache's budget. */
  readonly size: number;
  /** The offsets in the binlog file that it covers. */
  readonly start: number;
  end: number;
  count = 0;
  /** Both false only for a piece from the middle of a large event. */
  startsEvent = true;
  endsEvent = true;
  /** Writes that the kernel has not taken whole. Their sequence ids must stay as they are. */
  lent = 0;

  /** For each unit and for the end: where it starts in `bytes`, and the transactions that open before it. */
  readonly #bounds: Uint32Array;
  readonly #transactions: Uint16Array;
  /** For each unit: its end, from `start`. */
  readonly #ends: Uint32Array;
  /** Where a piece has packet headers. */
  #pieceHeaders: number[] | undefined;
  readonly #room: Buffer;
  #holds = 1;

  constructor(room: Buffer, maxUnits: number, start: number) {
    const entries = maxUnits + 1;
    const tableBytes = TABLE_BYTES_PER_UNIT * entries;
    // Tables of their own, one for each block read, would set off a full garbage collection ten times a second.
    const sharesRoom = slabs.owns(room) && tableBytes + EVENT_PREFIX_LENGTH * entries + MAX_BLOCK_LENGTH <= room.length;
    const tables = sharesRoom ? room.buffer : new ArrayBuffer(tableBytes);
    this.#bounds = new Uint32Array(tables, 0, entries).fill(0, 0, 1);
    this.#ends = new Uint32Array(tables, 4 * entries, entries);
    this.#transactions = new Uint16Array(tables, 8 * entries, entries).fill(0, 0, 2);
    this.#room = room;
    this.bytes = sharesRoom ? room.subarray(tableBytes) : room;
    this.size = room.length + (sharesRoom ? 0 : tableBytes);
    this.start = this.end = start;
  }

  /** Frames whole events that are each below 16 MiB. */
  static ofEvents(events: Buffer, omit: number = Omit.Nothing): FramedBlock {
    let count = 0;
    for (let at = 0; at < events.length; at += eventLength(events, at)) count++;
    const block = new FramedBlock(Buffer.allocUnsafeSlow(events.length + EVENT_PREFIX_LENGTH * count), count, 0);
    block.append(events, omit);
    return block;
  }

  /** Frames `piece`, which begins `from` bytes into an event of `length` bytes. */
  static ofPiece(piece: Buffer, from: number, length: number): FramedBlock {
    const room = EVENT_PREFIX_LENGTH + PACKET_HEADER_LENGTH * Math.ceil(piece.length / MAX_PAYLOAD_LENGTH);
    const block = new FramedBlock(Buffer.allocUnsafeSlow(room + piece.length), 1, 0);
    block.setPiece(piece, from, length);
    return block;
  }

  /** Where to read a block to: just far enough in for its packet headers, so that framing touches little else. */
  get inbox(): Buffer {
    const gap = EVENT_PREFIX_LENGTH * this.#bounds.length;
    return this.bytes.subarray(gap, gap + MAX_BLOCK_LENGTH);
  }

  /** Adds whole events. Those that were read into `inbox` are not copied twice. */
  append(events: Buffer, omit: number): void {
    const { bytes } = this;
    const [bounds, transactions, ends] = [this.#bounds, this.#transactions, this.#ends];
    const from = this.#placeAtEnd(events);
    const end = from + events.length;
    const shift = this.end - this.start - from;
    let { count } = this;
    let out = bounds[count]!;
    let opened = transactions[count]!;
    for (let at = from; at < end; ) {
      const length = eventLength(bytes, at);
      if (omit === Omit.Nothing || !isOmitted(bytes, at, omit)) {
        if (opensTransaction(eventType(bytes, at))) opened++;
        bytes[out] = length + 1;
        bytes[out + 1] = (length + 1) >> 8;
        bytes[out + 2] = (length + 1) >> 16;
        bytes[out + 4] = 0;
        copyWithin.call(bytes, out + EVENT_PREFIX_LENGTH, at, at + length);
        out += EVENT_PREFIX_LENGTH + length;
        ends[count++] = at + length + shift;
        bounds[count] = out;
        transactions[count] = opened;
      }
      at += length;
    }
    this.count = count;
    this.end += events.length;
  }

  #placeAtEnd(source: Buffer): number {
    if (source.buffer === this.bytes.buffer) return source.byteOffset - this.bytes.byteOffset;
    const at = this.bytes.length - source.length;
    this.bytes.set(source, at);
    return at;
  }

  /** The event's payload, a zero and then the event, gets a packet header every 16 MiB, even at its very end. */
  setPiece(piece: Buffer, from: number, length: number): void {
    const { bytes } = this;
    const headers: number[] = [];
    let at = this.#placeAtEnd(piece);
    let out = 0;
    const addHeader = (payloadAt: number): void => {
      headers.push(out);
      out = bytes.writeUIntLE(Math.min(MAX_PAYLOAD_LENGTH, 1 + length - payloadAt), out, 3) + 1;
    };
    if (from === 0) {
      addHeader(0);
      bytes[out++] = 0;
    }
    for (let payloadAt = 1 + from, end = payloadAt + piece.length; payloadAt < end; ) {
      const run = Math.min(end - payloadAt, MAX_PAYLOAD_LENGTH - (payloadAt % MAX_PAYLOAD_LENGTH));
      bytes.copyWithin(out, at, at + run);
      [at, out, payloadAt] = [at + run, out + run, payloadAt + run];
      if (payloadAt % MAX_PAYLOAD_LENGTH === 0) addHeader(payloadAt);
    }
    this.#pieceHeaders = headers;
    this.#bounds[1] = out;
    this.#ends[0] = piece.length;
    this.count = 1;
    this.end += piece.length;
    this.startsEvent = from === 0;
    this.endsEvent = from + piece.length === length;
  }

  /** The first unit that ends after `offset`, or `count`. */
  unitAfter(offset: number): number {
    return bisect(this.count, (unit) => this.endOf(unit) <= offset);
  }

  /** The offset in the binlog file at which a unit ends. */
  endOf(unit: number): number {
    return unit < 0 ? this.start : this.start + this.#ends[unit]!;
  }

  /** Where a unit's event begins in `bytes`. */
  eventAt(unit: number): number {
    return this.#bounds[unit]! + EVENT_PREFIX_LENGTH;
  }

  packets(from: number, to: number): Buffer {
    return this.bytes.subarray(this.#bounds[from], this.#bounds[to]);
  }

  transactionsIn(from: number, to: number): number {
    return this.#transactions[to]! - this.#transactions[from]!;
  }

  /** Whether `number` would change bytes that an unfinished write still holds. Most pieces have no packet header. */
  get mustBeCopied(): boolean {
    return this.lent > 0 && this.#pieceHeaders?.length !== 0;
  }

  /** Numbers `packets(from, to)`, or a copy of them, from `sequence` on. Gives the next id. */
  number(packets: Buffer, from: number, to: number, sequence: number): number {
    const bounds = this.#bounds;
    const shift = PACKET_HEADER_LENGTH - 1 - bounds[from]!;
    if (this.#pieceHeaders) for (const header of this.#pieceHeaders) packets[header + shift] = sequence++;
    else for (let unit = from; unit < to; unit++) packets[bounds[unit]! + shift] = sequence++;
    return sequence & 0xff;
  }

  /** Keeps `bytes` from being reused until `release`. Whoever made the block holds it once. */
  hold(): void {
    this.#holds++;
  }

  release(): void {
    if (--this.#holds === 0 && slabs.owns(this.#room)) slabs.give(this.#room);
  }
}
