import type { Socket } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { encodePosition } from '../binlog/control-events.ts';
import { flavorOf } from '../binlog/flavors.ts';
import type { Position } from '../binlog/position.ts';
import { encodeStoredFrame, FrameReader } from '../wire/compression.ts';
import { encodePacket, PacketReader } from '../wire/packets.ts';
import {
  DUMP_NON_BLOCKING,
  encodeDumpRequest,
  encodeRegistration,
  type Registration,
  SEMI_SYNC_MAGIC,
} from '../wire/replication.ts';
import { decodeError, ERROR_MARKER } from '../wire/replies.ts';
import type { ServerConnection } from './connect.ts';
import { DumpDecoder, type DumpItem } from './dump-decoder.ts';
import { SourceError } from './source-error.ts';

export const HEARTBEAT_MS = 1000;
/** This many heartbeats missed make a link dead. */
const SILENCE_MS = 10 * HEARTBEAT_MS;
const MAX_QUEUED_BYTES = 256 * 1024;
/** How far ahead of its rate limit a link may get. */
const BURST_MS = 100;

export interface DumpOptions {
  /** An empty file name means the oldest file. The offset must be below 4 GiB. */
  position: Position;
  /** 0 ends the dump at the end of the log and evicts nobody; any other id follows the log. */
  serverId: number;
  /** Tells this replica from another with the same id. */
  uuid?: string | undefined;
  /** To be listed by SHOW REPLICAS under this address. */
  report?: Omit<Registration, 'serverId'> | undefined;
  /** Only if the server has semi-sync. The position itself then counts as acknowledged. */
  semiSync?: boolean | undefined;
  bytesPerSecond?: number | undefined;
}

/** Asks for every stored event from a position. The stream takes the connection over; destroy that to end it. */
export async function openDump(connection: ServerConnection, options: DumpOptions): Promise<DumpStream> {
  const flavor = flavorOf(connection.serverVersion);
  const { position, serverId, uuid, report } = options;
  const settings: Record<string, string | number> = {
    master_binlog_checksum: 'NONE',
    source_binlog_checksum: 'NONE',
    master_heartbeat_period: HEARTBEAT_MS * 1e6,
    source_heartbeat_period: HEARTBEAT_MS * 1e6,
    // Lets a relay refuse to pass a filtered view off as the master's bytes.
    binrelay_mirror: 1,
    ...(uuid && { slave_uuid: uuid, replica_uuid: uuid }),
    ...(options.semiSync && { rpl_semi_sync_slave: 1, rpl_semi_sync_replica: 1 }),
  };
  const assignments = Object.keys(settings).map((name) => `@${name} = ?`);
  await connection.query(`SET ${assignments.join(', ')}`, Object.values(settings));
  for (const statement of flavor.mirrorStatements) await connection.query(statement);

  const stream = new DumpStream(connection, options);
  if (report) await stream.command(encodeRegistration({ serverId, ...report }));
  stream.send(
    encodeDumpRequest({ ...position, serverId, flags: flavor.mirrorFlags | (serverId === 0 ? DUMP_NON_BLOCKING : 0) }),
  );
  return stream;
}

/** A dump in progress: take items with `next` until it runs dry, then wait for `more`. */
export class DumpStream {
  readonly decoder: DumpDecoder;
  wireBytes = 0;
  readonly #socket: Socket;
  readonly #frames: FrameReader | undefined;
  readonly #bytesPerMs: number | undefined;
  readonly #queue: Buffer[] = [];
  #queuedBytes = 0;
  #failure: SourceError | undefined;
  #wake: (() => void) | undefined;
  #silentChecks = 0;
  /** When the bytes taken so far will have been paid for under the rate limit. */
  #paidUntil = 0;

  constructor(connection: ServerConnection, { semiSync = false, bytesPerSecond }: DumpOptions) {
    this.decoder = new DumpDecoder(semiSync);
    this.#frames = connection.compressed ? new FrameReader() : undefined;
    this.#bytesPerMs = bytesPerSecond ? bytesPerSecond / 1000 : undefined;
    const socket = connection.takeSocket();
    this.#socket = socket;

    const watchdog = setInterval(() => {
      if (!this.#wake || ++this.#silentChecks * HEARTBEAT_MS <= SILENCE_MS) return;
      this.#fail(`nothing has arrived for ${SILENCE_MS / 1000} s, not even a heartbeat`);
      connection.destroy();
    }, HEARTBEAT_MS).unref();
    socket.on('data', (chunk: Buffer) => {
      this.#queue.push(chunk);
      this.#queuedBytes += chunk.length;
      this.#silentChecks = 0;
      if (this.#queuedBytes > MAX_QUEUED_BYTES) socket.pause();
      this.#wake?.();
    });
    socket.on('error', (error) => this.#fail(error.message));
    const closed = (): void => {
      clearInterval(watchdog);
      this.#fail('the connection was closed');
    };
    if (socket.destroyed) closed();
    socket.once('close', closed).resume();
  }

  #fail(cause: string): void {
    this.#failure ??= new SourceError('SOURCE_CONNECTION_LOST', `Lost the binlog stream: ${cause}.`);
    this.#wake?.();
  }

  send(payload: Buffer): void {
    const packet = encodePacket(payload, 0);
    this.#socket.write(this.#frames ? encodeStoredFrame(packet, 0) : packet);
  }

  /** Sends a command that is answered by OK. */
  async command(payload: Buffer): Promise<void> {
    this.send(payload);
    const replies = new PacketReader(MAX_QUEUED_BYTES);
    for (;;) {
      for (let bytes = this.#takeBytes(); bytes; bytes = this.#takeBytes()) replies.push(bytes);
      const reply = replies.next()?.payload;
      if (reply?.[0] === ERROR_MARKER) throw decodeError(reply);
      if (reply) return;
      await this.more();
    }
  }

  acknowledge(position: Position): void {
    this.send(Buffer.concat([Buffer.of(SEMI_SYNC_MAGIC), encodePosition(position)]));
  }

  #takeBytes(): Buffer | undefined {
    for (;;) {
      const inflated = this.#frames?.next();
      if (inflated) return inflated;
      const chunk = this.#queue.shift();
      if (!chunk) return undefined;
      this.#queuedBytes -= chunk.length;
      this.wireBytes += chunk.length;
      if (this.#bytesPerMs)
        this.#paidUntil = Math.max(this.#paidUntil, performance.now()) + chunk.length / this.#bytesPerMs;
      if (!this.#frames) return chunk;
      this.#frames.push(chunk);
    }
  }

  /** Throws the server's error as a SqlError. */
  next(): DumpItem | undefined {
    for (;;) {
      const item = this.decoder.next();
      if (item) return item;
      const bytes = this.#takeBytes();
      if (!bytes) return undefined;
      this.decoder.push(bytes);
    }
  }

  /** Throws SourceError once the link is closed or silent. */
  async more(): Promise<void> {
    while (this.#paidUntil - BURST_MS > performance.now() && !this.#failure) await delay(BURST_MS / 2);
    if (this.#queue.length > 0) return;
    if (!this.#failure) {
      this.#socket.resume();
      await new Promise<void>((resolve) => (this.#wake = resolve));
      this.#wake = undefined;
    }
    if (this.#failure && this.#queue.length === 0) throw this.#failure;
  }

  /** The items up to the end of the dump, for callers that need no control over batches. */
  async *[Symbol.asyncIterator](): AsyncGenerator<DumpItem> {
    for (;;) {
      const item = this.next();
      if (item?.kind === 'end') return;
      if (item) yield item;
      else await this.more();
    }
  }
}
