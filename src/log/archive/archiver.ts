import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { DamagedBlock } from '../errors.ts';
import type { Log } from '../log.ts';
import type { LogFile } from '../log-file.ts';
import type { SecondCopy } from '../retention/retention.ts';
import { type ArchiveAccess, archiveFile, receiptFor } from './archive-file.ts';
import { ArchivedCopies } from './archived-copies.ts';
import { completeLog } from './complete-log.ts';
import { isArchiveError, isLost, unlessLost } from './errors.ts';
import { type History, readHistories } from './history.ts';
import { Ledger } from './ledger.ts';
import { fileId, listManifests, readManifest, stemOf } from './manifest.ts';
import { joinArchive } from './membership.ts';
import type { ArchivePolicy, ArchiveStatus } from './types.ts';
import { deleteArchived, sweep } from './upkeep.ts';

export interface ArchiverOptions {
  log: Log;
  logger: Logger;
  access: ArchiveAccess;
  policy: ArchivePolicy;
  /** Archive retention spares this file and all after it. */
  oldestNeeded: () => LogFile | undefined;
  now?: () => number;
}

const TICK_MS = 1000;
const MAX_BACKOFF_MS = 30_000;
const READ_HISTORIES_EVERY_MS = 60_000;
const SWEEP_EVERY_MS = 3600_000;
const RETRY_FILE_AFTER_MS = 60_000;

/** Keeps the archive up to date in the background. Nothing that ingests or serves the live log waits for it. */
export class Archiver implements SecondCopy {
  readonly #options: ArchiverOptions;
  readonly #now: () => number;
  readonly #ledger: Ledger;
  readonly #copies: ArchivedCopies;
  readonly #stopped = new AbortController();
  /** Files that failed for a reason of their own, and must not hold up the others. */
  readonly #troubled = new Map<LogFile, { error: Error; at: number }>();
  readonly #counters = { uploadedBytes: 0, failures: 0 };
  #histories: History[] = [];
  #historiesReadAt = -Infinity;
  #sweptAt = -Infinity;
  #error: Error | undefined;
  #running: Promise<void> | undefined;

  constructor(options: ArchiverOptions) {
    this.#options = options;
    this.#now = options.now ?? Date.now;
    this.#ledger = new Ledger(options.log, options.access.store);
    this.#copies = new ArchivedCopies(options.log, options.access);
    options.log.hooks.remoteCopy = this.#copies.of;
    options.log.hooks.awaitsHistory = () => !this.#hasJoined && !isArchiveError(this.#error, 'ARCHIVE_FOREIGN');
    this.#copies.onLost = (error) => this.#count(error);
  }

  start(): void {
    this.#running = this.#run();
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    this.#options.access.store.close();
    // A call into a hung network mount cannot be cancelled.
    await Promise.race([this.#running, sleep(TICK_MS, undefined, { ref: false })]);
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopped;
    for (let failures = 0; !signal.aborted; ) {
      try {
        await this.step();
        if (this.#error) this.#options.logger.info('the archive works again');
        this.#error = undefined;
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        this.#count((this.#error = error as Error));
        failures++;
      }
      await sleep(Math.min(TICK_MS * 1.5 ** failures, MAX_BACKOFF_MS), undefined, { signal }).catch(() => {});
    }
  }

  /** Does all that is due. */
  async step(): Promise<void> {
    const { log, access, logger } = this.#options;
    if (log.files.length === 0 || !log.source) return;
    if (this.#now() - this.#historiesReadAt >= READ_HISTORIES_EVERY_MS) {
      this.#histories = await readHistories(access.store);
      await joinArchive(access.store, access.keyring, log, this.#histories);
      // Before this relay's history is written again, which would leave those files out.
      const files = this.#hasJoined ? 0 : await completeLog(access.store, log, this.#histories);
      if (files > 0) logger.info({ files }, 'added older files from the archive to the log');
      this.#ledger.learn(this.#histories);
      this.#historiesReadAt = this.#now();
    }
    await this.#archive(this.#ledger.waiting());
    await this.#expire();
    if (this.#now() - this.#sweptAt >= SWEEP_EVERY_MS) await this.#sweep();
    // A batch at a time, so that new files do not wait for years of old ones.
    if (access.keyring.encrypts)
      await this.#archive(
        this.#ledger
          .plain()
          .filter((file) => this.#mayTry(file))
          .slice(0, 8),
      );
  }

  get #hasJoined(): boolean {
    return this.#historiesReadAt > -Infinity;
  }

  #mayTry(file: LogFile): boolean {
    return !file.purged && this.#now() - (this.#troubled.get(file)?.at ?? -Infinity) >= RETRY_FILE_AFTER_MS;
  }

  async #archive(files: LogFile[]): Promise<void> {
    const { access, logger } = this.#options;
    let ids: string[] | undefined;
    for (const file of files) {
      if (!this.#mayTry(file)) continue;
      ids ??= [...(await listManifests(access.store)).keys()];
      const id = fileId(file);
      const variants = ids.filter((other) => other !== id && stemOf(other) === stemOf(id));
      try {
        const receipt = await archiveFile(access, file, variants, this.#stopped.signal);
        await this.#ledger.record(file, receipt);
        this.#troubled.delete(file);
        this.#error = undefined;
        if (!ids.includes(id)) this.#counters.uploadedBytes += receipt.storedBytes;
        logger.info({ file: file.name, storedBytes: receipt.storedBytes }, 'archived a file');
      } catch (error) {
        const isItsOwn =
          error instanceof DamagedBlock ||
          isArchiveError(error, 'ARCHIVE_CONFLICT') ||
          (isLost(error) && !file.isLocal);
        if (!isItsOwn) throw error;
        this.#troubled.set(file, { error, at: this.#now() });
        this.#count(error);
      }
    }
  }

  async #expire(): Promise<void> {
    const { policy, access, oldestNeeded, logger } = this.#options;
    await this.#ledger.expire(policy, oldestNeeded(), this.#now());
    for (const id of this.#ledger.toDelete) {
      await deleteArchived(access.store, id);
      this.#ledger.toDelete.delete(id);
      logger.info({ id }, 'deleted an expired file from the archive');
    }
  }

  async #sweep(): Promise<void> {
    const { log, access, policy } = this.#options;
    this.#sweptAt = this.#now();
    const manifests = await listManifests(access.store);
    const withData = await sweep(access.store, [...this.#histories, this.#ledger.history()], manifests, this.#now());
    for (const file of this.#ledger.archived()) {
      if (!manifests.has(fileId(file)) || !withData.has(fileId(file))) this.#ledger.doubt(file);
    }
    // Files that only other relays knew, which may be gone for good, expire by their age.
    const own = new Set(this.#ledger.kept().map(fileId));
    for (const [id, written] of manifests) {
      const isOld = this.#now() - written.getTime() >= (policy.maxAgeMs ?? Infinity);
      if (isOld && !own.has(id) && !this.#ledger.isAhead(id, this.#histories)) await deleteArchived(access.store, id);
    }
    // A crash may have come between noting that a file is only in the archive and removing it, in either order.
    for (const timeline of log.timelines) {
      const present = new Set(await log.disk.list(timeline.directory));
      for (const file of timeline.files.slice()) {
        if (file.isLocal === present.has(file.name) || (await this.objection(file)) || file.purged) continue;
        await (file.isLocal ? timeline.evict(file) : log.disk.remove(file.path));
      }
    }
  }

  #count(error: Error): void {
    this.#counters.failures++;
    this.#options.logger.error({ code: codeOf(error) }, error.message);
  }

  get limits(): SecondCopy['limits'] {
    const { maxAgeMs, maxSizeBytes } = this.#options.policy;
    const { bytes, storedBytes } = this.#ledger.totals();
    return { maxAgeMs, maxSizeBytes: maxSizeBytes && maxSizeBytes * (storedBytes ? bytes / storedBytes : 1) };
  }

  hasExpired(file: LogFile): boolean {
    return this.#ledger.hasExpired(file);
  }

  async objection(file: LogFile): Promise<string | undefined> {
    const { store } = this.#options.access;
    const receipt = this.#ledger.receiptOf(file);
    const trouble = this.#troubled.get(file)?.error ?? this.#error;
    if (!receipt) return `it is not in the archive yet${trouble ? ` (${trouble.message})` : ''}`;
    if (isArchiveError(trouble, 'ARCHIVE_UNAVAILABLE'))
      return `its archived copy cannot be checked (${trouble.message})`;
    try {
      // Days may have passed since it was read back.
      const manifest = await unlessLost(readManifest(store, fileId(file)));
      const version = manifest && (await receiptFor(store, manifest.packed)).version;
      if (version && version === receipt.version) return undefined;
      this.#ledger.doubt(file);
      return 'its archived copy has changed, and is being checked again';
    } catch (error) {
      this.#count((this.#error = error as Error));
      return `its archived copy cannot be checked (${this.#error.message})`;
    }
  }

  status(): ArchiveStatus {
    const backlog = this.#ledger.waiting().filter(({ isLocal }) => isLocal);
    const troubles = [...this.#troubled].filter(([file]) => !file.purged).map(([, { error }]) => error);
    const error = this.#error ?? troubles[0];
    return {
      url: this.#options.access.store.url,
      ...this.#ledger.totals(),
      backlogFiles: backlog.length,
      backlogBytes: backlog.reduce((bytes, { size }) => bytes + size, 0),
      backlogSeconds: backlog[0] ? Math.max(0, this.#now() - backlog[0].summary.sealedAt!) / 1000 : 0,
      ...this.#counters,
      readBytes: this.#copies.readBytes,
      conflicts: troubles.filter((trouble) => isArchiveError(trouble, 'ARCHIVE_CONFLICT')).length,
      error: error ? { code: codeOf(error), message: error.message } : null,
    };
  }
}

function codeOf(error: Error): string {
  return (error as NodeJS.ErrnoException).code ?? 'ARCHIVE_FAILED';
}
