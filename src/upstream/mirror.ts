import { channel } from 'node:diagnostics_channel';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { FIRST_EVENT_OFFSET, MalformedEvent } from '../binlog/event.ts';
import { excerpt } from '../binlog/gtid.ts';
import { type Position, parseFileName } from '../binlog/position.ts';
import { SourceError } from '../client/connect.ts';
import type { DumpItem } from '../client/dump-decoder.ts';
import type { DumpStream } from '../client/dump-stream.ts';
import type { Log } from '../log/log.ts';
import { noteSpentBuffer } from '../log/garbage.ts';
import type { Timeline } from '../log/timeline.ts';
import { diverged } from './errors.ts';
import type { Lag } from './lag.ts';
import type { Overlap } from './overlap.ts';

/** Seconds from the arrival of a commit to its acknowledgement. */
const acknowledgementDurations = channel('binrelay:semi-sync-ack');

/** A compressed link can inflate one read to this much and more. */
const BYTES_PER_TURN = 2 * 1024 * 1024;

export interface MirrorOptions {
  log: Log;
  timeline: Timeline;
  stream: DumpStream;
  /** Absent when the dump begins a new file. */
  overlap: Overlap | undefined;
  lag: Lag;
  /** The source's clock minus the relay's. */
  clockSkewMs: number;
  /** The source has been proved to continue the stored history. */
  onProven(): Promise<void>;
  /** Runs before anything of a later file is stored, and may refuse it. */
  beforeFile(name: string): Promise<void>;
  onAcknowledged(): void;
}

/** Copies one dump into a timeline, until the dump fails. */
export class Mirror {
  /** Stored bytes received, without the overlap. */
  bytes = 0;
  /** The last thing heard was a heartbeat. */
  isIdle = false;
  /** How far the source's binlog reached past the start of this dump, and when. */
  backlog: { bytes: number; at: number } | undefined;
  readonly #options: MirrorOptions;
  #isProven = false;
  /** The ends of the commits that the master waits for, in order. */
  readonly #owed: (Position & { since: number })[] = [];

  constructor(options: MirrorOptions) {
    this.#options = options;
  }

  async run(): Promise<never> {
    const { log, stream, overlap, timeline } = this.#options;
    // First in line, so that the acknowledgement leaves before any reader is served.
    log.prependListener('advance', this.#acknowledge);
    try {
      for (let turnEnd = BYTES_PER_TURN; ; ) {
        const item = stream.next();
        if (item?.kind === 'bytes' && this.#isProven) this.#append(item.bytes);
        else if (item) await this.#handle(item);
        if (item && this.bytes < turnEnd) continue;

        this.#flush();
        if (timeline.writer?.mustWait) await timeline.writer.waitForRoom();
        await (item ? nextTurn() : stream.more());
        turnEnd = this.bytes + BYTES_PER_TURN;
      }
    } catch (error) {
      timeline.writer?.flush();
      throw overlap ? overlap.explain(error) : error;
    } finally {
      log.off('advance', this.#acknowledge);
    }
  }

  async #handle(item: DumpItem): Promise<void> {
    const { overlap, lag } = this.#options;
    if (item.kind === 'end')
      throw new SourceError(
        'SOURCE_CONNECTION_LOST',
        'The source ended the binlog stream, as it does when it shuts down.',
      );
    if (overlap && !overlap.isProven) {
      const rest = await overlap.take(item);
      if (!overlap.isProven) return;
      await this.#prove();
      this.#noteAcknowledgementWanted();
      if (rest) this.#append(rest);
    } else if (item.kind === 'file') {
      await this.#beginFile(item.position);
    } else if (item.kind === 'heartbeat') {
      this.isIdle = true;
      lag.heard(Date.now());
    }
  }

  async #prove(): Promise<void> {
    this.#isProven = true;
    await this.#options.onProven();
  }

  async #beginFile({ file, offset }: Position): Promise<void> {
    const { timeline } = this.#options;
    if (!parseFileName(file) || offset !== FIRST_EVENT_OFFSET) {
      throw new MalformedEvent(
        `The source moved on to ${excerpt(file)} at offset ${offset}, which is not the start of a binlog file.`,
      );
    }
    const { newest } = timeline;
    if (newest && timeline.compareNames(file, newest.name) <= 0) throw diverged(`it sent ${file} after ${newest.name}`);
    if (this.#isProven) {
      this.#flush();
      await this.#options.beforeFile(file);
    }
    await timeline.beginFile(file);
    if (!this.#isProven) await this.#prove();
  }

  #append(bytes: Buffer): void {
    const { timeline, clockSkewMs } = this.#options;
    const { writer } = timeline;
    if (!writer)
      throw diverged(`its ${timeline.newest!.name} goes on past ${timeline.newest!.size}, where the relay's copy ends`);
    writer.scanner.clockSkewMs = clockSkewMs;
    writer.append(bytes);
    this.bytes += bytes.length;
    noteSpentBuffer(bytes.length);
    this.isIdle = false;
    this.#noteAcknowledgementWanted();
  }

  #noteAcknowledgementWanted(): void {
    const { file, wantedAcknowledgements } = this.#options.stream.decoder;
    if (wantedAcknowledgements.length === 0) return;
    const since = performance.now();
    for (const offset of wantedAcknowledgements.splice(0)) this.#owed.push({ file, offset, since });
  }

  #flush(): void {
    const { timeline, lag, clockSkewMs } = this.#options;
    const { writer } = timeline;
    if (!writer || !this.#isProven) return;
    writer.flush();
    this.#acknowledge();
    if (this.isIdle) return;
    this.#checkBacklog();
    const { newestTime } = writer.scanner;
    lag.heard(newestTime > 0 ? newestTime + timeline.flavor.timeResolution - clockSkewMs : undefined);
  }

  noteBacklog(bytes: number, at: number): void {
    this.backlog = { bytes, at };
    this.#checkBacklog();
  }

  /** Without this, an idle source's last commit would count as lag until the first heartbeat. */
  #checkBacklog(): void {
    if (this.#isProven && this.backlog && this.bytes >= this.backlog.bytes) this.#options.lag.heard(this.backlog.at);
  }

  /** With semi-sync the served end is durable. One acknowledgement covers every commit before it. */
  readonly #acknowledge = (): void => {
    if (this.#owed.length === 0) return;
    const { end } = this.#options.timeline;
    if (!end) return;
    const covered = this.#owed.splice(
      0,
      this.#owed.findLastIndex(({ file, offset }) => file === end.file && offset <= end.offset) + 1,
    );
    if (covered.length === 0) return;
    this.#options.stream.acknowledge(end);
    this.#options.onAcknowledged();
    acknowledgementDurations.publish((performance.now() - covered[0]!.since) / 1000);
  };
}
