import { EventEmitter } from 'node:events';
import { join, resolve } from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { Flavor } from '../binlog/flavor.ts';
import { flavors } from '../binlog/flavors.ts';
import { type GtidState, type Origin, sameOrigin } from '../binlog/gtid.ts';
import { type Position, parseFileName } from '../binlog/position.ts';
import type { LogContext, LogHooks } from './context.ts';
import { type Disk, localDisk, unlessMissing } from './disk.ts';
import { StoreError } from './errors.ts';
import { lockDirectory } from './lock.ts';
import type { LogFile } from './log-file.ts';
import {
  newRelayRecord,
  RecordFile,
  type RelayIdentity,
  type RelayRecord,
  readRecord,
  type SourceInfo,
  STORE_FORMAT,
  type TimelineRecord,
} from './metadata.ts';
import type { LogStatus } from './status.ts';
import { Timeline, type TimelineOwner } from './timeline.ts';

/** About 15 MB of index, which covers 25 GB of log. */
const CACHED_INDEX_BLOCKS = 100_000;

export interface LogOptions {
  dataDir: string;
  logger: Logger;
  disk?: Disk | undefined;
  /** In place of the one that is made at the first start. */
  serverId?: number | undefined;
  /** For looking at a store beside a running relay: no lock, no repair, no writes. */
  readOnly?: boolean | undefined;
  /** Runs once the lock is held and before any binlog file is read. */
  onLocked?: (() => Promise<void>) | undefined;
}

interface LogEvents {
  /** More may be served: a file has grown or begun, or a timeline has begun. */
  advance: [];
  sealed: [LogFile];
}

/** The store: timelines of binlog files, and what the relay remembers of itself and its source. */
export class Log extends EventEmitter<LogEvents> {
  readonly dataDir: string;
  readonly identity: RelayIdentity;
  readonly record: RecordFile<RelayRecord>;
  /** Oldest first. One whose files have all been purged stays, empty. */
  readonly timelines: Timeline[] = [];
  readonly hooks: LogHooks = {};
  /** With semi-sync, nothing is served that a power cut could take back. */
  servesDurableOnly = false;
  readonly #owner: TimelineOwner;
  readonly #unlock: (() => Promise<void>) | undefined;

  private constructor(options: LogOptions, disk: Disk, record: RelayRecord, unlock: (() => Promise<void>) | undefined) {
    super();
    this.dataDir = resolve(options.dataDir);
    this.identity = { serverId: options.serverId ?? record.serverId, uuid: record.uuid };
    this.record = new RecordFile(disk, join(this.dataDir, 'relay.json'), record);
    this.#unlock = unlock;
    const context: LogContext = {
      disk,
      logger: options.logger,
      readOnly: options.readOnly ?? false,
      hooks: this.hooks,
      counters: {
        bytesIn: 0,
        transactionsIn: 0,
        outOfOrderTransactions: 0,
        maxDisorderSeconds: 0,
        damagedBlocks: 0,
        repairedBlocks: 0,
      },
      indexes: new LRUCache({
        maxSize: CACHED_INDEX_BLOCKS,
        sizeCalculation: ({ length }) => Math.min(length + 1, CACHED_INDEX_BLOCKS),
      }),
    };
    this.#owner = {
      context,
      servesDurableOnly: () => this.servesDurableOnly,
      onServed: () => void this.emit('advance'),
      onSealed: (file) => void this.emit('sealed', file),
    };
  }

  static async open(options: LogOptions): Promise<Log> {
    const { disk = localDisk, readOnly } = options;
    const dataDir = resolve(options.dataDir);
    let unlock: (() => Promise<void>) | undefined;
    try {
      if (!readOnly) {
        await disk.makeDirectory(join(dataDir, 'timelines'));
        unlock = await lockDirectory(dataDir);
      }
      const stored = await readRecord<RelayRecord>(disk, join(dataDir, 'relay.json'));
      if (!stored && readOnly)
        throw new StoreError('STORE_MISSING', `${dataDir} holds no binrelay store. Check --data-dir.`);
      if (stored && stored.format !== STORE_FORMAT) {
        const formats = `has store format ${stored.format}, and this binrelay reads format ${STORE_FORMAT}`;
        throw new StoreError('STORE_FORMAT', `${dataDir} ${formats}. Use the release that wrote it, or a newer one.`);
      }
      await options.onLocked?.();
      const log = new Log(options, disk, stored ?? newRelayRecord(), unlock);
      if (!stored) {
        // A parent that the relay may not read is one in which someone else made the data directory.
        await disk.syncDirectory(resolve(dataDir, '..')).catch((error: NodeJS.ErrnoException) => {
          if (error.code !== 'EACCES') throw error;
        });
        await log.record.update(() => ({}));
      }
      await log.#openTimelines();
      return log;
    } catch (error) {
      await unlock?.();
      if ((error as NodeJS.ErrnoException).syscall === undefined) throw error;
      const cause = (error as Error).message;
      throw new StoreError(
        'STORE_UNUSABLE',
        `Cannot use the data directory ${dataDir} (${cause}). Check its owner, its permissions and the disk.`,
      );
    }
  }

  async #openTimelines(): Promise<void> {
    const entries = (await unlessMissing(this.disk.list(join(this.dataDir, 'timelines')))) ?? [];
    const numbers = entries.filter((entry) => /^[1-9]\d*$/.test(entry)).map(Number);
    for (const number of numbers.sort((a, b) => a - b)) {
      const directory = this.#directoryOf(number);
      const timeline = await Timeline.open(this.#owner, directory, number);
      if (timeline) {
        if (!this.#owner.context.readOnly) await this.current?.seal(null);
        this.timelines.push(timeline);
      } else if ((await this.disk.list(directory)).some(parseFileName)) {
        throw new StoreError(
          'STORE_FORMAT',
          `${directory} has lost its timeline.json. Restore it from a backup, or use a new data directory.`,
        );
      }
    }
  }

  #directoryOf(number: number): string {
    return join(this.dataDir, 'timelines', String(number));
  }

  get disk(): Disk {
    return this.#owner.context.disk;
  }

  /** Undefined until the source has been reached once. So are `flavor` and `gtidState`. */
  get source(): SourceInfo | undefined {
    return this.record.value.source;
  }

  get flavor(): Flavor | undefined {
    return this.current?.flavor ?? (this.source && flavors[this.source.flavor]);
  }

  get current(): Timeline | undefined {
    return this.timelines.at(-1);
  }

  timeline(number: number): Timeline | undefined {
    return this.timelines.find((timeline) => timeline.number === number);
  }

  timelineAfter(timeline: Timeline): Timeline | undefined {
    return this.timelines[this.timelines.indexOf(timeline) + 1];
  }

  /** The last time before `timeline` that this server was the master. */
  formerTimeline(server: Origin, timeline: Timeline): Timeline | undefined {
    return this.timelines.findLast(({ number, origin }) => number < timeline.number && sameOrigin(origin, server));
  }

  /** Every file, oldest first. */
  get files(): LogFile[] {
    return this.timelines.flatMap((timeline) => timeline.files);
  }

  get served(): Position | undefined {
    return this.current?.end;
  }

  get gtidState(): GtidState | undefined {
    return this.current?.executed ?? this.flavor?.parseState('');
  }

  /** The state before the oldest file. */
  get gtidPurged(): GtidState | undefined {
    const oldest = this.timelines.find(({ files }) => files.length > 0);
    return oldest?.files[0]!.startState.union(oldest.unlogged) ?? this.gtidState;
  }

  async rememberSource(source: SourceInfo): Promise<void> {
    if (JSON.stringify(source) !== JSON.stringify(this.source)) await this.record.update(() => ({ source }));
  }

  /** Seals the current timeline and starts the next. A crash leaves the new one either whole or absent. */
  async beginTimeline(start: Omit<TimelineRecord, 'baseNames' | 'purgedThrough'>): Promise<Timeline> {
    const previous = this.current;
    await previous?.writer?.settle();
    const number = (previous?.number ?? 0) + 1;
    const record = { baseNames: [parseFileName(start.firstFile)!.base], purgedThrough: null, ...start };
    const timeline = await Timeline.create(this.#owner, this.#directoryOf(number), number, record);
    this.timelines.push(timeline);
    this.emit('advance');
    await previous?.seal(null);
    return timeline;
  }

  /** Removes every file up to and including `last`, which must be sealed and not the newest. */
  async purgeThrough(last: LogFile): Promise<void> {
    for (const timeline of this.timelines) {
      if (timeline.number === last.timeline.number) return timeline.purgeThrough(last);
      if (timeline.newest) await timeline.purgeThrough(timeline.newest);
    }
  }

  status(): LogStatus {
    const { files, served, current } = this;
    const writer = current?.writer;
    const sum = (counted: LogFile[]): number => counted.reduce((bytes, { size }) => bytes + size, 0);
    const isAllDurable = !served || writer?.name !== served.file;
    return {
      dataDir: this.dataDir,
      serverId: this.identity.serverId,
      serverUuid: this.identity.uuid,
      flavor: this.flavor?.name ?? null,
      served: served ?? null,
      durable: isAllDurable ? (served ?? null) : { file: served.file, offset: Math.min(served.offset, writer.durable) },
      gtidState: this.gtidState?.toString() ?? '',
      gtidPurged: this.gtidPurged?.toString() ?? '',
      bytes: sum(files),
      localBytes: sum(files.filter((file) => file.isLocal)),
      timelines: this.timelines.map(({ number, origin, files: own }) => ({
        number,
        serverId: origin.serverId,
        serverUuid: origin.uuid,
        files: own.map((file) => file.status()),
      })),
      writeError: writer?.failure?.message ?? null,
      counters: { ...this.#owner.context.counters },
    };
  }

  async close(): Promise<void> {
    try {
      for (const { writer } of this.timelines) await writer?.close();
    } finally {
      for (const file of this.files) file.release();
      await this.#unlock?.();
    }
  }
}
