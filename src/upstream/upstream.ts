import { setMaxListeners } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import { formatPosition, type Position } from '../binlog/position.ts';
import { hostAndPort, parseSourceUrl, type SourceAddress, SourceError } from '../client/connect.ts';
import { WriteFailed } from '../log/errors.ts';
import { Addresses } from './addresses.ts';
import { chooseHistory, planMove } from './choose-history.ts';
import { cutEarlierTimelines } from './cut.ts';
import { explainDumpFailure } from './errors.ts';
import { Lag } from './lag.ts';
import { Link } from './link.ts';
import type { UpstreamOptions } from './options.ts';
import { refetch } from './refetch.ts';
import { type Dial, SourceServer, visibleBinlogEnd } from './source-server.ts';
import type { SwitchReport, SwitchRequest, UpstreamState, UpstreamStatus } from './status.ts';

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 3000;
/** A stream that has run this long, or brought something, was no failed attempt, so the back-off starts afresh. */
const STEADY_MS = 500;
/** A source may take the connection and then never answer. */
const SETUP_TIMEOUT_MS = 30_000;
const SIDE_QUERY_TIMEOUT_MS = 5000;

/** Keeps the log mirroring its source: connects, reconnects for ever, and moves to a new master. */
export class Upstream {
  /** Settles after the first attempt, with its error if it failed. */
  readonly firstAttempt: Promise<Error | undefined>;
  readonly #options: UpstreamOptions;
  readonly #addresses: Addresses;
  readonly #lag: Lag;
  readonly #counters: UpstreamStatus['counters'] = {
    wireBytes: 0,
    connects: 0,
    failures: 0,
    acknowledgements: 0,
    switches: 0,
  };
  #endFirstAttempt!: (error: Error | undefined) => void;
  #state: UpstreamState = 'stopped';
  #error: UpstreamStatus['error'] = null;
  #link: Link | undefined;
  #connectedAt: number | null = null;
  /** Kept while the link is down, or the relay above could be pointed at this one unnoticed. */
  #chain: readonly string[] = [];
  /** Attempts that have failed in a row. */
  #failures = 0;
  #run: { controller: AbortController; done: Promise<void> } | undefined;
  #isStopped = false;
  #switching: Promise<unknown> = Promise.resolve();
  #nextMasterEnd: Promise<Position | undefined> | undefined;
  #lastMasterEnd: Promise<unknown> = Promise.resolve();

  constructor(options: UpstreamOptions) {
    const { log } = options;
    this.#options = options;
    this.#addresses = new Addresses(log, options.sources);
    this.#lag = new Lag(log.files.findLast(({ summary }) => summary.maxTime !== null)?.summary.maxTime ?? undefined);
    this.firstAttempt = new Promise((resolve) => (this.#endFirstAttempt = resolve));
    log.servesDurableOnly = options.semiSync;
    log.hooks.refetch = (file, range) => refetch(log, file, range, (signal) => this.#dialer(this.address, signal));
  }

  /** The address in use, or to be tried next. */
  get address(): SourceAddress {
    return this.#addresses.current;
  }

  start(): void {
    if (this.#addresses.isSwitched) {
      this.#options.logger.warn(
        `Mirroring ${hostAndPort(this.address)}, as chosen by switch-source. Change the configured source to match.`,
      );
    }
    this.#resume();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#link?.signOff();
    await this.#suspend();
    await this.#switching;
    this.#state = 'stopped';
  }

  #resume(): void {
    if (this.#isStopped) return;
    const controller = new AbortController();
    this.#failures = 0;
    this.#state = 'connecting';
    this.#run = { controller, done: this.#keepMirroring(controller.signal) };
  }

  async #suspend(): Promise<void> {
    this.#run?.controller.abort();
    await this.#run?.done;
  }

  async #keepMirroring(stopped: AbortSignal): Promise<void> {
    while (!stopped.aborted) {
      const attempt = new AbortController();
      const abort = (): void => attempt.abort();
      setMaxListeners(0, attempt.signal);
      stopped.addEventListener('abort', abort);
      const servedBefore = this.#servedText;
      const error = await this.#attempt(attempt).catch(
        (failure: unknown) => explainDumpFailure(failure, this.address.user) as Error,
      );
      stopped.removeEventListener('abort', abort);
      attempt.abort();
      this.#counters.wireBytes += this.#link?.stream?.wireBytes ?? 0;
      const wasSteady = Date.now() - (this.#connectedAt ?? Date.now()) > STEADY_MS;
      if (wasSteady || this.#servedText !== servedBefore) this.#failures = 0;
      if (this.#link) this.#chain = this.#link.parent?.chain ?? [];
      this.#link = undefined;
      this.#connectedAt = null;
      this.#lag.inheritedSeconds = 0;
      if (stopped.aborted) return;

      this.#noteFailure(error);
      if (!(error instanceof WriteFailed)) this.#addresses.moveOn();
      const round = Math.floor(this.#failures++ / this.#addresses.count);
      const wait = Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** round) * (0.75 + Math.random() / 2);
      await delay(wait, undefined, { signal: stopped }).catch(() => {});
    }
  }

  get #servedText(): string {
    const { log } = this.#options;
    return formatPosition(
      log.served ?? { file: log.current?.record.value.firstFile ?? '', offset: FIRST_EVENT_OFFSET },
    );
  }

  #noteFailure(error: Error): void {
    const code = (error as { code?: string }).code ?? 'UNEXPECTED';
    const isDiverged = code === 'SOURCE_DIVERGED' || code === 'SOURCE_REPLACED';
    this.#state = error instanceof WriteFailed ? 'paused' : isDiverged ? 'diverged' : 'waiting';
    this.#counters.failures++;
    this.#endFirstAttempt(error);
    const isNew = this.#error?.message !== error.message;
    this.#error = { code, message: error.message, at: Date.now() };
    const level = !isNew ? 'debug' : this.#state === 'waiting' ? 'warn' : 'error';
    // The caller reports a first attempt that fails for good.
    queueMicrotask(() => {
      if (!this.#isStopped)
        this.#options.logger[level]({ code, ...(code === 'UNEXPECTED' && { err: error }) }, error.message);
    });
  }

  async #attempt(attempt: AbortController): Promise<never> {
    const { log, logger, checkSource } = this.#options;
    const { signal } = attempt;
    // A dump request counts as an acknowledgement of everything before it, so that must be durable first.
    await log.current?.writer?.settle();
    await this.#addresses.forgetOvertakenSwitch();
    const timeout = setTimeout(() => {
      if (!this.#link?.stream)
        attempt.abort(new SourceError('SOURCE_UNREACHABLE', `${hostAndPort(this.address)} has stopped answering.`));
    }, SETUP_TIMEOUT_MS);
    signal.addEventListener('abort', () => clearTimeout(timeout));

    const server = await SourceServer.inspect(this.#dialer(this.address, signal));
    server.checkSuitable(log.identity);
    await checkSource?.(server.variables);
    if (!log.source) await log.rememberSource(server.info(await server.accountRequires()));
    const { history, switched } = await chooseHistory(log, server, {
      start: this.#options.start,
      name: hostAndPort(this.address),
      hasAlternatives: this.#addresses.count > 1,
      hasTriedAll: this.#failures >= this.#addresses.count - 1,
    });
    if (switched) this.#noteSwitch(switched);
    await this.#cutEarlierTimelines();
    this.#chain = server.link?.chain ?? [];
    const onStreaming = (): void => {
      this.#state = 'streaming';
      this.#error = null;
      this.#connectedAt = Date.now();
      this.#counters.connects++;
      this.#endFirstAttempt(undefined);
      const from = this.#servedText;
      logger.info({ source: hostAndPort(this.address), version: server.connection.serverVersion, from }, 'mirroring');
    };
    const context = {
      options: this.#options,
      lag: this.#lag,
      counters: this.#counters,
      hasAlternatives: this.#addresses.count > 1,
    };
    this.#link = new Link({ ...context, signal, onStreaming }, log.current!, server, history);
    return this.#link.run();
  }

  #dialer(address: SourceAddress, signal: AbortSignal): Dial {
    return this.#addresses.dialer(address, { compress: this.#options.compress, signal });
  }

  #noteSwitch(message: string): void {
    this.#counters.switches++;
    this.#options.logger.warn({ timeline: this.#options.log.current!.number }, message);
  }

  /** Tried again at each connection, so an old file that cannot be read need not hold up mirroring. */
  async #cutEarlierTimelines(): Promise<void> {
    const { log, logger } = this.#options;
    await cutEarlierTimelines(log).catch((error: Error) => {
      logger.warn(`Could not find the given-up transactions in an older timeline: ${error.message}`);
    });
  }

  /** Moves to another source, if that continues what the relay has served. Throws if it cannot be reached. */
  switchSource(url: string, request: SwitchRequest = {}): Promise<SwitchReport> {
    const switched = this.#switching.then(() =>
      this.#switch(this.#addresses.withPassword(parseSourceUrl(url)), request),
    );
    this.#switching = switched.catch(() => {});
    return switched;
  }

  async #switch(address: SourceAddress, request: SwitchRequest): Promise<SwitchReport> {
    const { log, checkSource } = this.#options;
    const connections = new AbortController();
    const timeout = setTimeout(() => connections.abort(), SETUP_TIMEOUT_MS * 10);
    let isSuspended = false;
    try {
      const server = await SourceServer.inspect(this.#dialer(address, connections.signal));
      server.checkSuitable(log.identity);
      await checkSource?.(server.variables);
      if (!request.dryRun) {
        isSuspended = true;
        await this.#suspend();
        await log.current?.writer?.settle();
      }
      const plan = await planMove(log, server, request);
      const applied = !request.dryRun && plan.verdict !== 'refused';
      // The address first: after a crash in between, the restart finds the new master there and makes the same checks.
      if (applied) {
        await this.#addresses.switchTo(address);
        this.#chain = server.link?.chain ?? [];
      }
      if (applied && plan.start) {
        await log.beginTimeline(plan.start);
        this.#noteSwitch(plan.message);
        await this.#cutEarlierTimelines();
      }
      const { verdict, message, missing, firstFile } = plan;
      return { verdict, applied, message, missing, firstFile };
    } catch (error) {
      throw explainDumpFailure(error, address.user);
    } finally {
      clearTimeout(timeout);
      connections.abort();
      if (isSuspended) this.#resume();
    }
  }

  /** Lets readers in that were refused because they may hold reused GTIDs. False if there is nothing to admit them to. */
  async admit(serverIds: number[] | 'all'): Promise<boolean> {
    const guarded = this.#options.log.timelines.filter(({ handover }) => handover?.lost);
    for (const timeline of guarded) await timeline.admit(serverIds);
    return guarded.length > 0;
  }

  /** The end of the master's binlog at some time after the call. Callers that come together share one question. */
  masterEnd(): Promise<Position | undefined> {
    this.#nextMasterEnd ??= this.#lastMasterEnd.then(() => {
      this.#nextMasterEnd = undefined;
      return (this.#lastMasterEnd = this.#askMasterEnd().catch(() => undefined));
    });
    return this.#nextMasterEnd;
  }

  async #askMasterEnd(): Promise<Position | undefined> {
    const link = this.#link;
    // A relay may itself be behind, so its end rules nothing out.
    if (!link || link.parent || this.#state !== 'streaming') return undefined;
    const connection = await this.#dialer(this.address, AbortSignal.timeout(SIDE_QUERY_TIMEOUT_MS))();
    const end = await visibleBinlogEnd(connection).finally(() => connection.close());
    return this.#link === link ? end : undefined;
  }

  status(): UpstreamStatus {
    const { log, semiSync } = this.#options;
    const { host, port, user } = this.address;
    const isStreaming = this.#state === 'streaming';
    const link = isStreaming ? this.#link : undefined;
    const decoder = link?.stream?.decoder;
    const writeFailure = log.current?.writer?.failure;
    return {
      state: writeFailure ? 'paused' : this.#state,
      host,
      port,
      user,
      serverId: log.current?.origin.serverId ?? null,
      serverUuid: log.current?.origin.uuid ?? null,
      version: log.source?.version ?? null,
      isRelay: link?.parent !== undefined,
      tls: link?.server.connection.tls ?? false,
      compressed: link?.server.connection.compressed ?? false,
      semiSync: !semiSync ? 'off' : link?.semiSyncEnabled ? 'active' : 'unavailable',
      lagSeconds: this.#lag.seconds(isStreaming),
      chain: [...(link?.parent?.chain ?? this.#chain)],
      reachesMaster: isStreaming && (link?.parent?.reachesMaster ?? true),
      received: decoder ? { file: decoder.file, offset: decoder.offset } : (log.served ?? null),
      catchUp: link?.catchUp ?? null,
      connectedAt: this.#connectedAt,
      error: writeFailure
        ? { code: writeFailure.code, message: writeFailure.message, at: this.#error?.at ?? Date.now() }
        : this.#error,
      counters: { ...this.#counters, wireBytes: this.#counters.wireBytes + (this.#link?.stream?.wireBytes ?? 0) },
    };
  }
}
