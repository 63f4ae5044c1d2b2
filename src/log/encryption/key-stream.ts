import { createCipheriv, randomBytes } from 'node:crypto';
import { noteSpentBuffer } from '../garbage.ts';

/** From `start` to the next segment's start, the key stream comes from `nonce` (8 bytes, in hex). */
export interface Segment {
  start: number;
  nonce: string;
}

const AES_BLOCK_BYTES = 16;

/** Bytes from `start` on get a key stream that has never been used. */
export function withNewSegment(segments: readonly Segment[], start: number): Segment[] {
  return [...segments.filter((segment) => segment.start < start), { start, nonce: randomBytes(8).toString('hex') }];
}

/** Encrypts or decrypts, in place, bytes that lie at `position` in a file: AES-256-CTR, counter = nonce | position / 16. */
export function applyKeyStream(key: Buffer, segments: readonly Segment[], bytes: Buffer, position: number): void {
  let end = position + bytes.length;
  // From the newest segment back, since that is where most reads and all appends are.
  for (let n = segments.length - 1; end > position; n--) {
    const { start, nonce } = segments[n] as Segment;
    if (start >= end) continue;
    const from = Math.max(start, position);
    const counter = Buffer.alloc(AES_BLOCK_BYTES);
    counter.write(nonce, 'hex');
    counter.writeUIntBE(Math.floor(from / AES_BLOCK_BYTES), 10, 6);
    const cipher = createCipheriv('aes-256-ctr', key, counter);
    cipher.update(counter.subarray(0, from % AES_BLOCK_BYTES)); // Skips to the first byte within its block.
    const part = bytes.subarray(from - position, end - position);
    cipher.update(part).copy(part);
    end = from;
  }
  noteSpentBuffer(bytes.length);
}
