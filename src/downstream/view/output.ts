import { type ChecksumLength, writeChecksum } from '../../binlog/checksum.ts';
import { LENGTH_AT } from '../../binlog/event.ts';

const EMPTY = Buffer.alloc(0);

/** Collects events. Neighbours that pass unchanged are copied together. */
export class Output {
  readonly #usualLength: number;
  #buffer = EMPTY;
  #used = 0;
  #run: Buffer | undefined;
  #runStart = 0;
  #runEnd = 0;

  constructor(usualLength: number) {
    this.#usualLength = usualLength;
  }

  get length(): number {
    return this.#used + this.#runEnd - this.#runStart;
  }

  /** `bytes` must stay as they are until `take`. */
  copy(bytes: Buffer, start: number, end: number): void {
    if (bytes !== this.#run || start !== this.#runEnd) {
      this.#endRun();
      this.#run = bytes;
      this.#runStart = start;
    }
    this.#runEnd = end;
  }

  /** Adds an event made of `parts`, a header first, with its length set and a checksum added. `edit` comes before that. */
  build(parts: readonly Buffer[], checksumLength: ChecksumLength, edit?: (event: Buffer) => void): void {
    this.#endRun();
    const length = parts.reduce((sum, part) => sum + part.length, checksumLength as number);
    const start = this.#reserve(length);
    let at = start;
    for (const part of parts) {
      this.#buffer.set(part, at);
      at += part.length;
    }
    const event = this.#buffer.subarray(start, start + length);
    event.writeUInt32LE(length, LENGTH_AT);
    edit?.(event);
    if (checksumLength) writeChecksum(event);
  }

  truncate(length: number): void {
    this.#endRun();
    this.#used = length;
  }

  take(): Buffer {
    this.#endRun();
    const events = this.#buffer.subarray(0, this.#used);
    this.#buffer = EMPTY;
    this.#used = 0;
    return events;
  }

  #endRun(): void {
    if (!this.#run) return;
    const start = this.#reserve(this.#runEnd - this.#runStart);
    this.#run.copy(this.#buffer, start, this.#runStart, this.#runEnd);
    this.#run = undefined;
    this.#runStart = this.#runEnd = 0;
  }

  #reserve(length: number): number {
    const start = this.#used;
    this.#used += length;
    if (this.#used > this.#buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.#used, 2 * this.#buffer.length, this.#usualLength));
      this.#buffer.copy(larger, 0, 0, start);
      this.#buffer = larger;
    }
    return start;
  }
}
