import { DumpRefused } from '../../binlog/gtid-filter.ts';
import type { Position } from '../../binlog/position.ts';
import { firstBeyond } from '../../log/lookup.ts';
import type { Timeline } from '../../log/timeline.ts';

/**
 * The one position on `next` before which lies exactly what `ended` holds. Null if there is none; undefined while
 * `next` has not been mirrored far enough to tell.
 */
export async function continuationOf(ended: Timeline, next: Timeline): Promise<Position | null | undefined> {
  const { lost, resume } = next.handover!;
  if (lost) return null;
  if (resume) return resume;
  const state = ended.executed;
  if (next.files.length === 0) return undefined;
  const point = await firstBeyond(next.files, state);
  if (!point || !state.contains(next.unlogged)) return null;
  if (point.state.union(next.unlogged).contains(state)) return { file: point.file.name, offset: point.offset };
  return point.gtid ? null : undefined;
}

/** What a reader by file and position is told when it has all of a former master's binlog. */
export function endOfTimeline(ended: Timeline, next: Timeline, user: string, position: Position | null): DumpRefused {
  const { flavor } = next;
  const intro = `This is the end of the binlog of server ${ended.origin.serverId}; the master is now server ${next.origin.serverId}.`;
  if (position) {
    const statement = flavor.changeSourceStatement({ position, user: `${user}#${next.number}` });
    return new DumpRefused(`${intro} Once everything is applied, carry on with: ${statement}`);
  }
  if (next.handover!.lost) {
    return new DumpRefused(
      `${intro} It lacks transactions that this replica has. Restore the replica from a backup of the new master.`,
    );
  }
  return new DumpRefused(`${intro} No single position continues it, so use GTIDs: ${flavor.changeSourceStatement({})}`);
}
