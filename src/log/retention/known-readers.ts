import { join } from 'node:path';
import { z } from 'zod';
import type { Position } from '../../binlog/position.ts';
import { readWhole, replaceFile } from '../disk.ts';
import { decodeJson, encodeJson } from '../json-file.ts';
import type { Log } from '../log.ts';
import type { LogFile } from '../log-file.ts';

/** What retention needs to know of a connected reader. */
export interface ReaderPlace {
  user: string;
  serverId: number;
  state: string;
  timeline: number | null;
  position: Position | null;
}

const readerSchema = z.object({
  user: z.string(),
  serverId: z.number(),
  timeline: z.number(),
  file: z.string(),
  /** Null while it is connected. */
  leftAt: z.number().nullable(),
});
const recordSchema = z.object({ format: z.literal(1), readers: z.array(readerSchema) });
type KnownReader = z.infer<typeof readerSchema>;

export interface Need {
  reader: KnownReader;
  /** The oldest file that it needs, and that file's place in `log.files`. */
  file: LogFile;
  place: number;
}

/** What has been sent to a lagging reader may still be in socket buffers, and is lost if the link breaks. */
const IN_FLIGHT_BYTES = 16 * 2 ** 20;
const MAX_ABSENT_READERS = 10_000;

export const readerName = ({ user, serverId }: Pick<KnownReader, 'user' | 'serverId'>): string => `${user}/${serverId}`;

/** The readers that are connected or were within the grace period, remembered in readers.json. */
export class KnownReaders {
  readonly #log: Log;
  readonly #graceMs: number;
  readonly #path: string;
  readonly #readers = new Map<string, KnownReader>();
  /** Spared only while connected: one-off tools, which have server id 0, and readers that share their name. */
  #visitors: KnownReader[] = [];
  #saved = '[]';

  constructor(log: Log, graceMs: number) {
    this.#log = log;
    this.#graceMs = graceMs;
    this.#path = join(log.dataDir, 'readers.json');
  }

  /** Returns false if the record is damaged. Those who were connected at the last stop begin their grace now. */
  async load(now: number): Promise<boolean> {
    const bytes = await readWhole(this.#log.disk, this.#path);
    const record = decodeJson(recordSchema, bytes);
    for (const reader of record?.readers ?? []) {
      this.#readers.set(readerName(reader), { ...reader, leftAt: reader.leftAt ?? now });
    }
    if (bytes) this.#saved = JSON.stringify(record?.readers);
    return !bytes || record !== undefined;
  }

  /** One caller at a time. */
  async save(): Promise<void> {
    const readers = [...this.#readers.values()];
    const text = JSON.stringify(readers);
    if (text === this.#saved) return;
    await replaceFile(this.#log.disk, this.#path, encodeJson({ format: 1, readers }));
    this.#saved = text;
  }

  observe(connected: readonly ReaderPlace[], now: number): void {
    const present = new Map(connected.map((place) => [readerName(place), place]));
    this.#visitors = connected
      .filter((place) => place.serverId === 0 || present.get(readerName(place)) !== place)
      .flatMap((place) => this.#locate(place) ?? []);
    for (const place of present.values()) this.note(place);
    let excess = this.#readers.size - present.size - MAX_ABSENT_READERS;
    for (const [name, reader] of this.#readers) {
      if (present.has(name)) continue;
      reader.leftAt ??= now;
      if (now - reader.leftAt >= this.#graceMs || excess-- > 0) this.#readers.delete(name);
    }
  }

  note(place: ReaderPlace): void {
    if (place.serverId === 0) return;
    const known = this.#readers.get(readerName(place));
    const reader = this.#locate(place, known) ?? (known && { ...known, leftAt: null });
    if (reader) this.#readers.set(readerName(place), reader);
  }

  #locate({ user, serverId, state, timeline, position }: ReaderPlace, known?: KnownReader): KnownReader | undefined {
    if (timeline === null || !position) return undefined;
    const reader = { user, serverId, timeline, file: position.file, leftAt: null };
    if (state === 'live' || !known || (known.timeline === timeline && known.file === position.file)) return reader;
    const { files } = this.#log;
    const before = files.findLastIndex((file) => isAt(file, known));
    let place = files.findLastIndex((file) => isAt(file, reader));
    if (place < 0 || before < 0) return reader;
    for (let behind = position.offset; behind < IN_FLIGHT_BYTES && place > before; ) behind += files[--place]!.size;
    return { ...reader, timeline: files[place]!.timeline.number, file: files[place]!.name };
  }

  /** Oldest need first. A reader that is ahead of the log needs its newest file; a stranded one needs nothing. */
  needs(files: readonly LogFile[]): Need[] {
    const readers = [...this.#readers.values(), ...this.#visitors];
    if (readers.length === 0) return [];
    const places = new Map(files.map((file, place) => [`${file.timeline.number}/${file.name}`, place]));
    const needs = readers.flatMap((reader) => {
      const timeline = this.#log.timeline(reader.timeline);
      const newest = timeline?.newest;
      const isAhead = newest && timeline.compareNames(reader.file, newest.name) > 0;
      const place = places.get(`${reader.timeline}/${isAhead ? newest.name : reader.file}`);
      return place === undefined ? [] : { reader, file: files[place]!, place };
    });
    return needs.sort((a, b) => a.place - b.place);
  }

  isRemembered(reader: KnownReader): boolean {
    return this.#readers.get(readerName(reader)) === reader;
  }

  graceLeftMs({ leftAt }: KnownReader, now: number): number {
    return this.#graceMs - (now - (leftAt ?? now));
  }

  /** One sentence on why the file is kept. */
  explain({ reader, file }: Need): string {
    const who = `the reader with server id ${reader.serverId} (user ${reader.user})`;
    if (reader.leftAt === null) return `${who} is connected and still needs ${file.name}`;
    const until = new Date(reader.leftAt + this.#graceMs).toISOString();
    return `${who} has disconnected and still needs ${file.name}; retention.reader_grace spares it until ${until}`;
  }
}

function isAt(file: LogFile, reader: KnownReader): boolean {
  return file.name === reader.file && file.timeline.number === reader.timeline;
}
