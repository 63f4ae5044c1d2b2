import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Log } from '../log.ts';
import type { ArchiveAccess } from './archive-file.ts';
import { isArchiveError } from './errors.ts';
import { type ArchivedLog, adoptArchivedLog, readArchivedLog } from './restore.ts';

/** How long an empty relay puts off mirroring for a store that is silent, and for one that is merely slow. */
const SILENT_STORE_MS = 5000;
const SLOW_STORE_MS = 60_000;
const RETRY_MS = 2000;

/** Gives an empty relay the archive's history, unless the source is reached while the archive cannot be. */
export class FirstStart {
  readonly #access: ArchiveAccess;
  readonly #logger: Logger;
  readonly #vouch: (archived: ArchivedLog) => Promise<void>;
  readonly #over = new AbortController();
  #isPending = true;
  #found: ArchivedLog | undefined;
  #adopting: Promise<void> | undefined;

  /** `vouch` throws if the source is of another cluster. */
  constructor(access: ArchiveAccess, logger: Logger, vouch: (archived: ArchivedLog) => Promise<void>) {
    this.#access = access;
    this.#logger = logger;
    this.#vouch = vouch;
  }

  /** Before the log is opened, so that a wrong key or cluster leaves the disk as it was. */
  async look(): Promise<void> {
    const timeout = new AbortController();
    let timer = setTimeout(() => timeout.abort(), SILENT_STORE_MS);
    const reading = readArchivedLog(this.#access, this.#logger, () => {
      clearTimeout(timer);
      timer = setTimeout(() => timeout.abort(), SLOW_STORE_MS).unref();
    });
    const late = new Promise<'late'>((resolve) => timeout.signal.addEventListener('abort', () => resolve('late')));
    try {
      const found = await Promise.race([reading, late]);
      if (found === 'late') return this.#logger.warn(`The archive ${this.#access.store.url} does not answer in time.`);
      if (found) await this.#vouch(found);
      this.#found = found;
      this.#isPending = false;
    } catch (error) {
      if (!isArchiveError(error, 'ARCHIVE_UNAVAILABLE', 'ARCHIVE_REFUSED')) throw error;
      this.#logger.warn(error.message);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Adopts what has been found, or else keeps looking in the background. */
  async fill(log: Log): Promise<void> {
    if (this.#isPending) return void this.#keepLooking(log);
    if (!this.#found) return;
    await (this.#adopting = adoptArchivedLog(log, this.#found));
    this.#found = undefined;
    this.#logger.info({ files: log.files.length, end: log.served }, 'took over the history in the archive');
  }

  async #keepLooking(log: Log): Promise<void> {
    const { signal } = this.#over;
    try {
      await sleep(RETRY_MS, undefined, { signal });
      await this.look();
      if (!signal.aborted) await this.fill(log);
    } catch (error) {
      if (!signal.aborted) this.#logger.error((error as Error).message);
    }
  }

  /** Mirroring is about to begin, and timelines cannot be put in front of it afterwards. */
  async finish(): Promise<void> {
    if (this.#isPending && !this.#over.signal.aborted) {
      this.#logger.warn(
        "Mirroring starts without the archive, which cannot be read. This master's older files are added once it is " +
          'back; for those of earlier masters, start again with an empty data directory.',
      );
    }
    await this.stop();
  }

  async stop(): Promise<void> {
    this.#over.abort();
    await this.#adopting;
  }
}
