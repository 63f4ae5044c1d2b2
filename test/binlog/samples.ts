import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { EventType } from '../../src/binlog/event.ts';
import { Gtid } from '../../src/binlog/gtid.ts';

export const SEEDED = { seed: 1, numRuns: 300 };

/** An event with a checksum, built without the code under test. */
export function eventOf(type: number, body: Uint8Array = Buffer.alloc(0), { flags = 0, logPos = 1 } = {}): Buffer {
  const event = Buffer.concat([Buffer.alloc(19), body, Buffer.alloc(4)]);
  event.writeUInt32LE(1_700_000_000);
  event[4] = type;
  event.writeUInt32LE(7, 5);
  event.writeUInt32LE(event.length, 9);
  event.writeUInt32LE(logPos, 13);
  event.writeUInt16LE(flags, 17);
  event.writeUInt32LE(crc32(event.subarray(0, -4)), event.length - 4);
  return event;
}

export function formatDescription({ created = 0, algorithm = 1 } = {}): Buffer {
  const body = Buffer.alloc(99);
  body.write('8.4.2', 2);
  body.writeUInt32LE(created, 52);
  body[98] = algorithm;
  return eventOf(EventType.FormatDescription, body);
}

export const queryEvent = (text: string) =>
  eventOf(EventType.Query, Buffer.concat([Buffer.alloc(14), Buffer.from(text)]));

/** Events as a file stores them, one of an unknown type among them. */
export const anyEvent = fc
  .tuple(
    fc.constantFrom(EventType.MariadbGtid, EventType.AnnotateRows, EventType.WriteRows, EventType.Xid, 120),
    fc.uint8Array({ maxLength: 400, size: 'max' }),
    fc.constantFrom(0, 0, 0x8000),
  )
  .map(([type, body, flags]) => eventOf(type, body, { flags }));

/** A payload as packets with the sequence ids from `sequence` on. */
export function packetsOf(payload: Buffer, sequence = 0): Buffer {
  const parts: Buffer[] = [];
  for (let at = 0; at <= payload.length; at += 0xffffff) {
    const piece = payload.subarray(at, at + 0xffffff);
    parts.push(Buffer.of(piece.length, piece.length >> 8, piece.length >> 16, sequence++), piece);
  }
  return Buffer.concat(parts);
}

/** Copies of the stretches of `bytes` between the cuts. */
export function split(bytes: Buffer, cuts: number[]): Buffer[] {
  const ends = [...new Set([...cuts.map((cut) => 1 + (cut % bytes.length)), bytes.length])].sort((a, b) => a - b);
  return ends.map((end, index) => Buffer.from(bytes.subarray(ends[index - 1] ?? 0, end)));
}

export const gtidOf = (source: string, number: bigint): Gtid =>
  Object.assign(new Gtid(), { source, high: Number(number >> 32n), low: Number(number & 0xffffffffn) });
