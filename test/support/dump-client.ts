import { ConnectionClosed, littleEndian, RawConnection, type RawOptions, ServerError } from './raw-connection.ts';
import type { Position } from './sql-endpoint.ts';

export interface DumpRequest extends RawOptions {
  /** The default is the start of the oldest file. */
  from?: Position;
  /** Start by GTID: what the reader already has, in the flavour's text form. */
  gtids?: string;
  /** Wait at the end of the log instead of ending. */
  follow?: boolean;
  /** The default is 0 or, with `follow`, one that no other reader has. */
  serverId?: number;
  /** Dump flag 2: Annotate_rows on MariaDB, heartbeat v2 on MySQL. The default is on. */
  flag2?: boolean;
  /** What the reader declares: CRC32 (the default) or NONE; null declares nothing. */
  checksum?: 'CRC32' | 'NONE' | null;
  heartbeatSeconds?: number;
  /** More statements to run before the dump. */
  setup?: string[];
}

export interface DumpEvent {
  type: number;
  timestamp: number;
  serverId: number;
  /** The header's log_pos. */
  endOffset: number;
  flags: number;
  /** The whole event, with header and checksum. */
  bytes: Buffer;
}

export interface DumpResult {
  events: DumpEvent[];
  end: 'eof' | 'error' | 'closed';
  error?: ServerError;
}

export const EVENT = {
  query: 2,
  stop: 3,
  rotate: 4,
  formatDescription: 15,
  xid: 16,
  heartbeat: 27,
  gtid: 33,
  anonymousGtid: 34,
  payload: 40,
  heartbeatV2: 41,
  taggedGtid: 42,
  annotateRows: 160,
  mariadbGtid: 162,
  gtidList: 163,
} as const;

export const isHeartbeat = ({ type }: DumpEvent) => type === EVENT.heartbeat || type === EVENT.heartbeatV2;
export const isCommit = ({ type }: DumpEvent) => type === EVENT.xid;

/** MySQL's binary form of a set such as `uuid:1-5:tag:7,uuid:3`. */
export function encodeGtidSet(text: string): Buffer {
  const entries: Array<{ uuid: string; tag: string; intervals: Buffer[] }> = [];
  for (const member of text.split(/,\s*/).filter(Boolean)) {
    const [uuid = '', ...parts] = member.split(':');
    entries.push({ uuid, tag: '', intervals: [] });
    for (const part of parts) {
      const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part) ?? [];
      if (first && last)
        entries.at(-1)?.intervals.push(littleEndian(BigInt(first), 8), littleEndian(BigInt(last) + 1n, 8));
      else entries.push({ uuid, tag: part, intervals: [] });
    }
  }
  const filled = entries.filter(({ intervals }) => intervals.length > 0);
  const tagged = filled.some(({ tag }) => tag);
  return Buffer.concat([
    ...(tagged ? [Buffer.of(1), littleEndian(filled.length, 6), Buffer.of(1)] : [littleEndian(filled.length, 8)]),
    ...filled.flatMap(({ uuid, tag, intervals }) => [
      Buffer.from(uuid.replaceAll('-', ''), 'hex'),
      ...(tagged ? [Buffer.of(tag.length * 2), Buffer.from(tag)] : []),
      littleEndian(intervals.length / 2, 8),
      ...intervals,
    ]),
  ]);
}

let nextServerId = 1_000_000 + (process.pid % 1000) * 1_000_000;

/** Logs in and prepares a dump. The function that comes with the connection sends the request. */
export async function prepareDump(target: { port: number }, request: DumpRequest = {}) {
  const { gtids, follow, flag2 = true, checksum = 'CRC32', heartbeatSeconds, setup = [] } = request;
  const { from = { file: '', offset: 4 }, serverId = follow ? nextServerId++ : 0 } = request;
  const connection = await RawConnection.open(target, request);
  const mariadb = connection.serverVersion.includes('MariaDB');
  const settings = [
    '@mariadb_slave_capability = 4',
    checksum && `@master_binlog_checksum = '${checksum}'`,
    heartbeatSeconds && `@master_heartbeat_period = ${Math.round(heartbeatSeconds * 1e9)}`,
    mariadb && gtids !== undefined && `@slave_connect_state = '${gtids}'`,
  ];
  for (const sql of [`SET ${settings.filter(Boolean).join(', ')}`, ...setup]) await connection.execute(sql);

  const flagsAndId = Buffer.concat([littleEndian((follow ? 0 : 1) | (flag2 ? 2 : 0), 2), littleEndian(serverId, 4)]);
  const file = Buffer.from(from.file);
  const sized = (bytes: Buffer) => [littleEndian(bytes.length, 4), bytes];
  const command =
    mariadb || gtids === undefined
      ? [Buffer.of(0x12), littleEndian(from.offset, 4), flagsAndId, file]
      : [Buffer.of(0x1e), flagsAndId, ...sized(file), littleEndian(from.offset, 8), ...sized(encodeGtidSet(gtids))];
  return { connection, begin: () => connection.send(...command) };
}

/** A binlog stream, read on demand. */
export class Dump {
  constructor(readonly connection: RawConnection) {}

  /** The next event, or nothing at EOF. Throws ServerError or ConnectionClosed. */
  async next(): Promise<DumpEvent | undefined> {
    const payload = await this.connection.read();
    if (payload[0] === 0xfe) return undefined;
    const bytes = payload.subarray(1);
    if (bytes.readUInt32LE(9) !== bytes.length) throw new Error(`An event of ${bytes.length} bytes has another length`);
    return {
      timestamp: bytes.readUInt32LE(0),
      type: bytes[4]!,
      serverId: bytes.readUInt32LE(5),
      endOffset: bytes.readUInt32LE(13),
      flags: bytes.readUInt16LE(17),
      bytes,
    };
  }

  /** The events up to and including the first that matches. */
  async readUntil(matches: (event: DumpEvent) => boolean): Promise<DumpEvent[]> {
    const events: DumpEvent[] = [];
    for (let event = await this.next(); event; event = await this.next()) {
      events.push(event);
      if (matches(event)) return events;
    }
    throw new Error(`The dump ended after ${events.length} events, before ${String(matches)}`);
  }

  /** The remaining events, and how the stream ended. */
  async readToEnd(): Promise<DumpResult> {
    const events: DumpEvent[] = [];
    try {
      for (let event = await this.next(); event; event = await this.next()) events.push(event);
      return { events, end: 'eof' };
    } catch (error) {
      if (error instanceof ServerError) return { events, end: 'error', error };
      if (error instanceof ConnectionClosed) return { events, end: 'closed' };
      throw error;
    } finally {
      this.close();
    }
  }

  close(): void {
    this.connection.close();
  }
}

export async function openDump(target: { port: number }, request?: DumpRequest): Promise<Dump> {
  const { connection, begin } = await prepareDump(target, request);
  begin();
  return new Dump(connection);
}

/** A whole dump from a server, relay or forwarder. */
export async function dump(target: { port: number }, request?: DumpRequest): Promise<DumpResult> {
  return (await openDump(target, request)).readToEnd();
}
