import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { formatPosition } from '../binlog/position.ts';
import { connect, describeAddress, hostAndPort, type ServerConnection, type SourceAddress } from '../client/connect.ts';
import type { Checkpoint, ObjectName } from './change.ts';
import { FirstCopy, listObjects } from './copy.ts';
import { isPassing, SyncError, toSyncError } from './errors.ts';
import { Mapper } from './mapping.ts';
import type { SyncJobOptions } from './options.ts';
import { Session } from './server/session.ts';
import { checkSourceSettings, currentPosition } from './server/settings.ts';
import { placeOf } from './source/binlog.ts';
import { SourceReader } from './source/reader.ts';
import { Snapshots } from './source/snapshots.ts';
import type { SyncJobStatus } from './status.ts';
import { StepQueue } from './step-queue.ts';
import { Applier } from './target/applier.ts';
import type { JobState } from './target/state.ts';
import { openTarget, prepareForWriting, type Target } from './target/target.ts';

const RETRY_MS = { first: 20, longest: 5000 } as const;
/** A run that lasted this long starts the retry delays afresh. */
const STEADY_MS = 1000;
const DECISION_POLL_MS = 200;
const LOCK_WAIT_SECONDS = 1;

/** One direction of one pair. Every failure leads back to the position stored in the target. */
export class SyncJob {
  readonly #job: SyncJobOptions;
  readonly #logger: Logger;
  readonly #status: SyncJobStatus;
  #applier: Applier | undefined;
  /** Past the checks of a first start. */
  #accepted = false;

  constructor(job: SyncJobOptions, logger: Logger) {
    const { name, from, to, marker } = job;
    this.#job = job;
    this.#logger = logger.child({ job: name });
    this.#status = {
      name,
      from: describeAddress(from),
      to: describeAddress(to),
      marker,
      state: 'connecting',
      position: null,
      lagSeconds: null,
      pendingXa: 0,
      copy: null,
      error: null,
      transactionsApplied: 0,
      transactionsSkipped: 0,
      rowsApplied: 0,
      rowsCopied: 0,
      ddlApplied: 0,
      conflicts: 0,
      reconnects: 0,
    };
  }

  status(): SyncJobStatus {
    const now = Date.now() / 1000;
    const lag = Math.max(0, Math.floor(now - (this.#applier?.workingOn ?? now)));
    return { ...this.#status, lagSeconds: this.#status.state === 'streaming' ? lag : null };
  }

  /** Runs until `signal` aborts. Rejects only if the job refuses to start; later trouble shows in its status. */
  async run(signal: AbortSignal): Promise<void> {
    const mapper = await Mapper.load(this.#job);
    let delay: number = RETRY_MS.first;
    while (!signal.aborted) {
      const began = performance.now();
      const attempt = new AbortController();
      const abort = (): void => attempt.abort();
      signal.addEventListener('abort', abort);
      try {
        await this.#attempt(mapper, attempt.signal);
        delay = 0;
      } catch (error) {
        if (signal.aborted) return;
        const { code, message } = isPassing(error) ? (error as SyncError) : toSyncError(error);
        if (!this.#accepted && !isPassing(error)) {
          throw Object.assign(new Error(`The job ${this.#job.name} cannot start. ${message}`), { code });
        }
        if (message !== this.#status.error?.message) this.#logger.warn(`${this.#job.name}: ${message} Trying again.`);
        Object.assign(this.#status, { state: 'connecting', error: { code, message } });
        this.#status.reconnects++;
        delay =
          performance.now() - began > STEADY_MS
            ? RETRY_MS.first
            : Math.min(2 * delay + RETRY_MS.first, RETRY_MS.longest);
      } finally {
        signal.removeEventListener('abort', abort);
        attempt.abort();
      }
      await sleep(delay, undefined, { signal }).catch(() => {});
    }
  }

  /** Returns when a person has answered a stop. */
  async #attempt(mapper: Mapper, signal: AbortSignal): Promise<void> {
    const target = await openTarget(this.#job, signal);
    await prepareForWriting(target);
    await this.#checkSource(signal);
    await this.#lock(target);
    const stored = await this.#loadState(target, mapper, signal);
    this.#accepted = true;
    const work = new AbortController();
    signal.addEventListener('abort', () => work.abort());
    try {
      if (stored.copying) await this.#copy(target, mapper, stored.copying.listed, stored.checkpoint, work.signal);
      await this.#stream(target, mapper, stored, work.signal);
    } catch (error) {
      if (signal.aborted || isPassing(error)) throw error;
      work.abort();
      await this.#waitForPerson(target, toSyncError(error), signal);
    }
  }

  async #checkSource(signal: AbortSignal): Promise<void> {
    const source = await connect(this.#job.from, { signal });
    await checkSourceSettings(source, hostAndPort(this.#job.from)).finally(() => source.close());
  }

  async #lock({ state }: Target): Promise<void> {
    while (!(await state.lock(LOCK_WAIT_SECONDS))) {
      if (this.#status.state !== 'standby') {
        this.#logger.warn(`${this.#job.name}: another process is running this job. Standing by until it ends.`);
      }
      Object.assign(this.#status, { state: 'standby', error: null });
    }
  }

  async #loadState(
    { state }: Target,
    mapper: Mapper,
    signal: AbortSignal,
  ): Promise<Partial<JobState> & { checkpoint: Checkpoint }> {
    await state.createTables();
    const stored = await state.read();
    if (stored.stopped) await state.write({ stopped: undefined });
    if (stored.checkpoint) return { ...stored, checkpoint: stored.checkpoint };

    const { from, copyFrom, marker } = this.#job;
    const lister = copyFrom && (await Session.open(copyFrom, marker, signal));
    const copying = lister && { listed: await listObjects(lister, mapper).finally(() => lister.close()) };
    const source = await connect(copyFrom ?? from, { signal });
    const place = await placeOf(from, await currentPosition(source), signal);
    // If `from` is a relay of some other server than `copy_from`, the file's identity shows it.
    if (copyFrom) await this.#checkSameServer(source, copyFrom, place.fileIdentity);
    await source.close();
    const first = { checkpoint: { place, pendingXa: {} }, copying };
    await state.begin(first);
    return first;
  }

  async #checkSameServer(server: ServerConnection, copyFrom: SourceAddress, fileIdentity: string): Promise<void> {
    const [row] = await server.query<{ id: unknown }>('SELECT @@server_id AS id');
    if (fileIdentity.startsWith(`${String(row?.id)}-`)) return;
    const problem = `The binlog that the job reads at ${hostAndPort(this.#job.from)} is not that of ${hostAndPort(copyFrom)}.`;
    throw new SyncError(
      'SYNC_CONFIG_INVALID',
      `${problem} copy_from must be the server that writes it, not a replica. After a failover, start the job afresh.`,
    );
  }

  async #copy(
    target: Target,
    mapper: Mapper,
    listed: readonly ObjectName[],
    { place }: Checkpoint,
    signal: AbortSignal,
  ): Promise<void> {
    const { copyFrom, marker } = this.#job;
    if (!copyFrom) throw new SyncError('SYNC_COPY_FAILED', 'The first copy is unfinished. Put copy_from back.');
    Object.assign(this.#status, { state: 'copying', error: null });
    const reader = await Session.open(copyFrom, marker, signal);
    const locker = await Session.open(copyFrom, marker, signal);
    // After a failover the address may lead to another server, whose positions mean nothing in this binlog.
    for (const { server } of [reader, locker]) await this.#checkSameServer(server, copyFrom, place.fileIdentity);
    await new FirstCopy({ reader, locker, target, mapper, status: this.#status, logger: this.#logger }).run(listed);
    await Promise.all([reader.close(), locker.close()]);
    target.schema.forget();
  }

  async #stream(
    target: Target,
    mapper: Mapper,
    stored: Partial<JobState> & { checkpoint: Checkpoint },
    signal: AbortSignal,
  ): Promise<void> {
    const { checkpoint: from, decision } = stored;
    const snapshots = new Snapshots(await target.state.readCopies());
    const queue = new StepQueue();
    signal.addEventListener('abort', () => queue.end(signal.reason));
    const onOpen = (): void => {
      Object.assign(this.#status, { state: 'streaming', error: null });
      this.#logger.info({ from: formatPosition(from.place) }, 'streaming');
    };
    const { file, offset } = from.place;
    Object.assign(this.#status, { position: { file, offset }, pendingXa: Object.keys(from.pendingXa).length });
    const options = { job: this.#job, mapper, snapshots, from, decision, queue, logger: this.#logger, signal, onOpen };
    new SourceReader(options).run().catch((error: unknown) => queue.end(error));
    this.#applier = new Applier(target, stored, this.#status, this.#logger);
    await this.#applier.run(queue);
  }

  /** Keeps the lock meanwhile, and writes nothing more, so the target's binlog stays silent. */
  async #waitForPerson({ session, state }: Target, stop: SyncError, signal: AbortSignal): Promise<void> {
    const { name } = this.#job;
    const { code, details } = stop;
    const at = stop.at && { file: stop.at.file, offset: stop.at.offset };
    await session.run(['ROLLBACK']);
    await state.write({ stopped: { at, code, message: stop.message, details }, decision: undefined });
    const message = `${stop.message}${at ? ` (source transaction at ${formatPosition(at)})` : ''}`;
    this.#logger.error({ code, data: details }, `${name} has stopped. ${message} See: binrelay sync --resolve ${name}`);
    Object.assign(this.#status, { state: 'stopped', copy: null, error: { code, message } });
    while ((await state.read()).stopped) await sleep(DECISION_POLL_MS, undefined, { signal });
    Object.assign(this.#status, { state: 'connecting', error: null });
  }
}
