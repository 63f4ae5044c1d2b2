import { endOfSoundEvents } from '../binlog/checksum.ts';
import type { FormatDescription } from '../binlog/control-events.ts';
import { EVENT_HEADER_LENGTH, eventLength, MalformedEvent } from '../binlog/event.ts';
import { formatPosition } from '../binlog/position.ts';
import type { ServerConnection } from './connect.ts';
import { type DumpOptions, openDump } from './dump-stream.ts';

export interface ReadEvent {
  /** Where it begins. */
  offset: number;
  /** The whole event, checksum included. The caller may keep it. */
  bytes: Buffer;
}

/** Events of one file. A batch with none opens a file or stands for a heartbeat. */
export interface EventBatch {
  file: string;
  format: FormatDescription;
  events: ReadEvent[];
  /** The offset after the last whole event so far. */
  end: number;
  /** The server has nothing more to send for now. */
  idle: boolean;
}

/** Reads a binlog as whole, checked events. It takes the connection over, and destroys it at the end. */
export async function* readEvents(connection: ServerConnection, options: DumpOptions): AsyncGenerator<EventBatch> {
  let place: Pick<EventBatch, 'file' | 'format' | 'end'> | undefined;
  let held: Buffer[] = [];
  let heldLength = 0;
  let wanted = EVENT_HEADER_LENGTH;
  try {
    for await (const item of await openDump(connection, options)) {
      if (item.kind === 'file') place = { file: item.position.file, format: item.format, end: item.position.offset };
      if (!place) continue;
      if (item.kind !== 'bytes') {
        yield { ...place, events: [], idle: item.kind === 'heartbeat' };
        continue;
      }
      held.push(item.bytes);
      heldLength += item.bytes.length;
      if (heldLength < wanted) continue;

      const bytes = held.length === 1 ? item.bytes : Buffer.concat(held);
      const events: ReadEvent[] = [];
      let at = 0;
      for (;;) {
        wanted = at + EVENT_HEADER_LENGTH > bytes.length ? EVENT_HEADER_LENGTH : eventLength(bytes, at);
        if (at + wanted > bytes.length) break;
        events.push({ offset: place.end + at, bytes: bytes.subarray(at, at + wanted) });
        at += wanted;
      }
      const soundEnd = place.format.checksumLength ? endOfSoundEvents(bytes, 0, at) : at;
      if (soundEnd < at) {
        const where = formatPosition({ file: place.file, offset: place.end + soundEnd });
        throw new MalformedEvent(`The event at ${where} fails its checksum.`);
      }
      held = at < bytes.length ? [bytes.subarray(at)] : [];
      heldLength = bytes.length - at;
      place.end += at;
      if (events.length > 0) yield { ...place, events, idle: false };
    }
  } finally {
    connection.destroy();
  }
}
