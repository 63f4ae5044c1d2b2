import { lastWhere } from '../../binlog/bisect.ts';
import { FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import { excerpt } from '../../binlog/gtid.ts';
import { DumpRefused, type GtidFilter } from '../../binlog/gtid-filter.ts';
import type { Log } from '../../log/log.ts';
import type { Timeline } from '../../log/timeline.ts';
import type { Ahead, Start } from './start.ts';

/** Finds the file in which a GTID reader starts, on timeline `earliest` or later. Throws DumpRefused. */
export function findGtidStart(log: Log, filter: GtidFilter, serverId: number, earliest = 0): Start | Ahead {
  const { gtidState } = log;
  if (!gtidState || !log.current) return { refusal: 'The relay holds no binlog yet.' };
  const timelines = log.timelines.filter(({ number }) => number >= earliest);
  for (const timeline of timelines) refuseLostTransactions(log, timeline, filter, serverId);

  const masters = log.timelines.flatMap(({ origin }) => origin.uuid ?? []);
  const unknown = filter.unknownTo(gtidState, masters);
  if (unknown) return { refusal: unknown.message, diverged: unknown.diverged };

  // Each transaction comes from the oldest timeline that holds it: a reader cut off inside one needs the same events.
  const needed = timelines.findLast(
    ({ handover, flavor }) => handover && filter.covers(flavor.parseState(handover.state)),
  );
  let oldest = gtidState;
  for (const timeline of timelines.slice(needed ? timelines.indexOf(needed) : 0)) {
    const { files, unlogged } = timeline;
    if (files.length === 0 && timeline === log.current) return { refusal: 'The new master has sent no binlog yet.' };
    const file = files[lastWhere(files, ({ startState }) => filter.covers(startState))];
    if (file && filter.covers(unlogged)) return { file, offset: FIRST_EVENT_OFFSET };
    if (files.length > 0 && oldest === gtidState) oldest = files[0]!.startState.union(unlogged);
  }
  throw new DumpRefused(filter.purgedMessage(oldest));
}

function refuseLostTransactions(log: Log, timeline: Timeline, filter: GtidFilter, serverId: number): void {
  const { handover, flavor } = timeline;
  if (!handover?.lost || handover.admitted === 'all' || handover.admitted.includes(serverId)) return;
  const lost = flavor.parseState(handover.lost);
  const beyond = filter.held.subtract(flavor.parseState(handover.kept));
  const held = beyond.intersect(handover.reused ? lost.union(log.gtidState!) : lost);
  if (held.isEmpty) return;
  const gtids = excerpt(held.toString(), 150);
  throw new DumpRefused(
    handover.reused
      ? `The master lost transactions and has issued their GTIDs again, so this replica's ${gtids} may be the lost ones. ` +
          `Restore it from the master if in doubt, then run: binrelay switch-source --admit ${serverId}`
      : `This replica has transactions that were given up in the switch to a new master: ${gtids}. ` +
          'Restore it from a backup of the new master.',
  );
}

/**
 * A reader that is past the check above holds none of the lost transactions. Where their GTIDs are being reused it
 * soon will seem to, so it is remembered.
 */
export async function admitCleanReader(timeline: Timeline, serverId: number): Promise<void> {
  const { handover } = timeline;
  if (handover?.reused && serverId !== 0 && handover.admitted !== 'all' && !handover.admitted.includes(serverId)) {
    await timeline.admit([serverId]);
  }
}
