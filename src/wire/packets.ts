/** Packet: payload length (3) | sequence id (1) | payload */
export const PACKET_HEADER_LENGTH = 4;

/** A packet of exactly this length is continued by the next one, which may be empty. */
export const MAX_PAYLOAD_LENGTH = 0xffffff;

export const Command = {
  QUIT: 0x01,
  INIT_DB: 0x02,
  QUERY: 0x03,
  FIELD_LIST: 0x04,
  STATISTICS: 0x09,
  PROCESS_INFO: 0x0a,
  PROCESS_KILL: 0x0c,
  PING: 0x0e,
  CHANGE_USER: 0x11,
  BINLOG_DUMP: 0x12,
  REGISTER_SLAVE: 0x15,
  STMT_PREPARE: 0x16,
  STMT_EXECUTE: 0x17,
  STMT_SEND_LONG_DATA: 0x18,
  STMT_CLOSE: 0x19,
  STMT_RESET: 0x1a,
  SET_OPTION: 0x1b,
  STMT_FETCH: 0x1c,
  BINLOG_DUMP_GTID: 0x1e,
  RESET_CONNECTION: 0x1f,
} as const;

/** COM_INIT_DB: 02 | name. No server allows a name as long as the cut. */
export function databaseName(payload: Buffer): string {
  return payload.toString('utf8', 1, 257);
}

export interface Packet {
  /** Of the last piece, when the payload came in several. */
  sequence: number;
  payload: Buffer;
}

export class PacketTooLarge extends Error {
  readonly code = 'PACKET_TOO_LARGE';
  readonly sequence: number;

  constructor(limit: number, sequence: number) {
    super(`Got a packet bigger than the limit of ${limit} bytes`);
    this.sequence = sequence;
  }
}

/** How many packets, and so sequence ids, a payload takes. */
export function packetCount(payloadLength: number): number {
  return Math.floor(payloadLength / MAX_PAYLOAD_LENGTH) + 1;
}

/** Frames payloads as consecutive packets in one buffer, splitting those of 16 MiB and more. */
export function encodePackets(payloads: readonly Buffer[], firstSequence: number): Buffer {
  const size = payloads.reduce((sum, { length }) => sum + length + packetCount(length) * PACKET_HEADER_LENGTH, 0);
  const packets = Buffer.allocUnsafe(size);
  let sequence = firstSequence;
  let at = 0;
  for (const payload of payloads) {
    for (let from = 0; from <= payload.length; from += MAX_PAYLOAD_LENGTH) {
      const length = Math.min(MAX_PAYLOAD_LENGTH, payload.length - from);
      at = packets.writeUIntLE(length, at, 3);
      at = packets.writeUInt8(sequence++ & 0xff, at);
      at += payload.copy(packets, at, from, from + length);
    }
  }
  return packets;
}

export function encodePacket(payload: Buffer, sequence: number): Buffer {
  return encodePackets([payload], sequence);
}

const EMPTY: Buffer = Buffer.alloc(0);

/** Reassembles whole payloads from a byte stream. Memory follows the bytes received, not the lengths announced. */
export class PacketReader {
  /** Longer payloads are refused as soon as their header arrives. */
  limit: number;
  #buffer = EMPTY;
  #start = 0;
  #end = 0;

  constructor(limit: number) {
    this.limit = limit;
  }

  get buffered(): number {
    return this.#end - this.#start;
  }

  push(chunk: Buffer): void {
    const held = this.buffered;
    if (held === 0) return this.#hold(chunk, chunk.length);
    if (this.#end + chunk.length > this.#buffer.length) {
      // Doubling keeps the copying linear even when a peer sends one byte at a time.
      const grown = Buffer.allocUnsafe(held + Math.max(held, chunk.length));
      this.#hold(grown, this.#buffer.copy(grown, 0, this.#start, this.#end));
    }
    this.#end += chunk.copy(this.#buffer, this.#end);
  }

  /** The next whole payload, or undefined until more bytes are pushed. */
  next(): Packet | undefined {
    const pieces: Buffer[] = [];
    let total = 0;
    for (let at = this.#start; at + PACKET_HEADER_LENGTH <= this.#end; ) {
      const length = this.#buffer.readUIntLE(at, 3);
      const sequence = this.#buffer.readUInt8(at + 3);
      total += length;
      if (total > this.limit) throw new PacketTooLarge(this.limit, sequence);
      at += PACKET_HEADER_LENGTH + length;
      if (at > this.#end) break;
      const piece = this.#buffer.subarray(at - length, at);
      pieces.push(piece);
      if (length === MAX_PAYLOAD_LENGTH) continue;
      this.#start = at;
      if (this.buffered === 0) this.#hold(EMPTY, 0);
      return { sequence, payload: pieces.length === 1 ? piece : Buffer.concat(pieces) };
    }
    return undefined;
  }

  /** Removes and returns the bytes not yet read, for when the stream changes to TLS or compression. */
  takeRest(): Buffer {
    const rest = this.#buffer.subarray(this.#start, this.#end);
    this.#hold(EMPTY, 0);
    return rest;
  }

  #hold(buffer: Buffer, length: number): void {
    this.#buffer = buffer;
    this.#start = 0;
    this.#end = length;
  }
}
