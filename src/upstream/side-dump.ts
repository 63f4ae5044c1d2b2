import { eventBody, type FormatDescription } from '../binlog/control-events.ts';
import { EventType, eventType, FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import { flavorOf } from '../binlog/flavors.ts';
import type { GtidState } from '../binlog/gtid.ts';
import { OFFSET_WRAP, type Position } from '../binlog/position.ts';
import type { DumpItem } from '../client/dump-decoder.ts';
import { openDump } from '../client/dump-stream.ts';
import { readEvents } from '../client/event-reader.ts';
import type { LogFile } from '../log/log-file.ts';
import { isDumpRefusal } from './errors.ts';
import type { Dial } from './source-server.ts';

/** A dump beside the main one. With server id 0 and no semi-sync, it evicts nobody and acknowledges nothing. */
export async function* sideDump(dial: Dial, position: Position): AsyncGenerator<DumpItem> {
  const connection = await dial();
  try {
    yield* await openDump(connection, { position, serverId: 0 });
  } finally {
    connection.destroy();
  }
}

export interface FileHead {
  name: string;
  format: FormatDescription;
  startState: GtidState;
}

/** How a file of the source begins; undefined if it has no such file. The empty name is its oldest. */
export async function readFileHead(dial: Dial, name: string): Promise<FileHead | undefined> {
  const connection = await dial();
  const flavor = flavorOf(connection.serverVersion);
  const position = { file: name, offset: FIRST_EVENT_OFFSET };
  try {
    for await (const { file, format, events } of readEvents(connection, { position, serverId: 0 })) {
      const event = events.find(
        ({ bytes }) => ![EventType.FormatDescription, EventType.StartEncryption].includes(eventType(bytes) as never),
      );
      if (!event) continue;
      const hasState = eventType(event.bytes) === flavor.stateEventType;
      const startState = hasState
        ? flavor.decodeStateEvent(eventBody(event.bytes, format.checksumLength))
        : flavor.parseState('');
      return { name: file, format, startState };
    }
  } catch (error) {
    if (!isDumpRefusal(error)) throw error;
  }
  return undefined;
}

/** The nearest event start at or before `eventStart` that a dump command, with its 32 bits, can ask for. */
export async function askableOffset(file: LogFile, eventStart: number): Promise<number> {
  if (eventStart < OFFSET_WRAP) return eventStart;
  const block = await file.blockAt(OFFSET_WRAP - 1);
  return block.event?.offset ?? block.offset;
}

/** Bytes `from` to `to` of a file, as the source has them. */
export async function* fetchRange(
  dial: Dial,
  file: LogFile,
  { eventStart, from, to }: { eventStart: number; from: number; to: number },
): AsyncGenerator<Buffer> {
  let at = await askableOffset(file, eventStart);
  let opened = false;
  for await (const item of sideDump(dial, { file: file.name, offset: at })) {
    if (item.kind === 'file') {
      if (opened) break;
      opened = true;
      if (file.summary.format !== '' && item.format.identity !== file.format.identity)
        throw new Error('the source has another file of that name');
    } else if (item.kind === 'bytes') {
      const wanted = item.bytes.subarray(Math.max(0, from - at), to - at);
      if (wanted.length > 0) yield wanted;
      at += item.bytes.length;
      if (at >= to) return;
    }
  }
  throw new Error("the source's file is shorter");
}
