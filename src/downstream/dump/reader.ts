import type { ChecksumLength } from '../../binlog/checksum.ts';
import { encodeFakeRotate, resentFormatDescription, withoutLogPos } from '../../binlog/control-events.ts';
import { EventType, eventLength, eventType, FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import type { GtidState } from '../../binlog/gtid.ts';
import { DumpRefused, type GtidFilter, SetUpLost } from '../../binlog/gtid-filter.ts';
import { parseFileName } from '../../binlog/position.ts';
import type { LogFile } from '../../log/log-file.ts';
import { stateAt } from '../../log/lookup.ts';
import type { Timeline } from '../../log/timeline.ts';
import { DUMP_NON_BLOCKING, type DumpRequest } from '../../wire/replication.ts';
import type { DumpClient } from './dump-client.ts';
import { DumpDeferred } from './errors.ts';
import { type FeedTarget, FileFeed } from './file-feed.ts';
import { admitCleanReader, findGtidStart, stateBefore } from './gtid-start.ts';
import { gtidsIn } from './gtid-walk.ts';
import { findPosition } from './position-start.ts';
import { type Start, type WaitContext, waitForStart } from './start.ts';
import type { ReaderStatus } from './status.ts';
import { continuationOf, endOfTimeline } from './timeline-end.ts';

/** A live reader that only steps over the end of a block or file must not queue behind those that are catching up. */
const BYTES_PER_TURN = 64 * 1024;
const FILES_PER_TURN = 4;
const RECHECK_MS = 50;
const NO_CHECKSUMS =
  'Replica can not handle replication events with the checksum that the master is configured to log. ' +
  'Have it run SET @master_binlog_checksum = @@global.binlog_checksum before the dump.';

export interface ReaderContext extends FeedTarget, Omit<WaitContext, 'onWait'> {
  request: DumpRequest;
  client: DumpClient;
  /** The readers that are not at the end of the log. */
  catchingUp: Set<Reader>;
}

/** One dump: finds its start, then follows the log from file to file and from timeline to timeline. */
export class Reader {
  state: ReaderStatus['state'] = 'starting';
  feed: FileFeed | undefined;
  /** When it last had everything, by performance.now(). */
  caughtUpAt: number = Number.NEGATIVE_INFINITY;
  readonly #context: ReaderContext;
  readonly #follows: boolean;
  readonly #heartbeatMs: number;
  #filter: GtidFilter | undefined;
  /** Of the next fake Rotate: what the reader asked for, and then that of the file before. Unset if it knows of none. */
  #rotateChecksum: ChecksumLength | undefined;
  readonly #knowsChecksums: boolean;

  constructor(context: ReaderContext) {
    const { request, client } = context;
    const variable = (name: string): string | undefined =>
      client.userVariable(`source_${name}`) ?? client.userVariable(`master_${name}`);
    const checksum = variable('binlog_checksum');
    const periodNs = Number(variable('heartbeat_period'));
    this.#context = context;
    this.#filter = context.style.filter;
    this.#follows = request.serverId !== 0 && (request.flags & DUMP_NON_BLOCKING) === 0;
    this.#heartbeatMs = periodNs > 0 ? Math.max(1, periodNs / 1e6) : Number.POSITIVE_INFINITY;
    this.#knowsChecksums = checksum !== undefined;
    this.#rotateChecksum = checksum?.toUpperCase() === 'CRC32' ? 4 : 0;
  }

  /** Resolves when the dump should end with EOF. */
  async run(): Promise<void> {
    const { outlet, pause, scheduler, cache, catchingUp } = this.#context;
    await this.#start();
    let heartbeatAt = performance.now() + this.#heartbeatMs;
    let hasSent = false;
    let spent = 0;
    for (let feed = this.feed!; !feed.finished; feed = this.feed!) {
      if (outlet.isBusy) await outlet.drain();
      pause.throwIfAborted();
      const limit = this.#limit(feed.file);
      if (spent >= BYTES_PER_TURN && feed.offset < limit) {
        spent = 0;
        this.state = 'catching-up';
        cache.readAhead(feed.file, feed.offset, feed.omit, catchingUp.add(this).size);
        await scheduler.turn();
      } else if (feed.offset < limit) {
        const from = feed.offset;
        const sending = feed.sendBlock(limit);
        if (sending) await sending;
        hasSent = true;
        spent += feed.offset - from;
      } else if (this.#hasEnded(feed.file, limit)) {
        if (!(await this.#moveOn(feed.file, limit))) return;
        spent += BYTES_PER_TURN / FILES_PER_TURN;
      } else {
        spent = 0;
        const now = performance.now();
        const isDue = !hasSent && now >= heartbeatAt;
        feed.sendIdleHeartbeat(isDue);
        if (!this.#follows) return;
        if (hasSent || isDue) heartbeatAt = now + this.#heartbeatMs;
        hasSent = false;
        if (this.state !== 'live') catchingUp.delete(this);
        this.state = 'live';
        await pause.untilAdvance(heartbeatAt);
        this.caughtUpAt = performance.now();
      }
    }
  }

  async #start(): Promise<void> {
    const { log, request, client } = this.#context;
    // COM_BINLOG_DUMP_GTID with a file name starts there, and only filters by its set.
    if (this.#filter && !(request.gtidSet && request.file)) return this.#startByGtid(this.#filter);
    // Another relay never cuts an offset down to 32 bits, and nor can a reader that names no file have done so.
    const isExact = request.gtidSet || !request.file || client.userVariable('binrelay_mirror') !== undefined;
    const position = { ...request, mayHaveWrapped: !isExact, timeline: client.timeline, user: client.user };
    await this.#open(await this.#waitFor(() => findPosition(log, position)));
  }

  #waitFor(find: Parameters<typeof waitForStart>[1]): Promise<Start> {
    return waitForStart({ ...this.#context, onWait: () => (this.state = 'waiting') }, find);
  }

  async #startByGtid(filter: GtidFilter, earliestTimeline?: number): Promise<void> {
    const { log, request, cache, scheduler } = this.#context;
    await scheduler.turn();
    const start = await this.#waitFor(async () => findGtidStart(log, filter, request.serverId, earliestTimeline));
    await admitCleanReader(log, start.file, request.serverId);
    const block = await cache.get(start.file, FIRST_EVENT_OFFSET, this.#context.view ? 0 : this.#context.omit);
    filter.startAt(stateBefore(this.#timelineOf(start.file), start.file), gtidsIn(start.file, block).first);
    block.release();
    this.#filter = filter;
    await this.#open(start);
  }

  /** Sends what opens a file: a fake Rotate, then its format description. */
  async #open({ file, offset }: Start): Promise<void> {
    const { outlet, serverId } = this.#context;
    const { format } = file;
    const lacksChecksums = format.checksumLength > 0 && !this.#knowsChecksums;
    // A replica that believes it has declared checksums would take even the Rotate for damaged, and stop.
    if (lacksChecksums && this.#context.client.registration) throw new SetUpLost(NO_CHECKSUMS);
    outlet.sendEvent(encodeFakeRotate({ file: file.name, offset }, serverId, this.#rotateChecksum ?? 0));
    if (lacksChecksums) throw new DumpRefused(NO_CHECKSUMS);
    const isMidFile = offset > FIRST_EVENT_OFFSET;
    const { gtidSet } = this.#context.request;
    const isResent = this.#filter?.hidesServerStart || (isMidFile && !gtidSet);
    outlet.sendEvent(
      isResent ? resentFormatDescription(format, { keepLogPos: this.#filter !== undefined }) : format.event,
    );
    if (isMidFile && this.#context.style.repeatsStartEncryption) await this.#repeatStartEncryption(file, offset);
    this.#rotateChecksum = format.checksumLength;
    this.feed = new FileFeed(this.#context, file, isMidFile ? offset : offset + format.event.length, this.#filter);
    this.state = 'catching-up';
  }

  async #repeatStartEncryption(file: LogFile, start: number): Promise<void> {
    const { cache, outlet, omit } = this.#context;
    const block = await cache.get(file, FIRST_EVENT_OFFSET, omit);
    const at = block.eventAt(1);
    if (block.count > 1 && block.endOf(1) <= start && eventType(block.bytes, at) === EventType.StartEncryption) {
      const event = block.bytes.subarray(at, at + eventLength(block.bytes, at));
      outlet.sendEvent(withoutLogPos(event, file.format.checksumLength));
    }
    block.release();
  }

  #timelineOf(file: LogFile): Timeline {
    return this.#context.log.timeline(file.timeline.number)!;
  }

  /** How far this reader goes in a file. A GTID reader is spared the transactions that a forced switch gave up. */
  #limit(file: LogFile): number {
    const { log } = this.#context;
    if (!this.#filter || file.timeline === log.current) return file.size;
    const timeline = this.#timelineOf(file);
    const { from } = log.timelineAfter(timeline)!.handover!;
    const order = from ? timeline.compareNames(file.name, from.file) : 1;
    return order < 0 ? file.size : order === 0 ? from!.offset : 0;
  }

  #hasEnded(file: LogFile, limit: number): boolean {
    const { current } = this.#context.log;
    return limit < file.size || file.timeline !== current || current.newest !== file;
  }

  /** False when the dump ends here. */
  async #moveOn(file: LogFile, limit: number): Promise<boolean> {
    const { log, client } = this.#context;
    const timeline = this.#timelineOf(file);
    const nextTimeline = log.timelineAfter(timeline);
    const leavesHere =
      this.#filter && nextTimeline && (limit < file.size || nextTimeline.handover!.from?.file === file.name);
    const next = leavesHere ? undefined : timeline.fileAfter(file);
    if (next) {
      checkSuccession(file, next);
      await this.#open({ file: next, offset: FIRST_EVENT_OFFSET });
    } else if (this.#filter) {
      const atLimit = leavesHere ? timeline.flavor.parseState(nextTimeline.handover!.state) : file.endState;
      const reached = limit > 0 ? atLimit : file.startState;
      const isPastCut = this.feed!.offset > Math.max(limit, FIRST_EVENT_OFFSET + file.format.event.length);
      await this.#startByGtid(
        this.#filter.continuedFrom(isPastCut ? await this.#stateAtCursor() : reached),
        nextTimeline!.number,
      );
    } else if (this.#follows || client.timeline === undefined) {
      if (file.purged && file.name !== timeline.record.value.purgedThrough) throw purgedAfter(file);
      throw await this.#endOfTimeline(timeline, nextTimeline!);
    } else {
      return false;
    }
    return true;
  }

  async #stateAtCursor(): Promise<GtidState> {
    const { file, offset } = this.feed!;
    return (await stateAt(file, offset)) ?? file.endState;
  }

  async #endOfTimeline(ended: Timeline, next: Timeline): Promise<Error> {
    const { log, client, pause, aheadWaitMs } = this.#context;
    const deadline = performance.now() + aheadWaitMs;
    for (;;) {
      const position = await continuationOf(ended, next);
      if (position !== undefined || next !== log.current)
        return endOfTimeline(ended, next, client.user, position ?? null);
      if (performance.now() >= deadline)
        return new DumpDeferred('The relay is still catching up with its new master. Try again.');
      this.state = 'waiting';
      await pause.until(performance.now() + RECHECK_MS);
    }
  }
}

function purgedAfter(file: LogFile): DumpRefused {
  return new DumpRefused(
    `The file after ${file.name} is not on this relay: it has been purged or deleted. ` +
      'Use a server that still has it, or restore the replica from a newer backup.',
  );
}

/** A missing file must never be passed over. */
function checkSuccession(file: LogFile, next: LogFile): void {
  const expected = file.summary.next;
  const [before, after] = [parseFileName(file.name)!, parseFileName(next.name)!];
  if (expected ? expected !== next.name : before.base === after.base && before.number + 1 !== after.number)
    throw purgedAfter(file);
}
