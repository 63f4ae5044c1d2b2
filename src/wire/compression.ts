import { promisify } from 'node:util';
import { deflate, inflate, inflateSync, type ZlibOptions } from 'node:zlib';
import { compressZstd, inflateZstd } from './zstd.ts';

export type Compression = 'none' | 'zlib' | 'zstd';
export type Algorithm = Exclude<Compression, 'none'>;

/** Frame: stored length (3) | sequence id (1) | original length, or 0 if not compressed (3) | packets */
const FRAME_HEADER_LENGTH = 7;
export const MAX_FRAME_CONTENT = 0xffffff;

/** Less than this is not worth a trip to another thread. */
const MIN_COMPRESSED_LENGTH = 128;

/** zlib shares Node's four threads with the disk. Held to two, no crowd of readers can queue ahead of an fsync. */
const zlibLanes: Promise<unknown>[] = [Promise.resolve(), Promise.resolve()];

function offThread(work: typeof deflate, bytes: Buffer, options: ZlibOptions): Promise<Buffer> {
  const result = zlibLanes.shift()!.then(() => promisify(work)(bytes, options));
  zlibLanes.push(result.then(ignore, ignore));
  return result;
}

function ignore(): void {}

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
      : offThread(deflate, packets, { level: 1, chunkSize: 64 + (packets.length >> 1) }));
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

function notAsAnnounced({ originalLength }: FrameBody): BadFrame {
  return new BadFrame(`A compressed frame does not inflate to the ${originalLength} bytes that it announces`);
}

function zlibBounds({ originalLength }: FrameBody): ZlibOptions {
  return { maxOutputLength: originalLength, chunkSize: originalLength + 64 };
}

/** The packet bytes in a frame, inflated off the event loop. Fails with BadFrame. */
export async function inflateFrame(frame: FrameBody, algorithm: Algorithm): Promise<Buffer> {
  const { bytes, originalLength } = frame;
  if (originalLength === 0) return bytes;
  const inflating =
    algorithm === 'zstd' ? inflateZstd(bytes, originalLength) : offThread(inflate, bytes, zlibBounds(frame));
  const content = await inflating.catch(ignore);
  if (content?.length !== originalLength) throw notAsAnnounced(frame);
  return content;
}

/** Takes compressed frames from a byte stream. */
export class FrameReader {
  /** The id of the last frame read. */
  sequence = 0;
  readonly #limit: number;
  #chunks: Buffer[] = [];
  #buffered = 0;
  #wanted = FRAME_HEADER_LENGTH;

  /** A frame that is, or claims to inflate to, more than `limit` bytes is refused as soon as its header arrives. */
  constructor(limit: number = MAX_FRAME_CONTENT) {
    this.#limit = limit;
  }

  get buffered(): number {
    return this.#buffered;
  }

  push(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#buffered += chunk.length;
  }

  /** The next whole frame, or undefined until more is pushed. Throws BadFrame. */
  nextFrame(): FrameBody | undefined {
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
    return { bytes: bytes.subarray(FRAME_HEADER_LENGTH, end), originalLength };
  }

  /** The packet bytes in the next zlib frame, at once: a source's frames are too small and many for a thread. */
  next(): Buffer | undefined {
    const frame = this.nextFrame();
    if (!frame?.originalLength) return frame?.bytes;
    try {
      const content = inflateSync(frame.bytes, zlibBounds(frame));
      if (content.length === frame.originalLength) return content;
    } catch {
      // Reported below, like a frame that inflates to too little.
    }
    throw notAsAnnounced(frame);
  }
}
