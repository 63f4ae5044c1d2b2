import type { Logger } from 'pino';
import { MalformedGtid } from '../../binlog/gtid.ts';
import { DumpRefused } from '../../binlog/gtid-filter.ts';
import type { Position } from '../../binlog/position.ts';
import { DamagedBlock, FilePurged } from '../../log/errors.ts';
import type { Log } from '../../log/log.ts';
import type { DumpRequest } from '../../wire/replication.ts';
import { encodeEof, encodeError } from '../../wire/replies.ts';
import { BlockCache } from './block-cache.ts';
import type { DumpClient } from './dump-client.ts';
import { DumpClosed, DumpDeferred, DumpEvicted } from './errors.ts';
import { Omit } from './framed-block.ts';
import { Outlet } from './outlet.ts';
import { Pause } from './pause.ts';
import { Reader } from './reader.ts';
import { type Dump, describeDumps } from './reader-status.ts';
import { Scheduler } from './scheduler.ts';
import { AHEAD_WAIT_MS } from './start.ts';
import type { DumpCounters, DumpStatus, ReaderStatus } from './status.ts';
import type { OpenView } from './view.ts';

/** Stops a replica for good. */
const ER_MASTER_FATAL_ERROR_READING_BINLOG = 1236;
/** Makes a replica reconnect. */
const ER_UNKNOWN_ERROR = 1105;
/** A replica that has been sent an event reconnects at once, so a passing fault is reported only after this. */
const FAULT_DELAY_MS = 3000;

export interface DumpOptions {
  log: Log;
  logger: Logger;
  cacheBytes: number;
  /** The end of the master's binlog at some time after the call; undefined if the master cannot be asked. */
  masterEnd: () => Promise<Position | undefined>;
  openView?: OpenView | undefined;
  /** Sees each reader's last status. */
  onLeave?: ((reader: ReaderStatus) => void) | undefined;
}

/** Serves every dump from one log and one cache. */
export class DumpService {
  readonly #options: DumpOptions;
  readonly #cache: BlockCache;
  readonly #scheduler = new Scheduler();
  readonly #dumps = new Set<Dump>();
  readonly #byReplica = new Map<string, Dump>();
  readonly #catchingUp = new Set<Reader>();
  readonly #counters: DumpCounters = {
    bytesOut: 0,
    wireBytesOut: 0,
    transactionsOut: 0,
    started: 0,
    refused: 0,
    evicted: 0,
  };

  constructor(options: DumpOptions) {
    this.#options = options;
    this.#cache = new BlockCache(options.cacheBytes);
    options.log.on('advance', () => this.#scheduler.advance());
  }

  /** Resolves once the dump has ended and its connection is closed. */
  async serve(request: DumpRequest, client: DumpClient): Promise<void> {
    const pause = new Pause(this.#scheduler);
    const outlet = new Outlet(client, this.#cache, this.#counters, pause);
    const dump: Dump = { request, client, pause, outlet, byGtid: false, connectedAt: Date.now() };
    const onClose = (): void => pause.abort(new DumpClosed('the connection was closed'));
    if (client.socket.destroyed) onClose();
    client.socket.once('close', onClose).once('end', onClose).resume();
    this.#dumps.add(dump);
    this.#counters.started++;

    let farewell: Buffer | undefined = encodeEof();
    try {
      await this.#run(dump);
      await outlet.drain();
    } catch (error) {
      farewell = await this.#explain(pause.reason ?? (error as Error), dump);
    }
    pause.abort(new DumpClosed('the dump has ended'));
    this.#dumps.delete(dump);
    this.#options.onLeave?.(describeDumps(this.#options.log, [dump])[0]!);
    if (dump.reader) this.#catchingUp.delete(dump.reader);
    if (dump.replicaKey && this.#byReplica.get(dump.replicaKey) === dump) this.#byReplica.delete(dump.replicaKey);
    await outlet.close(farewell);
  }

  async #run(dump: Dump): Promise<void> {
    const { log, logger, openView, masterEnd } = this.#options;
    const { request, client, pause, outlet } = dump;
    if (!log.flavor || !log.source) throw new DumpDeferred('The relay has not reached its source yet. Try again.');
    const style = log.flavor.dumpStyle({
      ...request,
      userVariable: (name) => client.userVariable(name),
      sourceVariables: log.source.variables,
    });
    const omit = (style.omitsAnnotations ? Omit.Annotations : 0) | (client.skipReplication ? Omit.SkipReplication : 0);
    const [cache, scheduler] = [this.#cache, this.#scheduler];
    const view = await openView?.({ request, client, style, omit, cache });
    if (client.rules !== undefined && !view)
      throw new DumpRefused(`The rules "${client.rules}" of this account are not available.`);

    dump.byGtid = style.filter !== undefined;
    this.#evictTwin(dump, style.replicaKey(request.serverId));
    const from = style.filter
      ? { gtids: style.filter.held.toString().slice(0, 200) }
      : { file: request.file, offset: request.offset };
    logger.info({ ...whoIs(dump), ...from }, 'reader connected');
    const shared = {
      log,
      cache,
      scheduler,
      masterEnd,
      aheadWaitMs: AHEAD_WAIT_MS,
      catchingUp: this.#catchingUp,
      serverId: log.identity.serverId,
    };
    dump.reader = new Reader({ ...shared, request, client, pause, outlet, style, view, omit });
    await dump.reader.run();
  }

  #evictTwin(dump: Dump, replicaKey: string | undefined): void {
    if (replicaKey === undefined) return;
    // One account must not be able to throw another's replica off by borrowing its id.
    dump.replicaKey = `${replicaKey} of ${dump.client.user}`;
    const twin = this.#byReplica.get(dump.replicaKey);
    this.#byReplica.set(dump.replicaKey, dump);
    if (!twin) return;
    this.#counters.evicted++;
    this.#options.logger.warn(
      { ...whoIs(twin), newAddress: dump.client.address },
      'a reader was replaced by a newer one with the same id',
    );
    twin.pause.abort(new DumpEvicted(dump.client.address));
  }

  /** Logs why a dump ends, and gives the packet that tells the reader. */
  async #explain(error: Error, dump: Dump): Promise<Buffer | undefined> {
    const { log, logger } = this.#options;
    const reply = (errno: number): Buffer => encodeError({ errno, sqlState: 'HY000', message: error.message });
    if (error instanceof DumpClosed) {
      logger.info(whoIs(dump), `reader left: ${error.message}`);
      return undefined;
    }
    if (error instanceof DumpEvicted) return reply(log.flavor!.evictionErrno);
    if (
      // While the archive's list of older files is still to come, a refusal may prove wrong.
      (error instanceof DumpRefused && !log.hooks.awaitsHistory?.()) ||
      error instanceof MalformedGtid ||
      error instanceof FilePurged ||
      (error instanceof DamagedBlock && !error.mayHeal)
    ) {
      this.#counters.refused++;
      logger.warn(whoIs(dump), `reader refused: ${error.message}`);
      return reply(error instanceof MalformedGtid ? error.errno : ER_MASTER_FATAL_ERROR_READING_BINLOG);
    }
    logger.warn(
      { ...whoIs(dump), ...(!('code' in error) && { err: error }) },
      `reader told to reconnect: ${error.message}`,
    );
    const resumeAt = performance.now() + (error instanceof DumpDeferred && dump.reader ? 0 : FAULT_DELAY_MS);
    while (!dump.pause.reason && performance.now() < resumeAt) await dump.pause.until(resumeAt);
    return reply(ER_UNKNOWN_ERROR);
  }

  status(): DumpStatus {
    const { bytes, budgetBytes, hits, misses } = this.#cache;
    return {
      readers: describeDumps(this.#options.log, this.#dumps),
      cache: { bytes, budgetBytes, hits, misses },
      counters: { ...this.#counters },
    };
  }
}

function whoIs({ client, request }: Dump): object {
  return { connection: client.connectionId, user: client.user, address: client.address, serverId: request.serverId };
}
