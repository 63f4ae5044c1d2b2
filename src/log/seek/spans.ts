import { FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import { Step } from '../../binlog/groups.ts';
import type { Gtid, GtidState } from '../../binlog/gtid.ts';
import type { Position } from '../../binlog/position.ts';
import { type Block, blockEnd } from '../block.ts';
import type { Log } from '../log.ts';
import type { LogFile } from '../log-file.ts';
import { eventBatches, firstBeyond, type StoredEvent } from '../lookup.ts';
import type { Timeline } from '../timeline.ts';

/** The part of one file that belongs to the history. */
export interface Span {
  readonly file: LogFile;
  readonly from: number;
  readonly to: number;
  /** What earlier timelines have given; the file's copies of those transactions do not count. */
  readonly given: GtidState | undefined;
}

export interface Transaction {
  readonly span: Span;
  readonly offset: number;
  readonly gtid: Gtid;
}

export type TimeRange = Pick<Block, 'minTime' | 'maxTime'>;

/** The log as a GTID reader gets it: each transaction once, from the oldest timeline that holds it. */
export async function history(log: Log): Promise<Span[]> {
  let spans: Span[] = [];
  for (const timeline of log.timelines) {
    const end = log.timelineAfter(timeline)?.handover?.from;
    // A forced switch gave all of its files up.
    if (end === null) continue;
    // Once the timelines before it are purged, this one's copies are the only ones.
    const handover = spans.length > 0 ? timeline.handover : null;
    const given = handover ? timeline.flavor.parseState(handover.state) : undefined;
    const firstNew = given && !handover?.resume ? await firstBeyond(timeline.files, given) : undefined;
    const start = handover?.resume ?? (firstNew && { file: firstNew.file.name, offset: firstNew.offset });
    spans = spans.concat(spansOf(timeline, start, end, given));
  }
  return spans;
}

/** A timeline's files between two positions, by default all of them. */
export function spansOf(timeline: Timeline, start?: Position, end?: Position, given?: GtidState): Span[] {
  return timeline.files
    .filter(({ name }) => !(start && timeline.compareNames(name, start.file) < 0))
    .filter(({ name }) => !(end && timeline.compareNames(name, end.file) > 0))
    .map((file) => ({
      file,
      from: file.name === start?.file ? start.offset : FIRST_EVENT_OFFSET,
      to: file.name === end?.file ? Math.min(end.offset, file.size) : file.size,
      given: timeline.isPastHandover(file) ? undefined : given,
    }));
}

/** The transactions of the spans, in order. Only files and blocks whose times pass `mayHold` are read. */
export async function* transactions(
  spans: readonly Span[],
  mayHold: (range: TimeRange) => boolean,
): AsyncGenerator<Transaction, void> {
  for (const span of spans) {
    const { file, from, to, given } = span;
    if (!mayHold(file.summary)) continue;
    for (const block of await file.blocks()) {
      // Nothing is known of a damaged block, so it is read: that repairs it, or fails.
      const isCandidate = mayHold(block) || block.crc === null;
      if (!isCandidate || block.inside || blockEnd(block) <= from || block.offset >= to) continue;
      const tracker = file.newTracker();
      for (const { offset, bytes } of await eventsOf(file, block)) {
        if (tracker.step(bytes, 0) !== Step.Opens || offset < from || offset >= to) continue;
        if (!given?.has(tracker.gtid)) yield { span, offset, gtid: tracker.gtid.copy() };
      }
    }
  }
}

export async function eventsOf(file: LogFile, block: Block): Promise<StoredEvent[]> {
  for await (const events of eventBatches(file, block.offset)) return events;
  return [];
}

/** The first `count` of them that pass the test. */
export async function take(
  source: AsyncIterable<Transaction>,
  count: number,
  test: (transaction: Transaction) => boolean = () => true,
): Promise<Transaction[]> {
  const taken: Transaction[] = [];
  for await (const transaction of source) {
    if (test(transaction) && taken.push(transaction) >= count) break;
  }
  return taken;
}
