/** Bytes from the peer that do not follow the protocol. */
export class MalformedPacket extends Error {
  readonly code = 'MALFORMED_PACKET';
}

/** Reads the fields of one payload in order. Running past its end throws `MalformedPacket`. */
export class FieldReader {
  readonly #payload: Buffer;
  readonly #what: string;
  #offset = 0;

  /** `what` names the payload in errors, such as "login packet". */
  constructor(payload: Buffer, what: string) {
    this.#payload = payload;
    this.#what = what;
  }

  get remaining(): number {
    return this.#payload.length - this.#offset;
  }

  bytes(length: number): Buffer {
    if (length > this.remaining) throw new MalformedPacket(`the ${this.#what} ends in the middle of a field`);
    this.#offset += length;
    return this.#payload.subarray(this.#offset - length, this.#offset);
  }

  uint(length: 1 | 2 | 3 | 4): number {
    return this.bytes(length).readUIntLE(0, length);
  }

  /** A length-encoded integer. Values past 2^53 lose precision, which no length can reach. */
  lenenc(): number {
    const first = this.uint(1);
    if (first < 0xfb) return first;
    if (first === 0xfc) return this.uint(2);
    if (first === 0xfd) return this.uint(3);
    if (first === 0xfe) return Number(this.bytes(8).readBigUInt64LE());
    throw new MalformedPacket(`the ${this.#what} holds an invalid length`);
  }

  lenencBytes(): Buffer {
    return this.bytes(this.lenenc());
  }

  /** Bytes up to a NUL, or to the end: some peers leave the last terminator out. */
  terminated(): Buffer {
    const end = this.#payload.indexOf(0, this.#offset);
    return end < 0 ? this.rest() : this.bytes(end + 1 - this.#offset).subarray(0, -1);
  }

  rest(): Buffer {
    return this.bytes(this.remaining);
  }
}

export function uint(value: number, length: 1 | 2 | 3 | 4): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  bytes.writeUIntLE(value, 0, length);
  return bytes;
}

export function lenenc(value: number): Buffer {
  if (value < 0xfb) return uint(value, 1);
  if (value <= 0xffff) return Buffer.concat([uint(0xfc, 1), uint(value, 2)]);
  if (value <= 0xffffff) return Buffer.concat([uint(0xfd, 1), uint(value, 3)]);
  const bytes = Buffer.alloc(9, 0xfe);
  bytes.writeBigUInt64LE(BigInt(value), 1);
  return bytes;
}

export function lenencBytes(value: Buffer | string): Buffer {
  const bytes = typeof value === 'string' ? Buffer.from(value) : value;
  return Buffer.concat([lenenc(bytes.length), bytes]);
}

export function terminated(text: string): Buffer {
  return Buffer.from(`${text}\0`);
}
