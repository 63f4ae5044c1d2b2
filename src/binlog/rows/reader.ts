import { EVENT_HEADER_LENGTH, MalformedEvent } from '../event.ts';

/** A cursor that checks its bounds. `what` names the structure in errors. */
export class Reader {
  readonly buffer: Buffer;
  readonly #what: string;
  offset: number;

  constructor(buffer: Buffer, what: string, offset = 0) {
    this.buffer = buffer;
    this.#what = what;
    this.offset = offset;
  }

  static ofBody(event: Buffer, checksumLength: number, what: string): Reader {
    return new Reader(event.subarray(0, event.length - checksumLength), what, EVENT_HEADER_LENGTH);
  }

  get done(): boolean {
    return this.offset >= this.buffer.length;
  }

  /** Steps over `length` bytes and returns where they start. */
  skip(length: number): number {
    const start = this.offset;
    if (start + length > this.buffer.length) throw this.malformed('ends too early');
    this.offset += length;
    return start;
  }

  uint(length: number): number {
    return this.buffer.readUIntLE(this.skip(length), length);
  }

  /** A length-encoded integer. */
  packed(): number {
    const first = this.uint(1);
    if (first < 0xfb) return first;
    if (first === 0xfc) return this.uint(2);
    if (first === 0xfd) return this.uint(3);
    if (first === 0xfe) return Number(this.buffer.readBigUInt64LE(this.skip(8)));
    throw this.malformed('holds an invalid length');
  }

  bytes(length: number): Buffer {
    return this.buffer.subarray(this.skip(length), this.offset);
  }

  rest(): Buffer {
    return this.bytes(Math.max(0, this.buffer.length - this.offset));
  }

  malformed(problem: string): MalformedEvent {
    return new MalformedEvent(`${this.#what} ${problem}`);
  }
}

export function encodePacked(value: number): Buffer {
  if (value < 0xfb) return Buffer.of(value);
  if (value < 0x1_0000) return Buffer.of(0xfc, value, value >> 8);
  if (value < 0x100_0000) return Buffer.of(0xfd, value, value >> 8, value >> 16);
  const bytes = Buffer.alloc(9, 0xfe);
  bytes.writeBigUInt64LE(BigInt(value), 1);
  return bytes;
}
