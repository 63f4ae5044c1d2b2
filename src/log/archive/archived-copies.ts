import { LRUCache } from 'lru-cache';
import { FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import type { Position } from '../../binlog/position.ts';
import type { RemoteCopy } from '../context.ts';
import { DamagedBlock } from '../errors.ts';
import type { Log } from '../log.ts';
import type { LogFile } from '../log-file.ts';
import type { ArchiveAccess } from './archive-file.ts';
import { type ArchiveError, isLost } from './errors.ts';
import { fileId, readManifest } from './manifest.ts';
import { PackedReader } from './packed-file.ts';
import { ReadAhead } from './read-ahead.ts';

const OPEN_FILES = 64;
const KEEP_OPEN_MS = 60_000;

/** Lets a log read the files that only the archive has. */
export class ArchivedCopies {
  readBytes = 0;
  /** Hears of objects that a reader found missing or damaged. */
  onLost: ((error: ArchiveError) => void) | undefined;
  readonly #log: Log;
  readonly #access: ArchiveAccess;
  readonly #cache = new ReadAhead();
  readonly #readers = new LRUCache<LogFile, Promise<PackedReader>>({
    max: OPEN_FILES,
    ttl: KEEP_OPEN_MS,
    ttlAutopurge: true,
  });

  constructor(log: Log, access: ArchiveAccess) {
    this.#log = log;
    this.#access = access;
  }

  /** For `LogHooks.remoteCopy`. */
  readonly of = (file: LogFile): RemoteCopy => ({
    index: () => this.#index(file),
    read: (into, position) => this.#read(file, into, position),
  });

  async #index(file: LogFile): Promise<Buffer> {
    try {
      return await this.#withReader(file, async ({ index }) => index);
    } catch (error) {
      if (!isLost(error)) throw error;
      this.onLost?.(error);
      throw unreadable(error, { file: file.name, offset: FIRST_EVENT_OFFSET }, file.size, false);
    }
  }

  /** Tries twice: a relay may have replaced the objects since the manifest was read, or an answer was garbled. */
  #withReader<T>(file: LogFile, use: (reader: PackedReader) => Promise<T>): Promise<T> {
    const attempt = (): Promise<T> => this.#open(file).then(use);
    return attempt().catch((error: unknown) => {
      if (!isLost(error)) throw error;
      this.#readers.delete(file);
      return attempt();
    });
  }

  async #read(file: LogFile, into: Buffer, position: number): Promise<void> {
    try {
      await this.#withReader(file, (reader) => this.#cache.read(reader, into, position, () => this.#prepareNext(file)));
      this.readBytes += into.length;
    } catch (error) {
      if (!isLost(error)) throw error;
      this.onLost?.(error);
      await this.#refetch(file, into, position).catch((refusal: { mayHeal?: boolean }) => {
        throw unreadable(error, { file: file.name, offset: position }, into.length, refusal.mayHeal === true);
      });
    }
  }

  /** The source may still have what the archive has lost. The log checks the bytes against its index. */
  async #refetch(file: LogFile, into: Buffer, from: number): Promise<void> {
    const block = await file.blockAt(from);
    const range = { eventStart: block.event?.offset ?? block.offset, from, to: from + into.length };
    let filled = 0;
    for await (const chunk of this.#log.hooks.refetch?.(file, range) ?? []) filled += chunk.copy(into, filled);
    if (filled < into.length) throw new Error('the source does not have these bytes');
  }

  #open(file: LogFile): Promise<PackedReader> {
    let reader = this.#readers.get(file);
    if (reader) return reader;
    const { store, keyring } = this.#access;
    reader = readManifest(store, fileId(file)).then(({ packed }) => PackedReader.open(store, keyring, packed));
    this.#readers.set(file, reader);
    reader.catch(() => this.#readers.delete(file));
    return reader;
  }

  /** Opening a file takes two round trips, so it is done while the one before is still being read. */
  #prepareNext(file: LogFile): void {
    const timeline = this.#log.timeline(file.timeline.number);
    const next = timeline?.fileAfter(file);
    if (!next || next.isLocal) return;
    const after = timeline?.fileAfter(next);
    // A failure is reported to the reader when it gets there.
    this.#open(next).then(
      (reader) => this.#cache.prefetch(reader),
      () => {},
    );
    if (after && !after.isLocal) void this.#open(after);
  }
}

/**
 * Damage stops a replica for good, unless the source may have the bytes once it is back. A missing object never does:
 * it may be a mount that has gone.
 */
function unreadable(error: ArchiveError, position: Position, length: number, sourceMayHelp: boolean): DamagedBlock {
  const mayHeal = sourceMayHelp || error.code === 'ARCHIVE_OBJECT_MISSING';
  return new DamagedBlock(position, length, { failure: error.message, mayHeal });
}
