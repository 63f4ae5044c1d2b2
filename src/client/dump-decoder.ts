import { decodeFormatDescription, decodeRotate, type FormatDescription } from '../binlog/control-events.ts';
import {
  EVENT_HEADER_LENGTH,
  EventFlag,
  EventType,
  eventFlags,
  eventLength,
  eventLogPos,
  eventType,
  FIRST_EVENT_OFFSET,
  MalformedEvent,
} from '../binlog/event.ts';
import type { Position } from '../binlog/position.ts';
import { MAX_PAYLOAD_LENGTH, PACKET_HEADER_LENGTH } from '../wire/packets.ts';
import { SEMI_SYNC_MAGIC } from '../wire/replication.ts';
import { decodeError, ERROR_MARKER, OK_MARKER } from '../wire/replies.ts';

/** Errors, made-up events and format descriptions are held whole, and none comes near this. */
const MAX_CONTROL_LENGTH = 64 * 1024;

export type DumpItem =
  /** The stream opens this file, at this offset. */
  | { kind: 'file'; position: Position; format: FormatDescription }
  /** The file's next stored bytes, which may begin and end inside events. */
  | { kind: 'bytes'; bytes: Buffer }
  | { kind: 'heartbeat' }
  | { kind: 'end' };

/** Turns the packets of a dump back into the bytes of binlog files. It never holds a stored event whole. */
export class DumpDecoder {
  /** Where the next stored byte belongs. */
  file = '';
  offset = 0;
  /** The ends of the events in `file` that the master wants acknowledged. The caller takes them out. */
  readonly wantedAcknowledgements: number[] = [];

  /** The bytes before each event: 00, and with semi-sync its magic and its flag. */
  readonly #prefixLength: number;
  #chunk: Buffer = Buffer.alloc(0);
  #at = 0;
  #packetLeft = 0;
  #packetContinues = false;
  #format: FormatDescription | undefined;
  #opening: Position | undefined;

  constructor(semiSync: boolean) {
    this.#prefixLength = semiSync ? 3 : 1;
  }

  /** Takes over `chunk`, whose bytes it moves. Call it once `next` has run dry. */
  push(chunk: Buffer): void {
    this.#chunk = this.#at < this.#chunk.length ? Buffer.concat([this.#chunk.subarray(this.#at), chunk]) : chunk;
    this.#at = 0;
  }

  /** Throws the server's error as a SqlError, and MalformedEvent. */
  next(): DumpItem | undefined {
    for (;;) {
      const bytes = this.#takeStoredBytes();
      if (bytes) return { kind: 'bytes', bytes };
      const payload = this.#peekControl();
      if (!payload) return undefined;
      const item = this.#control(payload);
      if (item) return item;
    }
  }

  /** Closes up the packet headers in place, as far as the packets hold stored events. */
  #takeStoredBytes(): Buffer | undefined {
    const chunk = this.#chunk;
    const prefixLength = this.#prefixLength;
    const start = this.#at;
    let [at, out, left] = [start, start, this.#packetLeft];
    for (;;) {
      if (left > 0) {
        const length = Math.min(left, chunk.length - at);
        if (at !== out) chunk.copyWithin(out, at, at + length);
        out += length;
        at += length;
        left -= length;
      }
      if (left > 0 || at + PACKET_HEADER_LENGTH > chunk.length) break;
      const length = chunk[at]! | (chunk[at + 1]! << 8) | (chunk[at + 2]! << 16);
      let skipped = 0;
      if (!this.#packetContinues) {
        const event = at + PACKET_HEADER_LENGTH + prefixLength;
        if (event + EVENT_HEADER_LENGTH > chunk.length || !this.#isStored(at, length)) break;
        if (prefixLength > 1 && chunk[event - 1] === 1) {
          this.wantedAcknowledgements.push(this.offset + (out - start) + eventLength(chunk, event));
        }
        skipped = prefixLength;
      }
      this.#packetContinues = length === MAX_PAYLOAD_LENGTH;
      at += PACKET_HEADER_LENGTH + skipped;
      left = length - skipped;
    }
    this.#at = at;
    this.#packetLeft = left;
    this.offset += out - start;
    return out > start ? chunk.subarray(start, out) : undefined;
  }

  #isStored(packet: number, length: number): boolean {
    const chunk = this.#chunk;
    const event = packet + PACKET_HEADER_LENGTH + this.#prefixLength;
    if (this.#opening || !this.#format || chunk[packet + PACKET_HEADER_LENGTH] !== OK_MARKER) return false;
    if (length < this.#prefixLength + EVENT_HEADER_LENGTH) return false;
    if (Math.min(eventLength(chunk, event) + this.#prefixLength, MAX_PAYLOAD_LENGTH) !== length) return false;
    switch (eventType(chunk, event)) {
      case EventType.Heartbeat:
      case EventType.HeartbeatV2:
        return false;
      case EventType.Rotate:
        return (eventFlags(chunk, event) & EventFlag.Artificial) === 0;
      case EventType.StartEncryption:
        return eventLogPos(chunk, event) !== 0;
      default:
        return true;
    }
  }

  /** The next payload, if it is whole. Whatever whole payload `#takeStoredBytes` leaves is not a stored event. */
  #peekControl(): Buffer | undefined {
    const start = this.#at + PACKET_HEADER_LENGTH;
    if (this.#packetLeft > 0 || start > this.#chunk.length) return undefined;
    const length = this.#chunk.readUIntLE(this.#at, 3);
    if (start + length <= this.#chunk.length) return this.#chunk.subarray(start, start + length);
    if (this.#chunk.length - start > MAX_CONTROL_LENGTH) throw new MalformedEvent('a packet holds no valid event');
    return undefined;
  }

  #control(payload: Buffer): DumpItem | undefined {
    if (payload[0] === ERROR_MARKER) throw decodeError(payload);
    if (payload[0] !== OK_MARKER) return { kind: 'end' };
    const event = payload.subarray(this.#prefixLength);
    if (this.#prefixLength > 1 && payload[1] !== SEMI_SYNC_MAGIC)
      throw new MalformedEvent('a packet lacks its semi-sync header');
    if (event.length < EVENT_HEADER_LENGTH || eventLength(event) !== event.length) {
      throw new MalformedEvent("an event's length differs from its packet's");
    }

    const position = this.#opening;
    const opensFile = position !== undefined && eventType(event) === EventType.FormatDescription;
    // At the start of a file the format description is also its first stored event, so it stays to be taken as such.
    if (!opensFile || position.offset > FIRST_EVENT_OFFSET) this.#at += PACKET_HEADER_LENGTH + payload.length;
    if (opensFile) {
      this.#opening = undefined;
      this.#format = decodeFormatDescription(event);
      ({ file: this.file, offset: this.offset } = position);
      return { kind: 'file', position, format: this.#format };
    }
    switch (eventType(event)) {
      case EventType.Rotate:
        // The first has no checksum, because the dump asks for none; later ones follow the file before.
        this.#opening = decodeRotate(event, this.#format?.checksumLength ?? 0);
        return undefined;
      case EventType.Heartbeat:
      case EventType.HeartbeatV2:
        return { kind: 'heartbeat' };
      case EventType.StartEncryption:
        return undefined;
      default:
        throw new MalformedEvent(`an event of type ${eventType(event)} came before its file's format description`);
    }
  }
}
