import { setTimeout as delay } from 'node:timers/promises';
import { FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import { comparePositions, type Position } from '../binlog/position.ts';
import { REQUIRES_VARIABLE } from '../client/account-requires.ts';
import { type ServerConnection, SourceError } from '../client/connect.ts';
import { type DumpStream, openDump } from '../client/dump-stream.ts';
import { readVariables } from '../client/server-state.ts';
import { type LinkReport, readLinkReport } from '../log/relay-dialect.ts';
import type { Timeline } from '../log/timeline.ts';
import { isDumpRefusal, UpstreamError } from './errors.ts';
import type { Lag } from './lag.ts';
import { Mirror } from './mirror.ts';
import type { UpstreamOptions } from './options.ts';
import { Overlap } from './overlap.ts';
import { firstMissingFile, provenSuccessor } from './resume.ts';
import { type Dial, type History, SourceServer } from './source-server.ts';
import type { UpstreamStatus } from './status.ts';

const PARENT_POLL_MS = 1000;
const SIGN_OFF_MS = 2000;
/** Well within the 10 s for which a master waits for an acknowledgement by default. */
const PLUGIN_POLL_MS = 3000;
/** Settings that bear on the binlog take effect with a new file; a backlog brings many in a row. */
const REFRESH_AFTER_MS = 1000;
/** Events that go unacknowledged for this long may mean that the master has switched semi-sync off. */
const UNACKNOWLEDGED_MS = 1000;
/** Past 4 GiB the overlap can be gigabytes, and its start is enough to trust the position asked for. */
const TRIAL_BYTES = 1024 * 1024;

export interface LinkContext {
  options: UpstreamOptions;
  lag: Lag;
  counters: UpstreamStatus['counters'];
  /** Whether there is another address to move to. */
  hasAlternatives: boolean;
  signal: AbortSignal;
  onStreaming(): void;
}

/** One run of mirroring from one address, with the side queries that go with it. */
export class Link {
  readonly server: SourceServer;
  readonly history: History;
  readonly dial: Dial;
  stream: DumpStream | undefined;
  parent: LinkReport | undefined;
  semiSyncEnabled: boolean | undefined;
  readonly #context: LinkContext;
  readonly #timeline: Timeline;
  #mirror: Mirror | undefined;
  /** The end of the relay's log when the dump began. */
  #start!: Position;
  /** The source's files, as first listed. */
  #files: Position[] | undefined;
  #refreshTimer: NodeJS.Timeout | undefined;
  /** Semi-sync is wanted, but the master had no plugin for it when the dump began. */
  #awaitsPlugin = false;
  #isProven = false;
  /** The source's number for the dump's connection, where it has to be ended by KILL. */
  #dumpId: number | undefined;
  /** Ends the dump with this error. */
  #interrupt: (fault: unknown) => void = () => {};

  constructor(context: LinkContext, timeline: Timeline, server: SourceServer, history: History) {
    this.#context = context;
    this.#timeline = timeline;
    this.server = server;
    this.history = history;
    this.dial = server.dialer(history);
    this.parent = server.link;
    this.semiSyncEnabled = server.semiSyncEnabled;
  }

  get catchUp(): UpstreamStatus['catchUp'] {
    const mirror = this.#mirror;
    if (!mirror?.backlog || mirror.isIdle || mirror.bytes >= mirror.backlog.bytes) return null;
    return { doneBytes: mirror.bytes, totalBytes: mirror.backlog.bytes };
  }

  async run(): Promise<never> {
    const timeline = this.#timeline;
    const { newest } = timeline;
    const overlap = newest && (await Overlap.ofLastEvent(newest));
    try {
      return await this.#mirrorFrom(this.server, overlap ?? firstMissingFile(timeline));
    } catch (error) {
      const isCutShort = overlap?.isProven
        ? isDumpRefusal(error)
        : error instanceof UpstreamError && !overlap?.isSameFile;
      if (!isCutShort) throw error;
      await timeline.writer?.settle();
      const next = await provenSuccessor(timeline, this.server, this.history);
      if (!next) throw error;
      this.#context.options.logger.warn(
        `The source cannot send the end of ${timeline.newest!.name}, but ${next} follows it with no gap.`,
      );
      return await this.#mirrorFrom(await SourceServer.inspect(this.dial), next);
    } finally {
      clearTimeout(this.#refreshTimer);
    }
  }

  /** `from` is the overlap to prove, or the name of a file to begin with. */
  async #mirrorFrom(server: SourceServer, from: Overlap | string): Promise<never> {
    const { options, lag, counters } = this.#context;
    const { log } = options;
    const timeline = this.#timeline;
    const overlap = typeof from === 'string' ? undefined : from;
    const position = typeof from === 'string' ? { file: from, offset: FIRST_EVENT_OFFSET } : from.position;
    const semiSync = options.semiSync && server.semiSyncEnabled !== undefined;
    if (semiSync && overlap) {
      // The request itself counts as an acknowledgement, which must never reach a master with another history.
      const trial = new Overlap(
        overlap.file,
        position.offset,
        Math.min(overlap.file.size, position.offset + TRIAL_BYTES),
      );
      const difference = await trial.check(this.dial);
      overlap.isSameFile = difference !== undefined && trial.isSameFile;
      if (difference) throw difference;
    }

    await server.select(this.history);
    const purged = await server.purged(this.history);
    const clockSkewMs = await server.clockSkew();
    // A master cannot list files or accounts while commits wait for an acknowledgement, which only this dump can give.
    const [listedAt, files] = [Date.now(), semiSync ? undefined : await server.files()];
    const accountRequires = semiSync ? log.source?.accountRequires : await server.accountRequires();
    this.#start = timeline.end ?? position;
    if (semiSync && server.flavor.name === 'mariadb') {
      this.#dumpId = Number((await server.connection.query<{ id: string }>('SELECT CONNECTION_ID() AS id'))[0]!.id);
    }
    const { serverId, uuid } = log.identity;
    const dump = { position, serverId, uuid, semiSync, report: options.report?.(), bytesPerSecond: options.rateLimit };
    this.stream = await openDump(server.connection, dump);

    let explainedBytes = 0;
    const checkSemiSync = (): void => {
      if (!this.semiSyncEnabled || this.#refreshTimer || this.#mirror!.bytes === explainedBytes) return;
      explainedBytes = this.#mirror!.bytes;
      this.#refreshSoon(0);
    };
    const unacknowledged = semiSync ? setInterval(checkSemiSync, UNACKNOWLEDGED_MS).unref() : undefined;
    this.#mirror = new Mirror({
      log,
      timeline,
      stream: this.stream,
      overlap,
      lag,
      clockSkewMs,
      onProven: async () => {
        await log.rememberSource(server.info(accountRequires));
        if (overlap) await timeline.noteUnlogged(purged);
        this.#isProven = true;
        this.#context.onStreaming();
        if (semiSync) this.#refreshSoon(0);
      },
      beforeFile: async (name) => {
        const isNew = !this.#files?.some(({ file }) => file === name);
        if (isNew && server.variables.binlog_encryption === 'OFF') await this.#checkEncryption();
        this.#refreshSoon();
      },
      onAcknowledged: () => {
        counters.acknowledgements++;
        this.semiSyncEnabled = true;
        explainedBytes = this.#mirror!.bytes;
        unacknowledged?.refresh();
      },
    });
    this.#noteFiles(files, listedAt);
    let fault: unknown;
    this.#interrupt = (error) => {
      fault = error;
      server.connection.destroy();
    };
    if (server.link) this.#watchParent().catch(this.#interrupt);
    this.#awaitsPlugin = options.semiSync && !semiSync && !server.link;
    if (this.#awaitsPlugin) this.#refreshSoon(PLUGIN_POLL_MS);
    try {
      return await this.#mirror.run();
    } catch (error) {
      throw fault ?? error;
    } finally {
      clearInterval(unacknowledged);
    }
  }

  /** Before a clean stop. MariaDB logs an error at its next commit unless a semi-sync replica has ended its dump. */
  async signOff(): Promise<void> {
    const id = this.#dumpId;
    if (id === undefined) return;
    const kill = async (): Promise<void> => {
      const { connection, variables } = await SourceServer.inspect(this.dial);
      // Behind a proxy, a second connection may reach another server.
      if (variables.server_id === this.server.variables.server_id) await connection.query('KILL ?', [id]);
      await connection.close();
    };
    await Promise.race([kill().catch(() => {}), delay(SIGN_OFF_MS, undefined, { ref: false })]);
  }

  #noteFiles(files: Position[] | undefined, listedAt: number): void {
    if (!files || this.#mirror!.backlog) return;
    this.#files = files;
    this.#mirror!.noteBacklog(bytesAfter(this.#start, files), listedAt);
  }

  /** MySQL can begin to encrypt its binlog while it runs, with a new file. */
  async #checkEncryption(): Promise<void> {
    const connection = await this.dial();
    const variables = await readVariables(connection, 'binlog_encryption').finally(() => connection.close());
    await this.#context.options.checkSource?.({ ...this.server.variables, ...variables });
  }

  #refreshSoon(afterMs = REFRESH_AFTER_MS): void {
    if (!this.#context.signal.aborted) this.#refreshTimer ??= setTimeout(() => void this.#refresh(), afterMs).unref();
  }

  /** Reads the source's variables again. A failure is left to the next file or connection. */
  async #refresh(): Promise<void> {
    const { log, logger } = this.#context.options;
    let connection: ServerConnection | undefined;
    try {
      const listedAt = Date.now();
      const server = await SourceServer.inspect(this.dial);
      connection = server.connection;
      if (server.variables.server_id !== this.server.variables.server_id) return;
      if (this.#awaitsPlugin && server.semiSyncEnabled !== undefined) {
        // Semi-sync can only be asked for when a dump begins.
        const message = 'The source has loaded its semi-sync plugin, so the relay connects again to acknowledge.';
        return this.#interrupt(new SourceError('SOURCE_CONNECTION_LOST', message));
      }
      const [purged, files] = [await server.purged(this.history), await server.files()];
      this.#noteFiles(files, listedAt);
      this.semiSyncEnabled = server.semiSyncEnabled;
      await log.rememberSource(server.info(await server.accountRequires()));
      if (files?.some(({ file }) => file === this.#timeline.newest?.name)) await this.#timeline.noteUnlogged(purged);
    } catch (error) {
      logger.debug(`Could not read the source's variables again: ${(error as Error).message}`);
    } finally {
      await connection?.close();
      this.#refreshTimer = undefined;
      if (this.#awaitsPlugin) this.#refreshSoon(PLUGIN_POLL_MS);
    }
  }

  /** A parent relay sends heartbeats even when it is cut off itself, so it is asked how it fares. */
  async #watchParent(): Promise<void> {
    const { options, lag, hasAlternatives, signal } = this.#context;
    const connection = await this.dial();
    for (;;) {
      await delay(PARENT_POLL_MS, undefined, { signal });
      const variables = await readVariables(connection, 'binrelay%');
      const remembered = options.log.source?.accountRequires ?? '';
      if (this.#isProven && variables[REQUIRES_VARIABLE] !== remembered) this.#refreshSoon(0);
      this.parent = readLinkReport(variables) ?? this.parent!;
      lag.inheritedSeconds = this.parent.lagSeconds;
      if (this.parent.chain.includes(options.log.identity.uuid)) {
        throw new UpstreamError('SOURCE_LOOP', 'The source has begun to read from this relay.');
      }
      if (hasAlternatives && !this.parent.reachesMaster && this.#mirror?.isIdle) {
        throw new UpstreamError('SOURCE_BEHIND', 'The source is a relay that has lost its own source.');
      }
    }
  }
}

function bytesAfter(position: Position, ends: readonly Position[]): number {
  return ends
    .filter((end) => comparePositions(end, position) > 0)
    .reduce(
      (bytes, end) => bytes + end.offset - (end.file === position.file ? position.offset : FIRST_EVENT_OFFSET),
      0,
    );
}
