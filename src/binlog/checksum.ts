import { crc32 } from 'node:zlib';
import { eventLength, uint32At } from './event.ts';

export type ChecksumLength = 0 | 4;

/** Writes the CRC32 of an event into its last four bytes. */
export function writeChecksum(event: Buffer): Buffer {
  event.writeUInt32LE(crc32(event.subarray(0, -4)), event.length - 4);
  return event;
}

/** The CRC32 of any bytes followed by their own CRC32. */
export const CHECKSUM_RESIDUE = 0x2144df1c;

/** XORed into a stored CRC, this returns a running CRC32 to its starting value at the end of that event. */
const RESTART_MASK = 0x6dd90a9d;

function toggleMasks(bytes: Buffer, from: number, to: number): void {
  for (let end = from; end < to; ) {
    end += eventLength(bytes, end);
    bytes[end - 4]! ^= RESTART_MASK & 0xff;
    bytes[end - 3]! ^= (RESTART_MASK >> 8) & 0xff;
    bytes[end - 2]! ^= (RESTART_MASK >> 16) & 0xff;
    bytes[end - 1]! ^= RESTART_MASK >> 24;
  }
}

/**
 * Checks the whole events in `[from, to)` and gives the start of the first bad one, or `to`.
 * A native call per event would cost more than the CRC itself, so one call covers the run: with every stored CRC
 * masked, each sound event leaves the running CRC as it found it, and a bad one disturbs it to the end.
 */
export function endOfSoundEvents(bytes: Buffer, from: number, to: number): number {
  toggleMasks(bytes, from, to);
  const sound = crc32(bytes.subarray(from, to)) === 0;
  toggleMasks(bytes, from, to);
  if (sound) return to;

  let at = from;
  while (at < to) {
    const end = at + eventLength(bytes, at);
    if (crc32(bytes.subarray(at, end - 4)) !== uint32At(bytes, end - 4)) break;
    at = end;
  }
  return at;
}
