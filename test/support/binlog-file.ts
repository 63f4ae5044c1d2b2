import { readFileSync, writeFileSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { EVENT } from './dump-client.ts';
import { insertRows } from './load.ts';
import type { Server } from './server.ts';

export interface StoredEvent {
  offset: number;
  type: number;
  bytes: Buffer;
}

function* walk(file: Buffer): Generator<StoredEvent> {
  for (let offset = 4; offset < file.length; offset += file.readUInt32LE(offset + 9)) {
    yield { offset, type: file[offset + 4]!, bytes: file.subarray(offset, offset + file.readUInt32LE(offset + 9)) };
  }
}

export const storedEvents = (path: string) => [...walk(readFileSync(path))];

export const hasValidChecksum = (event: Buffer) =>
  crc32(event.subarray(0, -4)) === event.readUInt32LE(event.length - 4);

/** Changes a closed file's events in place, so that a real master serves what only other releases would write. */
export function rewriteEvents(path: string, change: (event: StoredEvent) => void): void {
  const file = readFileSync(path);
  for (const event of walk(file)) {
    if (event.type === EVENT.formatDescription) continue;
    change(event);
    event.bytes.writeUInt32LE(crc32(event.bytes.subarray(0, -4)), event.bytes.length - 4);
  }
  writeFileSync(path, file);
}

/** Commits a row to d.t for each length, sized so that its rows event is exactly that long. */
export async function insertEventsOf(master: Server, ...eventLengths: number[]): Promise<void> {
  const { file, offset } = await master.position();
  await insertRows(master, 1, 1000);
  const probe = await master.query(`SHOW BINLOG EVENTS IN '${file}' FROM ${offset}`);
  const rows = probe.find((event) => event.Event_type.startsWith('Write_rows'))!;
  const overhead = rows.End_log_pos - rows.Pos - 1000;
  for (const length of eventLengths) await insertRows(master, 1, length - overhead);
}
