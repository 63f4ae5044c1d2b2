import { inflateRawSync, inflateSync } from 'node:zlib';
import { Reader } from './reader.ts';

/** The servers' own ceiling for a packet, and so for an event or a value. */
export const MAX_INFLATED_LENGTH = 2 ** 30 + 2 ** 20;

const RAW_DEFLATE = 0x08;

/**
 * MariaDB's compressed part of an event or column: 0x80 + n (1) | original length (n, big-endian) | zlib data.
 * Columns usually leave out zlib's wrapper, and say so in the first byte.
 */
export function inflateField(bytes: Buffer): Buffer {
  const reader = new Reader(bytes, 'compressed data');
  const header = reader.uint(1);
  const lengthBytes = header & 0x07;
  if (header >> 4 !== 8 || lengthBytes < 1 || lengthBytes > 4) throw reader.malformed('has an unknown header');
  const length = bytes.readUIntBE(reader.skip(lengthBytes), lengthBytes);
  if (length > MAX_INFLATED_LENGTH) throw reader.malformed(`claims a length of ${length} bytes`);

  const inflate = header & RAW_DEFLATE ? inflateRawSync : inflateSync;
  let inflated: Buffer;
  try {
    inflated = inflate(reader.rest(), { maxOutputLength: length + 1, chunkSize: Math.max(64, length + 1) });
  } catch (error) {
    throw reader.malformed(`cannot be inflated: ${(error as Error).message}`);
  }
  if (inflated.length !== length) throw reader.malformed(`inflates to ${inflated.length} bytes, not ${length}`);
  return inflated;
}

/** A cell of a COMPRESSED column is empty, or a zero and the value itself, or a compressed field. */
export function inflateCell(bytes: Buffer): Buffer {
  return bytes.length === 0 || bytes[0] === 0 ? bytes.subarray(1) : inflateField(bytes);
}
