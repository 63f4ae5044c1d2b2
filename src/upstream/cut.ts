import { FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import type { GtidState } from '../binlog/gtid.ts';
import type { Position } from '../binlog/position.ts';
import type { Log } from '../log/log.ts';
import { firstBeyond, lastCheckpoint, lastTransactionBoundary } from '../log/lookup.ts';
import type { Timeline } from '../log/timeline.ts';
import { Overlap } from './overlap.ts';
import { readFileHead } from './side-dump.ts';
import type { Dial } from './source-server.ts';

/** Where GTID readers leave the old timeline, and what the new master is known to share with it. */
interface Cut {
  from: Position | null;
  state: GtidState;
  kept: GtidState;
}

export async function cutByGtids(timeline: Timeline, candidate: GtidState): Promise<Cut> {
  const served = timeline.executed;
  if (candidate.contains(served)) return { from: timeline.end ?? null, state: served, kept: candidate };
  // Earlier files may hold a domain that has been deleted since.
  const lastShared = timeline.files.findLastIndex(({ startState }) => candidate.contains(startState));
  const point = await firstBeyond(timeline.files.slice(Math.max(0, lastShared)), candidate);
  const shared = served.intersect(candidate).union(candidate.intersect(served));
  if (!point) return { from: null, state: shared, kept: candidate };
  const state = point.state.union(timeline.unlogged.intersect(candidate));
  return { from: { file: point.file.name, offset: point.offset }, state, kept: candidate };
}

/** For a server that may have issued GTIDs twice, only equal bytes show equal transactions. */
export async function cutByBytes(timeline: Timeline, dial: Dial, purged: GtidState): Promise<Cut> {
  for (const file of timeline.files.toReversed()) {
    const overlap = new Overlap(file, FIRST_EVENT_OFFSET);
    await overlap.check(dial);
    if (overlap.matched <= FIRST_EVENT_OFFSET + file.format.event.length) continue;
    const start = await lastCheckpoint(file, ({ offset }) => offset <= overlap.matched);
    const point = await lastTransactionBoundary(file, start, overlap.matched);
    const state = point.state.union(timeline.unlogged);
    return { from: { file: file.name, offset: point.offset }, state, kept: state };
  }
  // No file in common: what it claims to have had before its oldest file is all that can be the same.
  const claimed = (await readFileHead(dial, ''))?.startState.union(purged) ?? purged;
  return {
    ...(await cutByGtids(timeline, claimed)),
    kept: claimed.intersect(timeline.executed).union(timeline.executed.intersect(claimed)),
  };
}

/**
 * A forced switch can give up transactions from before the previous switch. GTID readers must then leave those older
 * timelines sooner too, or they would be sent what they are later refused for.
 */
export async function cutEarlierTimelines(log: Log): Promise<void> {
  const { handover: forced, flavor } = log.current!;
  if (!forced?.lost || forced.reused) return;
  const [kept, lost] = [flavor.parseState(forced.kept), flavor.parseState(forced.lost)];
  for (const timeline of log.timelines.slice(0, -2)) {
    const next = log.timelineAfter(timeline)!;
    if (!next.handover || flavor.parseState(next.handover.state).subtract(kept).intersect(lost).isEmpty) continue;
    const { from, state } = await cutByGtids(timeline, kept);
    await next.record.update(({ handover }) => ({ handover: { ...handover!, from, state: state.toString() } }));
  }
}
