import { lastWhere } from '../../binlog/bisect.ts';
import { FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import { excerpt, type GtidState } from '../../binlog/gtid.ts';
import { DumpRefused, type GtidFilter } from '../../binlog/gtid-filter.ts';
import type { Log } from '../../log/log.ts';
import type { LogFile } from '../../log/log-file.ts';
import type { Handover } from '../../log/metadata.ts';
import type { Timeline } from '../../log/timeline.ts';
import type { Ahead, Start } from './start.ts';

const SHOWN_LENGTH = 150;

/** Finds the file in which a GTID reader starts, on timeline `earliest` or later. Throws DumpRefused. */
export function findGtidStart(log: Log, filter: GtidFilter, serverId: number, earliest = 0): Start | Ahead {
  const { gtidState } = log;
  if (!gtidState || !log.current) return { refusal: 'The relay holds no binlog yet.' };
  const timelines = log.timelines.filter(({ number }) => number >= earliest);
  for (const timeline of timelines) refuseLostTransactions(log, timeline, filter, serverId);

  const unknown = filter.unknownTo(
    gtidState,
    log.timelines.map(({ origin }) => origin),
  );
  if (unknown) return { refusal: unknown.message, diverged: unknown.diverged };

  // Each transaction comes from the oldest timeline that holds it: a reader cut off inside one needs the same events.
  const owed = timelines.flatMap(({ files }) => files).find((file) => filter.isBehindInDeletedDomain(file));
  const needed = timelines.findLast(
    (timeline) => timeline.number <= (owed?.timeline.number ?? timeline.number) && canStartOn(timeline, filter),
  );
  // A new master's binlog may begin anywhere, so it stands in for a purged one only where a gap would show.
  const later = timelines.slice(needed ? timelines.indexOf(needed) : 0);
  for (const timeline of filter.seesHoles ? later : later.filter((candidate) => candidate === needed)) {
    const { files } = timeline;
    if (files.length === 0 && timeline === log.current) return { refusal: 'The new master has sent no binlog yet.' };
    const file = lastCovered(
      timeline,
      filter,
      owed?.timeline === timeline ? files.slice(0, files.indexOf(owed) + 1) : files,
    );
    if (file) return { file, offset: FIRST_EVENT_OFFSET };
  }
  const oldest = later.find(({ files }) => files.length > 0);
  throw new DumpRefused(filter.purgedMessage(oldest ? stateBefore(oldest, oldest.files[0]!) : gtidState));
}

/** A set only grows from file to file, but MariaDB's state loses the domains that are deleted, so it cannot be bisected. */
function lastCovered(timeline: Timeline, filter: GtidFilter, files = timeline.files): LogFile | undefined {
  const isCovered = (file: LogFile): boolean => filter.covers(stateBefore(timeline, file));
  return filter.seesHoles ? files[lastWhere(files, isCovered)] : files.findLast(isCovered);
}

/** Whether the reader needs nothing of the timelines before this one. */
function canStartOn(timeline: Timeline, filter: GtidFilter): boolean {
  const { handover, flavor } = timeline;
  if (!handover || filter.covers(flavor.parseState(handover.state))) return true;
  return timeline.isPastHandover(lastCovered(timeline, filter));
}

/** What a reader must have to start at this file. */
export function stateBefore({ unlogged }: Timeline, { startState }: LogFile): GtidState {
  return unlogged.isEmpty ? startState : unlogged.union(startState);
}

function isAdmitted({ admitted }: Handover, serverId: number): boolean {
  return admitted === 'all' || admitted.includes(serverId);
}

function refuseLostTransactions(log: Log, timeline: Timeline, filter: GtidFilter, serverId: number): void {
  const { handover, flavor, origin } = timeline;
  if (!handover) return;
  const givenUp = (gtids: string): DumpRefused =>
    new DumpRefused(
      `This replica has transactions that were given up in the switch to a new master: ${excerpt(gtids, SHOWN_LENGTH)}. ` +
        'Restore it from a backup of the new master.',
    );
  const stranded = log.formerTimeline(origin, timeline) && filter.strandedAt(flavor.parseState(handover.state), origin);
  if (stranded) throw givenUp(stranded);
  if (!handover.lost || isAdmitted(handover, serverId)) return;

  const lost = flavor.parseState(handover.lost);
  const beyond = filter.held.subtract(flavor.parseState(handover.kept));
  const held = beyond.intersect(handover.reused ? lost.union(log.gtidState!) : lost);
  if (held.isEmpty) return;
  // GTIDs that have come back may stand for the same transactions or for others.
  if (!handover.reused && !log.gtidState!.contains(held)) throw givenUp(held.toString());
  throw new DumpRefused(
    `A master lost transactions and their GTIDs are in use again, so this replica's ${excerpt(held.toString(), SHOWN_LENGTH)} ` +
      `may be the lost ones. Restore it from the master if in doubt, then run: binrelay switch-source --admit ${serverId}`,
  );
}

/**
 * A reader that is past the check above holds none of the lost transactions. If their GTIDs are used again it will
 * seem to, so it is remembered.
 */
export async function admitCleanReader(log: Log, start: LogFile, serverId: number): Promise<void> {
  for (const timeline of log.timelines) {
    const { handover, number } = timeline;
    if (number > start.timeline.number || serverId === 0) return;
    if (handover?.lost && !isAdmitted(handover, serverId)) await timeline.admit([serverId]);
  }
}
