import { LRUCache } from 'lru-cache';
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

type Span = Promise<Buffer[]>;

/** Turns small reads in log order into large parallel requests, so that the store's latency is hidden. */
export class ReadAhead {
  /** Fetched for nobody yet. Kept apart, since guesses must not push out what is being read. */
  readonly #ahead = new LRUCache<string, Span>({ max: MAX_SPANS_AHEAD, ttl: KEEP_MS, ttlAutopurge: true });
  readonly #spans = new LRUCache<string, Span>({ maxSize: SPAN_CACHE_BYTES, ttl: KEEP_MS, ttlAutopurge: true });
  readonly #frames = new LRUCache<string, Promise<Buffer>>({ max: CACHED_FRAMES, ttl: KEEP_MS, ttlAutopurge: true });

  /** Fills `into`, which must lie within the file. `nearEnd` is called when the next file will soon be wanted. */
  async read(reader: PackedReader, into: Buffer, offset: number, nearEnd?: () => void): Promise<void> {
    for (let filled = 0; filled < into.length; ) {
      const number = Math.floor((offset + filled) / FRAME_BYTES);
      const frame = this.#frame(reader, number);
      // A lone look-up, as a seek makes, is no reason to fetch more.
      if (this.#frames.has(keyOf(reader, number - 1))) this.#lookAhead(reader, number, nearEnd);
      filled += (await frame).copy(into, filled, (offset + filled) % FRAME_BYTES);
    }
  }

  prefetch(reader: PackedReader, firstSpan = 0, count = SPANS_AHEAD / 2): void {
    for (let span = firstSpan; span < firstSpan + count && span * SPAN_FRAMES < reader.frameCount; span++) {
      const key = keyOf(reader, span);
      if (this.#ahead.size >= MAX_SPANS_AHEAD) return;
      if (!this.#spans.has(key) && !this.#ahead.has(key)) this.#ahead.set(key, this.#fetch(reader, span));
    }
  }

  #lookAhead(reader: PackedReader, number: number, nearEnd?: () => void): void {
    const span = Math.floor(number / SPAN_FRAMES);
    this.prefetch(reader, span + 1, SPANS_AHEAD);
    if ((span + SPANS_AHEAD) * SPAN_FRAMES >= reader.frameCount) nearEnd?.();
    const last = Math.min(number + FRAMES_AHEAD, reader.frameCount - 1);
    for (let next = number + 1; next <= last; next++) void this.#frame(reader, next);
  }

  #frame(reader: PackedReader, number: number): Promise<Buffer> {
    const key = keyOf(reader, number);
    let frame = this.#frames.get(key);
    if (frame) return frame;
    const span = Math.floor(number / SPAN_FRAMES);
    frame = this.#span(reader, span).then((frames) => reader.unpack(number, frames[number % SPAN_FRAMES] as Buffer));
    this.#frames.set(key, frame);
    // A failure is not remembered: the next reader asks the store again.
    frame.catch(() => {
      this.#frames.delete(key);
      this.#spans.delete(keyOf(reader, span));
    });
    return frame;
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
    const span = reader.fetch(number * SPAN_FRAMES, SPAN_FRAMES);
    span.catch(() => this.#ahead.delete(keyOf(reader, number)));
    return span;
  }
}

function keyOf(reader: PackedReader, number: number): string {
  return `${reader.file.name} ${number}`;
}
