import { FieldReader } from './fields.ts';
import { Command } from './packets.ts';

/** Send EOF at the end of the log instead of waiting. */
export const DUMP_NON_BLOCKING = 0x01;
/** Opens the two bytes before each event of a semi-sync dump, and each acknowledgement. */
export const SEMI_SYNC_MAGIC = 0xef;

export interface DumpRequest {
  /** Empty for the oldest file. */
  file: string;
  offset: number;
  flags: number;
  serverId: number;
  /** Present for COM_BINLOG_DUMP_GTID, whose offset also has 64 bits instead of 32. */
  gtidSet?: Buffer;
}

/** Some clients end the name with NULs, or put `./` before it. */
function fileName(bytes: Buffer): string {
  return bytes.toString().split('\0', 1)[0]!.replace(/^\.\//, '');
}

/**
 * Takes the whole payload, command byte included.
 * COM_BINLOG_DUMP: offset (4) | flags (2) | server id (4) | file name
 * COM_BINLOG_DUMP_GTID: flags (2) | server id (4) | name length (4) | name | offset (8) | set length (4) | set
 */
export function decodeDumpRequest(payload: Buffer): DumpRequest {
  const fields = new FieldReader(payload, 'dump command');
  if (fields.uint(1) === Command.BINLOG_DUMP) {
    return { offset: fields.uint(4), flags: fields.uint(2), serverId: fields.uint(4), file: fileName(fields.rest()) };
  }
  return {
    flags: fields.uint(2),
    serverId: fields.uint(4),
    file: fileName(fields.bytes(fields.uint(4))),
    offset: Number(fields.bytes(8).readBigUInt64LE()),
    gtidSet: fields.bytes(fields.uint(4)),
  };
}

export function encodeDumpRequest({ file, offset, flags, serverId }: Omit<DumpRequest, 'gtidSet'>): Buffer {
  const head = Buffer.alloc(11, Command.BINLOG_DUMP);
  head.writeUInt32LE(offset, 1);
  head.writeUInt16LE(flags, 5);
  head.writeUInt32LE(serverId, 7);
  return Buffer.concat([head, Buffer.from(file)]);
}

/** The packet may also hold a password, which is never read. */
export interface Registration {
  serverId: number;
  host: string;
  port: number;
}

/** COM_REGISTER_SLAVE: server id (4) | host, user, password, each after a length (1) | port (2) | unused (8) */
export function decodeRegistration(payload: Buffer): Registration {
  const fields = new FieldReader(payload.subarray(1), 'registration');
  const serverId = fields.uint(4);
  const [host] = Array.from({ length: 3 }, () => fields.bytes(fields.uint(1)));
  return { serverId, host: host!.toString(), port: fields.uint(2) };
}

export function encodeRegistration({ serverId, host, port }: Registration): Buffer {
  const name = Buffer.from(host).subarray(0, 255);
  const payload = Buffer.alloc(18 + name.length);
  payload[0] = Command.REGISTER_SLAVE;
  payload.writeUInt32LE(serverId, 1);
  payload[5] = name.length;
  payload.set(name, 6);
  payload.writeUInt16LE(port, 8 + name.length);
  return payload;
}
