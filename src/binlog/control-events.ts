import { CHECKSUM_RESIDUE, type ChecksumLength, writeChecksum } from './checksum.ts';
import { crc32 } from 'node:zlib';
import {
  EVENT_HEADER_LENGTH,
  EventFlag,
  EventType,
  eventLength,
  eventServerId,
  eventTimestamp,
  eventType,
  FLAGS_AT,
  LENGTH_AT,
  LOG_POS_AT,
  MalformedEvent,
  SERVER_ID_AT,
  TYPE_AT,
} from './event.ts';
import { OFFSET_WRAP, type Position } from './position.ts';

export interface EventFields {
  type: number;
  serverId: number;
  timestamp?: number;
  logPos?: number;
  flags?: number;
}

export function encodeEvent(fields: EventFields, body: Uint8Array, checksumLength: ChecksumLength): Buffer {
  const event = Buffer.alloc(EVENT_HEADER_LENGTH + body.length + checksumLength);
  event.writeUInt32LE(fields.timestamp ?? 0, 0);
  event[TYPE_AT] = fields.type;
  event.writeUInt32LE(fields.serverId, SERVER_ID_AT);
  event.writeUInt32LE(event.length, LENGTH_AT);
  event.writeUInt32LE((fields.logPos ?? 0) % OFFSET_WRAP, LOG_POS_AT);
  event.writeUInt16LE(fields.flags ?? 0, FLAGS_AT);
  event.set(body, EVENT_HEADER_LENGTH);
  return checksumLength ? writeChecksum(event) : event;
}

export function eventBody(event: Buffer, checksumLength: ChecksumLength): Buffer {
  return event.subarray(EVENT_HEADER_LENGTH, event.length - checksumLength);
}

/** offset (8) | file name (rest) */
export function encodePosition({ file, offset }: Position): Buffer {
  const bytes = Buffer.alloc(8 + Buffer.byteLength(file));
  bytes.writeBigUInt64LE(BigInt(offset));
  bytes.write(file, 8);
  return bytes;
}

/** ROTATE: header (19) | offset (8) | next file name (rest) | CRC32 (4, when checksums are on) */
export function decodeRotate(event: Buffer, checksumLength: ChecksumLength): Position {
  const body = eventBody(event, checksumLength);
  if (body.length <= 8) throw new MalformedEvent(`a Rotate event of ${event.length} bytes names no file`);
  return { file: body.toString('utf8', 8), offset: Number(body.readBigUInt64LE()) };
}

/** The Rotate that opens every file of a dump and is stored nowhere. */
export function encodeFakeRotate(position: Position, serverId: number, checksumLength: ChecksumLength): Buffer {
  const fields = { type: EventType.Rotate, serverId, flags: EventFlag.Artificial };
  return encodeEvent(fields, encodePosition(position), checksumLength);
}

/** FORMAT_DESCRIPTION: header | 4 (2) | version (50) | created (4) | 19 (1) | lengths | algorithm (1) | CRC32 (4) */
export interface FormatDescription {
  readonly event: Buffer;
  readonly serverId: number;
  readonly serverVersion: string;
  readonly checksumLength: ChecksumLength;
  /** With the file's name, tells this file from any other: equal wherever and however the file is read. */
  readonly identity: string;
}

const VERSION_AT = EVENT_HEADER_LENGTH + 2;
const CREATED_AT = VERSION_AT + 50;

export function decodeFormatDescription(bytes: Buffer): FormatDescription {
  if (bytes.length < CREATED_AT + 10 || eventType(bytes) !== EventType.FormatDescription) {
    throw new MalformedEvent('the file does not open with a Format_description event');
  }
  const event = Buffer.from(bytes);
  // The stored CRC is computed with the in-use flag clear.
  event[FLAGS_AT]! &= ~EventFlag.InUse;
  const algorithm = event[event.length - 5]!;
  if (algorithm > 1) throw new MalformedEvent(`checksum algorithm ${algorithm} is unknown; use CRC32 or NONE`);
  if (algorithm === 1 && crc32(event) !== CHECKSUM_RESIDUE) {
    throw new MalformedEvent('the Format_description event fails its checksum');
  }
  const serverId = eventServerId(event);
  const stable = crc32(event.subarray(CREATED_AT + 4, -4), crc32(event.subarray(VERSION_AT, CREATED_AT)));
  return {
    event,
    serverId,
    serverVersion: event.toString('latin1', VERSION_AT, CREATED_AT).split('\0', 1)[0]!,
    checksumLength: algorithm === 1 ? 4 : 0,
    identity: `${serverId}-${eventTimestamp(event)}-${stable.toString(16).padStart(8, '0')}`,
  };
}

/**
 * The format description for a reader that has seen part of the file: a non-zero `created` would make it drop its
 * temporary tables, and a non-zero log_pos would move its position.
 */
export function resentFormatDescription(format: FormatDescription, { keepLogPos }: { keepLogPos: boolean }): Buffer {
  const event = Buffer.from(format.event);
  event.writeUInt32LE(0, CREATED_AT);
  if (!keepLogPos) event.writeUInt32LE(0, LOG_POS_AT);
  return format.checksumLength ? writeChecksum(event) : event;
}

/** A copy of a stored event that does not move its reader's position. */
export function withoutLogPos(stored: Buffer, checksumLength: ChecksumLength): Buffer {
  const event = Buffer.from(stored);
  event.writeUInt32LE(0, LOG_POS_AT);
  return checksumLength ? writeChecksum(event) : event;
}

/** QUERY: header | thread (4) | seconds (4) | database length (1) | error (2) | status length (2) | status | database NUL | text */
const QUERY_STATUS_AT = EVENT_HEADER_LENGTH + 13;

/** Where the text of the Query event at `at` begins. */
export function queryTextAt(bytes: Buffer, at: number): number {
  const statusLength = bytes[at + QUERY_STATUS_AT - 2]! | (bytes[at + QUERY_STATUS_AT - 1]! << 8);
  return at + QUERY_STATUS_AT + statusLength + bytes[at + EVENT_HEADER_LENGTH + 8]! + 1;
}

export interface Query {
  threadId: number;
  errorCode: number;
  status: Buffer;
  database: string;
  /** In the client's character set, and still deflated in a compressed Query. */
  text: Buffer;
}

export function decodeQuery(event: Buffer, checksumLength: ChecksumLength): Query {
  const textAt = queryTextAt(event, 0);
  const end = eventLength(event) - checksumLength;
  if (event.length < QUERY_STATUS_AT || textAt > end) {
    throw new MalformedEvent(`a Query event of ${event.length} bytes is shorter than its fields`);
  }
  const databaseAt = QUERY_STATUS_AT + event.readUInt16LE(QUERY_STATUS_AT - 2);
  return {
    threadId: event.readUInt32LE(EVENT_HEADER_LENGTH),
    errorCode: event.readUInt16LE(EVENT_HEADER_LENGTH + 9),
    status: event.subarray(QUERY_STATUS_AT, databaseAt),
    database: event.toString('utf8', databaseAt, textAt - 1),
    text: event.subarray(textAt, end),
  };
}
