import { LRUCache } from 'lru-cache';
import { BufferPool } from '../../binlog/buffer-pool.ts';
import { FRAME_BYTES } from './frames.ts';
import type { PackedReader } from './packed-file.ts';

/** A span is what one request fetches: 2 MiB of binlog. */
const SPAN_FRAMES = 8;
const SPANS_AHEAD = 8;
const FRAMES_AHEAD = 3;
/** For all readers together, so that memory does not grow with their number. */
const MAX_SPANS_AHEAD = 12;
const SPAN_CACHE_BYTES = 24 * 2 ** 20;
const CACHED_FRAMES = 32;
const KEEP_MS = 10_000;

interface Span {
  frames: Promise<Buffer[]>;
  room: Buffer;
  /** The frames that nobody has asked for, and how many are being unpacked. Without either, the room is used again. */
  untouched: Set<number>;
  unpacking: number;
}

/** Turns small reads in log order into large parallel requests, so that the store's latency is hidden. */
export class ReadAhead {
  /** Fetched for nobody yet. Kept apart, since guesses must not push out what is being read. */
  readonly #ahead = new LRUCache<string, Span>({ max: MAX_SPANS_AHEAD, ttl: KEEP_MS, ttlAutopurge: true });
  readonly #spans = new LRUCache<string, Span>({ maxSize: SPAN_CACHE_BYTES, ttl: KEEP_MS, ttlAutopurge: true });
  readonly #frames = new LRUCache<string, Promise<Buffer>>({ max: CACHED_FRAMES, ttl: KEEP_MS, ttlAutopurge: true });
  readonly #rooms = new BufferPool(SPAN_FRAMES * FRAME_BYTES, MAX_SPANS_AHEAD / 2);

  /** Fills `into`, which must lie within the file. `nearEnd` is called when the next file will soon be wanted. */
  async read(reader: PackedReader, into: Buffer, offset: number, nearEnd?: () => void): Promise<void> {
    if (into.length === 0) return;
    const first = Math.floor(offset / FRAME_BYTES);
    const end = Math.ceil((offset + into.length) / FRAME_BYTES);
    const frames = Array.from({ length: end - first }, (_, n) => this.#frame(reader, first + n));
    // A lone look-up, as a seek makes, is no reason to fetch more.
    if (this.#frames.has(keyOf(reader, first - 1))) this.#lookAhead(reader, end - 1, nearEnd);
    // A buffer that is let go early costs the garbage collector far less.
    this.#frames.delete(keyOf(reader, first - 2));
    let filled = 0;
    for (const frame of frames) filled += (await frame).copy(into, filled, (offset + filled) % FRAME_BYTES);
  }

  prefetch(reader: PackedReader, firstSpan = 0, count = SPANS_AHEAD / 2): void {
    for (let span = firstSpan; span < firstSpan + count && span * SPAN_FRAMES < reader.frameCount; span++) {
      const key = keyOf(reader, span);
      if (this.#ahead.size >= MAX_SPANS_AHEAD) return;
      const isKnown =
        this.#spans.has(key) || this.#ahead.has(key) || this.#frames.has(keyOf(reader, span * SPAN_FRAMES));
      if (!isKnown) this.#ahead.set(key, this.#fetch(reader, span));
    }
  }

  #lookAhead(reader: PackedReader, number: number, nearEnd?: () => void): void {
    const span = Math.floor(number / SPAN_FRAMES);
    const last = Math.min(number + FRAMES_AHEAD, reader.frameCount - 1);
    for (let next = number + 1; next <= last; next++) void this.#frame(reader, next);
    this.prefetch(reader, span + 1, SPANS_AHEAD);
    if ((span + SPANS_AHEAD) * SPAN_FRAMES >= reader.frameCount) nearEnd?.();
  }

  #frame(reader: PackedReader, number: number): Promise<Buffer> {
    const key = keyOf(reader, number);
    let frame = this.#frames.get(key);
    if (frame) return frame;
    frame = this.#unpack(reader, number);
    this.#frames.set(key, frame);
    // A failure is not remembered: the next reader asks the store again.
    frame.catch(() => this.#frames.delete(key));
    return frame;
  }

  async #unpack(reader: PackedReader, number: number): Promise<Buffer> {
    const spanNumber = Math.floor(number / SPAN_FRAMES);
    const span = this.#span(reader, spanNumber);
    span.untouched.delete(number);
    span.unpacking++;
    try {
      const frame = await reader.unpack(number, (await span.frames)[number % SPAN_FRAMES]!);
      if (--span.unpacking === 0 && span.untouched.size === 0) {
        this.#spans.delete(keyOf(reader, spanNumber));
        this.#rooms.give(span.room);
      }
      return frame;
    } catch (error) {
      this.#spans.delete(keyOf(reader, spanNumber));
      throw error;
    }
  }

  #span(reader: PackedReader, number: number): Span {
    const key = keyOf(reader, number);
    const span = this.#spans.get(key) ?? this.#ahead.get(key) ?? this.#fetch(reader, number);
    this.#ahead.delete(key);
    const averageBytes = Math.ceil(reader.file.storedBytes / Math.ceil(reader.frameCount / SPAN_FRAMES));
    this.#spans.set(key, span, { size: averageBytes });
    return span;
  }

  #fetch(reader: PackedReader, number: number): Span {
    const first = number * SPAN_FRAMES;
    const count = Math.min(SPAN_FRAMES, reader.frameCount - first);
    const room = this.#rooms.take();
    const frames = reader.fetch(first, count, room);
    frames.catch(() => this.#ahead.delete(keyOf(reader, number)));
    return { frames, room, untouched: new Set(Array.from({ length: count }, (_, n) => first + n)), unpacking: 0 };
  }
}

function keyOf(reader: PackedReader, number: number): string {
  return `${reader.file.name} ${number}`;
}
