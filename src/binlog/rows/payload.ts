import { Decompress } from 'fzstd';
import { EVENT_HEADER_LENGTH, eventLength } from '../event.ts';
import { MAX_INFLATED_LENGTH } from './compressed.ts';
import { UnreadableRows } from './errors.ts';
import { Reader } from './reader.ts';

const Field = { END: 0, STORED_SIZE: 1, ALGORITHM: 2, ORIGINAL_SIZE: 3 } as const;
const Algorithm = { ZSTD: 0, NONE: 255 } as const;

/** Four bytes of zstd can stand for 128 KiB, so the decoder is fed little at a time. */
const FEED_LENGTH = 512;

/**
 * The events inside a Transaction_payload, inflated as they are asked for. They have no checksums.
 * TRANSACTION_PAYLOAD: header | { field, length, value: all packed } | 0 | stored bytes | CRC32
 */
export function* payloadEvents(event: Buffer, checksumLength: number): Generator<Buffer, void> {
  const reader = Reader.ofBody(event, checksumLength, 'a compressed transaction');
  const fields = new Map<number, Reader>();
  for (let field = reader.packed(); field !== Field.END; field = reader.packed()) {
    fields.set(field, new Reader(reader.bytes(reader.packed()), 'a field of a compressed transaction'));
  }
  const algorithm = fields.get(Field.ALGORITHM)?.packed() ?? Algorithm.NONE;
  if (algorithm !== Algorithm.ZSTD && algorithm !== Algorithm.NONE) {
    throw new UnreadableRows(`a transaction is compressed with the unknown algorithm ${algorithm}`);
  }

  let size = 0;
  for (const inner of splitEvents(algorithm === Algorithm.ZSTD ? inflate(reader) : [reader.rest()], reader)) {
    size += inner.length;
    yield inner;
  }
  const expected = fields.get(Field.ORIGINAL_SIZE)?.packed() ?? size;
  if (size !== expected) throw reader.malformed(`inflates to ${size} bytes, not ${expected}`);
}

function* inflate(reader: Reader): Generator<Buffer, void> {
  const ready: Buffer[] = [];
  const decoder = new Decompress((chunk) => ready.push(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length)));
  const stored = reader.rest();
  for (let offset = 0; offset < stored.length; offset += FEED_LENGTH) {
    try {
      decoder.push(stored.subarray(offset, offset + FEED_LENGTH), offset + FEED_LENGTH >= stored.length);
    } catch (error) {
      throw reader.malformed(`cannot be inflated: ${(error as Error).message}`);
    }
    yield* ready.splice(0);
  }
}

function* splitEvents(chunks: Iterable<Buffer>, reader: Reader): Generator<Buffer, void> {
  let held: Buffer[] = [];
  let heldLength = 0;
  let needed = EVENT_HEADER_LENGTH;
  for (const chunk of chunks) {
    held.push(chunk);
    heldLength += chunk.length;
    if (heldLength < needed) continue;

    let rest = held.length === 1 ? chunk : Buffer.concat(held, heldLength);
    for (;;) {
      needed = rest.length < EVENT_HEADER_LENGTH ? EVENT_HEADER_LENGTH : eventLength(rest);
      if (needed < EVENT_HEADER_LENGTH || needed > MAX_INFLATED_LENGTH) {
        throw reader.malformed(`holds an event of ${needed} bytes`);
      }
      if (rest.length < needed) break;
      yield rest.subarray(0, needed);
      rest = rest.subarray(needed);
    }
    held = rest.length > 0 ? [rest] : [];
    heldLength = rest.length;
  }
  if (heldLength > 0) throw reader.malformed('ends inside an event');
}
