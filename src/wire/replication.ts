export const COM_BINLOG_DUMP = 0x12;
export const COM_REGISTER_SLAVE = 0x15;
export const COM_BINLOG_DUMP_GTID = 0x1e;

/** Send EOF at the end of the log instead of waiting. */
export const DUMP_NON_BLOCKING = 0x01;
/** Opens the two bytes before each event of a semi-sync dump, and each acknowledgement. */
export const SEMI_SYNC_MAGIC = 0xef;

export class MalformedCommand extends Error {
  readonly code = 'MALFORMED_COMMAND';

  constructor(command: string) {
    super(`Malformed communication packet: ${command} is shorter than its fields.`);
  }
}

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
  if (payload.length < 11) throw new MalformedCommand('the dump command');
  if (payload[0] === COM_BINLOG_DUMP) {
    return {
      offset: payload.readUInt32LE(1),
      flags: payload.readUInt16LE(5),
      serverId: payload.readUInt32LE(7),
      file: fileName(payload.subarray(11)),
    };
  }
  const nameEnd = 11 + payload.readUInt32LE(7);
  const setAt = nameEnd + 12;
  if (setAt > payload.length || setAt + payload.readUInt32LE(setAt - 4) > payload.length) {
    throw new MalformedCommand('COM_BINLOG_DUMP_GTID');
  }
  return {
    flags: payload.readUInt16LE(1),
    serverId: payload.readUInt32LE(3),
    file: fileName(payload.subarray(11, nameEnd)),
    offset: Number(payload.readBigUInt64LE(nameEnd)),
    gtidSet: payload.subarray(setAt, setAt + payload.readUInt32LE(setAt - 4)),
  };
}

export function encodeDumpRequest({ file, offset, flags, serverId }: Omit<DumpRequest, 'gtidSet'>): Buffer {
  const head = Buffer.alloc(11, COM_BINLOG_DUMP);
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
  const hostEnd = 6 + (payload[5] ?? 0);
  const userEnd = hostEnd + 1 + (payload[hostEnd] ?? 0);
  const portAt = userEnd + 1 + (payload[userEnd] ?? 0);
  if (portAt + 2 > payload.length) throw new MalformedCommand('COM_REGISTER_SLAVE');
  return {
    serverId: payload.readUInt32LE(1),
    host: payload.toString('utf8', 6, hostEnd),
    port: payload.readUInt16LE(portAt),
  };
}

export function encodeRegistration({ serverId, host, port }: Registration): Buffer {
  const name = Buffer.from(host).subarray(0, 255);
  const payload = Buffer.alloc(18 + name.length);
  payload[0] = COM_REGISTER_SLAVE;
  payload.writeUInt32LE(serverId, 1);
  payload[5] = name.length;
  payload.set(name, 6);
  payload.writeUInt16LE(port, 8 + name.length);
  return payload;
}
