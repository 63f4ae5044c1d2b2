/** Every binlog file opens with these four bytes. */
export const BINLOG_MAGIC: Buffer = Buffer.from([0xfe, 0x62, 0x69, 0x6e]);
export const FIRST_EVENT_OFFSET = 4;

/** Header: timestamp (4) | type (1) | server id (4) | length (4) | log_pos (4) | flags (2) */
export const EVENT_HEADER_LENGTH = 19;
export const TYPE_AT = 4;
export const SERVER_ID_AT = 5;
export const LENGTH_AT = 9;
export const LOG_POS_AT = 13;
export const FLAGS_AT = 17;

/** Types from 160 are MariaDB's own; 29 to 42 are MySQL's, apart from 38. */
export const EventType = {
  Query: 2,
  Stop: 3,
  Rotate: 4,
  Intvar: 5,
  AppendBlock: 9,
  DeleteFile: 11,
  Rand: 13,
  UserVar: 14,
  FormatDescription: 15,
  Xid: 16,
  BeginLoadQuery: 17,
  ExecuteLoadQuery: 18,
  TableMap: 19,
  WriteRowsV1: 23,
  UpdateRowsV1: 24,
  DeleteRowsV1: 25,
  Incident: 26,
  Heartbeat: 27,
  Ignorable: 28,
  RowsQuery: 29,
  WriteRows: 30,
  UpdateRows: 31,
  DeleteRows: 32,
  Gtid: 33,
  AnonymousGtid: 34,
  PreviousGtids: 35,
  TransactionContext: 36,
  ViewChange: 37,
  XaPrepare: 38,
  PartialUpdateRows: 39,
  TransactionPayload: 40,
  HeartbeatV2: 41,
  TaggedGtid: 42,
  AnnotateRows: 160,
  BinlogCheckpoint: 161,
  MariadbGtid: 162,
  GtidList: 163,
  StartEncryption: 164,
  CompressedQuery: 165,
  CompressedWriteRowsV1: 166,
  CompressedUpdateRowsV1: 167,
  CompressedDeleteRowsV1: 168,
  CompressedWriteRows: 169,
  CompressedUpdateRows: 170,
  CompressedDeleteRows: 171,
} as const;

export const EventFlag = {
  InUse: 0x1,
  SuppressUse: 0x8,
  Artificial: 0x20,
  Ignorable: 0x80,
  SkipReplication: 0x8000,
} as const;

export class MalformedEvent extends Error {
  readonly code = 'MALFORMED_EVENT';
}

/** Unchecked, because Buffer's own readers validate their arguments and this runs for every event. */
export function uint32At(bytes: Uint8Array, at: number): number {
  return (bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24)) >>> 0;
}

export function eventTimestamp(bytes: Buffer, at = 0): number {
  return uint32At(bytes, at);
}

export function eventType(bytes: Buffer, at = 0): number {
  return bytes[at + TYPE_AT]!;
}

export function eventServerId(bytes: Buffer, at = 0): number {
  return uint32At(bytes, at + SERVER_ID_AT);
}

export function eventLength(bytes: Buffer, at = 0): number {
  return uint32At(bytes, at + LENGTH_AT);
}

/** Wraps at 4 GiB and is zero inside MariaDB 11.4's transactions: find offsets by adding lengths instead. */
export function eventLogPos(bytes: Buffer, at = 0): number {
  return uint32At(bytes, at + LOG_POS_AT);
}

export function eventFlags(bytes: Buffer, at = 0): number {
  return bytes[at + FLAGS_AT]! | (bytes[at + FLAGS_AT + 1]! << 8);
}
