import type { Logger } from 'pino';
import type { Log } from '../log.ts';
import type { LogFile } from '../log-file.ts';
import { Slots } from '../slots.ts';
import { type DiskFacts, finiteOrNull, forecastDisk, GrowthRate, secondsToFill, softLimitBytes } from './forecast.ts';
import { KnownReaders, type Need, type ReaderPlace, readerName } from './known-readers.ts';
import {
  type PurgeRequest,
  type PurgeResult,
  type ReaderRetention,
  type RetentionPolicy,
  type RetentionStatus,
  UnknownPurgeTarget,
} from './types.ts';

/** The archive, as retention sees it. */
export interface SecondCopy {
  /** Its own limits, with the size in bytes of binlog. */
  readonly limits: Pick<RetentionPolicy, 'maxAgeMs' | 'maxSizeBytes'>;
  /** Whether its own retention has let the file go. */
  hasExpired(file: LogFile): boolean;
  /** Undefined if it holds a verified copy right now; else why the local one must stay. */
  objection(file: LogFile): Promise<string | undefined>;
}

export interface RetentionOptions {
  log: Log;
  logger: Logger;
  policy: RetentionPolicy;
  readers: () => readonly ReaderPlace[];
  archive?: SecondCopy | undefined;
  now?: () => number;
}

const TICK_MS = 1000;
const HELD_BACK_AFTER_MS = 5000;
const REPEAT_WARNING_MS = 10 * 60_000;

/** Deletes local files, oldest first, as the policy or an operator asks. */
export class Retention {
  readonly #options: RetentionOptions;
  readonly #now: () => number;
  readonly #readers: KnownReaders;
  readonly #rate = new GrowthRate();
  readonly #deleting = new Slots(1);
  readonly #saving = new Slots(1);
  readonly #counters = { purgedFiles: 0, purgedBytes: 0, forcedPurges: 0 };
  readonly #warnedAt = new Map<string, number>();
  #space = { freeBytes: 0, totalBytes: 0 };
  #spared: PurgeResult['spared'];
  #sparedSince = 0;
  #timer: NodeJS.Timeout | undefined;
  #enforcing: Promise<void> | undefined;

  private constructor(options: RetentionOptions) {
    this.#options = options;
    this.#now = options.now ?? Date.now;
    this.#readers = new KnownReaders(options.log, options.policy.readerGraceMs);
  }

  static async open(options: RetentionOptions): Promise<Retention> {
    const retention = new Retention(options);
    const isSound = await retention.#readers.load(retention.#now());
    if (!isSound) options.logger.warn('readers.json is damaged: readers are spared again once they have reconnected');
    await retention.#observe();
    return retention;
  }

  start(): void {
    // Readers are watched even while a pass waits for the archive.
    this.#timer = setInterval(() => {
      if (this.#enforcing) return void this.#observe();
      this.#enforcing = this.enforce()
        .catch((error: Error) => this.#warn('failure', `Retention failed and will try again: ${error.message}`))
        .finally(() => (this.#enforcing = undefined));
    }, TICK_MS).unref();
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await this.#deleting.run(() => this.#observe());
  }

  /** Takes a reader's last position, which the next look would miss. */
  noteReader(reader: ReaderPlace): void {
    this.#readers.note(reader);
  }

  /** The oldest file that any reader needs. */
  oldestNeeded(): LogFile | undefined {
    return this.#needs()[0]?.file;
  }

  /** One pass of the policy. */
  enforce(): Promise<void> {
    return this.#deleting.run(async () => {
      const { policy } = this.#options;
      const { maxAgeMs = Infinity, hardMaxSizeBytes = Infinity } = policy;
      await this.#observe();
      await this.#forgetExpired();
      const disk = this.#disk();
      const limit = Math.min(softLimitBytes(policy, disk), hardMaxSizeBytes);
      const { spared } = await this.#delete(
        (file, freed) => disk.localBytes - freed > limit || this.#now() - file.summary.sealedAt! >= maxAgeMs,
        (freed) => disk.localBytes - freed > hardMaxSizeBytes,
      );
      if (spared?.file !== this.#spared?.file) this.#sparedSince = this.#now();
      this.#spared = spared;
      const heldBack = this.#heldBack();
      if (heldBack) this.#warn('spared', `${spared?.file} has expired but is kept: ${heldBack}`);
      const { warning } = forecastDisk(policy, this.#disk(), heldBack);
      if (warning) this.#warn('disk', warning);
    });
  }

  purge(request: PurgeRequest): Promise<PurgeResult> {
    return this.#deleting.run(async () => {
      if ('before' in request) return this.#delete((file) => file.summary.sealedAt! < request.before.getTime());
      const { files } = this.#options.log;
      const target = files.findLastIndex(({ name }) => name === request.to);
      if (target < 0) throw new UnknownPurgeTarget(request.to);
      const older = new Set(files.slice(0, target));
      return this.#delete((file) => older.has(file));
    });
  }

  async #delete(
    isDue: (file: LogFile, freed: number) => boolean,
    isForced?: (freed: number) => boolean,
  ): Promise<PurgeResult> {
    const { log, logger, archive } = this.#options;
    const result: PurgeResult = { purged: [], freedBytes: 0 };
    // The newest file stays, since mirroring continues from it.
    for (const file of log.files.slice(0, -1).filter(({ isLocal }) => isLocal || !archive)) {
      if (!file.sealed || !isDue(file, result.freedBytes)) break;
      const freed = file.isLocal ? file.size : 0;
      if (archive && !archive.hasExpired(file)) {
        // Readers lose nothing: they read on from the archive.
        const reason = await archive.objection(file);
        if (reason) {
          result.spared ??= { file: file.name, reason };
          continue;
        }
        await this.#evict(file);
      } else {
        const stranded = this.#needsThrough(file);
        if (stranded[0] && !isForced?.(result.freedBytes)) {
          result.spared ??= { file: file.name, reason: this.#readers.explain(stranded[0]) };
          break;
        }
        if (stranded[0]) {
          this.#counters.forcedPurges++;
          const readers = stranded.map(({ reader }) => readerName(reader));
          logger.error({ file: file.name, readers }, 'retention.hard_max_size deletes a file that readers still need');
        }
        await log.purgeThrough(file);
      }
      logger.info({ file: file.name }, file.purged ? 'purged a file' : 'dropped the local copy of an archived file');
      result.purged.push(file.name);
      result.freedBytes += freed;
      this.#space.freeBytes += freed;
      this.#counters.purgedFiles++;
      this.#counters.purgedBytes += freed;
    }
    return result;
  }

  async #evict(file: LogFile): Promise<void> {
    const { log } = this.#options;
    const timeline = log.timeline(file.timeline.number)!;
    await timeline.evict(file).catch(async (error: NodeJS.ErrnoException) => {
      if (error.code !== 'ENOSPC' && error.code !== 'EDQUOT') throw error;
      // On a full disk the file must go first, to make room for the note that it is archived.
      file.summary = { ...file.summary, archived: true };
      await log.disk.remove(file.path);
      file.release();
      await timeline.evict(file);
    });
  }

  /** Files that have left the archive, and were only there, leave the log. */
  async #forgetExpired(): Promise<void> {
    const { log, archive } = this.#options;
    const files = log.files.slice(0, -1);
    const firstKept = files.findIndex((file) => file.isLocal || !archive?.hasExpired(file));
    const last = files[(firstKept < 0 ? files.length : firstKept) - 1];
    if (last) await log.purgeThrough(last);
  }

  #needs(files: LogFile[] = this.#options.log.files): Need[] {
    this.#readers.observe(this.#options.readers(), this.#now());
    return this.#readers.needs(files);
  }

  #needsThrough(file: LogFile): Need[] {
    const { files } = this.#options.log;
    const last = files.indexOf(file);
    return this.#needs(files).filter(({ place }) => place <= last);
  }

  async #observe(): Promise<void> {
    const { log, readers } = this.#options;
    this.#readers.observe(readers(), this.#now());
    this.#rate.sample(log.status().counters.bytesIn, this.#now());
    // A full disk must not stop the pass that would free it.
    await this.#saving
      .run(() => this.#readers.save())
      .catch((error: Error) => this.#warn('save', `Cannot save readers.json: ${error.message}`));
    // Unknown space must not look like none, which would delete files.
    this.#space = await log.disk
      .space(log.dataDir)
      .catch(() => ({ freeBytes: Number.MAX_SAFE_INTEGER, totalBytes: 0 }));
  }

  /** A file that waits a moment for its upload, or for a reader to finish it, is no news. */
  #heldBack(): string | undefined {
    return this.#now() - this.#sparedSince >= HELD_BACK_AFTER_MS ? this.#spared?.reason : undefined;
  }

  #disk(): DiskFacts {
    const localBytes = this.#options.log.files.reduce((bytes, file) => bytes + (file.isLocal ? file.size : 0), 0);
    return { ...this.#space, localBytes, bytesPerSecond: this.#rate.bytesPerSecond };
  }

  #warn(topic: string, message: string): void {
    if (this.#now() - (this.#warnedAt.get(topic) ?? -Infinity) < REPEAT_WARNING_MS) return;
    this.#warnedAt.set(topic, this.#now());
    this.#options.logger.warn(message);
  }

  status(): RetentionStatus {
    const { policy } = this.#options;
    const disk = this.#disk();
    const { fullInSeconds, warning } = forecastDisk(policy, disk, this.#heldBack());
    return {
      policy,
      localBytes: disk.localBytes,
      diskFreeBytes: disk.freeBytes,
      diskTotalBytes: disk.totalBytes,
      diskFullInSeconds: fullInSeconds,
      diskWarning: warning,
      spared: this.#spared ?? null,
      ...this.#counters,
      readers: this.#outlook(disk),
    };
  }

  #outlook(disk: DiskFacts): ReaderRetention[] {
    const { log, policy, archive } = this.#options;
    const { files } = log;
    const now = this.#now();
    // With an archive, a file leaves the log only when it leaves the archive.
    const limits: Partial<RetentionPolicy> = archive?.limits ?? policy;
    const { maxAgeMs = Infinity, hardMaxSizeBytes = Infinity } = limits;
    let total = 0;
    const bytesFrom = files
      .toReversed()
      .map(({ size }) => (total += size))
      .reverse();
    return this.#needs(files)
      .filter(({ reader }) => this.#readers.isRemembered(reader))
      .map(({ reader, file, place }) => {
        const untilSize = (limit: number): number => secondsToFill(limit - bytesFrom[place]!, disk.bytesPerSecond);
        const expiry = Math.min(
          ((file.summary.sealedAt ?? now) + maxAgeMs - now) / 1000,
          untilSize(softLimitBytes(limits, disk)),
        );
        const seconds = Math.min(
          Math.max(expiry, this.#readers.graceLeftMs(reader, now) / 1000),
          untilSize(hardMaxSizeBytes),
        );
        const { user, serverId, leftAt } = reader;
        return {
          reader: readerName(reader),
          user,
          serverId,
          connected: leftAt === null,
          file: file.name,
          strandedInSeconds: finiteOrNull(seconds),
        };
      });
  }
}
