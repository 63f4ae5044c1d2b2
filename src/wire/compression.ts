import { promisify } from 'node:util';
import { deflate, inflateSync } from 'node:zlib';
import { Decompress } from 'fzstd';
import { compressZstd } from './zstd.ts';

export type Compression = 'none' | 'zlib' | 'zstd';
export type Algorithm = Exclude<Compression, 'none'>;

/** Frame: stored length (3) | sequence id (1) | original length, or 0 if not compressed (3) | packets */
export const FRAME_HEADER_LENGTH = 7;
export const MAX_FRAME_CONTENT = 0xffffff;

/** Less than this is not worth a trip to another thread. */
const MIN_COMPRESSED_LENGTH = 128;

const deflateOffThread = promisify(deflate);

export interface FrameBody {
  bytes: Buffer;
  /** 0 when `bytes` are the packets themselves. */
  originalLength: number;
}

/** Compresses up to MAX_FRAME_CONTENT bytes off the event loop. They must not change meanwhile. */
export async function compressFrame(packets: Buffer, algorithm: Algorithm): Promise<FrameBody> {
  if (packets.length >= MIN_COMPRESSED_LENGTH) {
    const bytes = await (algorithm === 'zstd'
      ? compressZstd(packets)
      : deflateOffThread(packets, { level: 1, chunkSize: 64 + (packets.length >> 1) }));
    if (bytes.length < packets.length) return { bytes, originalLength: packets.length };
  }
  return { bytes: packets, originalLength: 0 };
}

export function encodeFrameHeader({ bytes, originalLength }: FrameBody, sequence: number): Buffer {
  const header = Buffer.allocUnsafe(FRAME_HEADER_LENGTH);
  header.writeUIntLE(bytes.length, 0, 3);
  header[3] = sequence;
  header.writeUIntLE(originalLength, 4, 3);
  return header;
}

/** Packets in one frame, not compressed, which every peer accepts. */
export function encodeStoredFrame(packets: Buffer, sequence: number): Buffer {
  return Buffer.concat([encodeFrameHeader({ bytes: packets, originalLength: 0 }, sequence), packets]);
}

export class BadFrame extends Error {
  readonly code = 'BAD_FRAME';
}

function inflateZstd(bytes: Buffer, length: number): Buffer {
  const output = Buffer.allocUnsafe(length);
  let filled = 0;
  // The decoder allocates the window that the frame announces, so one that is out of proportion is refused first.
  const singleSegment = (bytes[4]! & 0x20) !== 0;
  const window = singleSegment ? (bytes[4]! >> 6 < 2 ? 0 : bytes.readUInt32LE(5)) : 2 ** (10 + (bytes[5]! >> 3));
  if (window > MAX_FRAME_CONTENT || (bytes[4]! & 0x03) !== 0 || bytes[4]! >> 6 === 3) throw new Error('unusual header');
  new Decompress((chunk) => {
    output.set(chunk, filled);
    filled += chunk.length;
  }).push(bytes, true);
  return output.subarray(0, filled);
}

/** Takes compressed frames from a byte stream and gives the packet bytes in them. */
export class FrameReader {
  /** The id of the last frame read. */
  sequence = 0;
  readonly #algorithm: Algorithm;
  readonly #limit: number;
  #chunks: Buffer[] = [];
  #buffered = 0;
  #wanted = FRAME_HEADER_LENGTH;

  /** A frame that is, or claims to inflate to, more than `limit` bytes is refused as soon as its header arrives. */
  constructor(algorithm: Algorithm, limit: number = MAX_FRAME_CONTENT) {
    this.#algorithm = algorithm;
    this.#limit = limit;
  }

  get buffered(): number {
    return this.#buffered;
  }

  push(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#buffered += chunk.length;
  }

  /** The content of the next whole frame, or undefined until more is pushed. Throws BadFrame. */
  next(): Buffer | undefined {
    if (this.#buffered < this.#wanted) return undefined;
    if (this.#chunks.length > 1) this.#chunks = [Buffer.concat(this.#chunks)];
    const bytes = this.#chunks[0]!;
    const [storedLength, originalLength] = [bytes.readUIntLE(0, 3), bytes.readUIntLE(4, 3)];
    if (Math.max(storedLength, originalLength) > this.#limit) {
      throw new BadFrame(`Got a compressed frame bigger than the limit of ${this.#limit} bytes`);
    }
    const end = FRAME_HEADER_LENGTH + storedLength;
    this.#wanted = end;
    if (bytes.length < end) return undefined;

    this.sequence = bytes[3]!;
    this.#wanted = FRAME_HEADER_LENGTH;
    this.#buffered -= end;
    this.#chunks = this.#buffered > 0 ? [bytes.subarray(end)] : [];
    const stored = bytes.subarray(FRAME_HEADER_LENGTH, end);
    return originalLength === 0 ? stored : this.#inflate(stored, originalLength);
  }

  #inflate(stored: Buffer, length: number): Buffer {
    try {
      const content =
        this.#algorithm === 'zstd'
          ? inflateZstd(stored, length)
          : inflateSync(stored, { maxOutputLength: length, chunkSize: length + 64 });
      if (content.length === length) return content;
    } catch {
      // Reported below, like a frame that inflates to too little.
    }
    throw new BadFrame(`A compressed frame does not inflate to the ${length} bytes that it announces`);
  }
}
