import { parseFileName } from '../binlog/position.ts';
import type { Timeline } from '../log/timeline.ts';
import { readFileHead } from './side-dump.ts';
import type { SourceServer, History } from './source-server.ts';

function nameAfter(name: string): string {
  const { base, number } = parseFileName(name)!;
  return `${base}.${String(number + 1).padStart(name.length - base.length - 1, '0')}`;
}

/** Where a timeline that holds no file begins. A crash can take the one file that a purge has left. */
export function firstMissingFile({ writer, record }: Timeline): string {
  const { purgedThrough, firstFile } = record.value;
  return writer?.name ?? (purgedThrough === null ? firstFile : nameAfter(purgedThrough));
}

/**
 * The source cannot send the end of the newest stored file: it has purged the file, or crashed in the middle of an
 * event. Gives the name of the next file if that provably follows with no transaction in between.
 */
export async function provenSuccessor(
  timeline: Timeline,
  server: SourceServer,
  history: History,
): Promise<string | undefined> {
  const { newest } = timeline;
  if (!newest || !(newest.summary.next || server.flavor.usesGtids(server.variables))) return undefined;
  const dial = server.dialer(history);
  // After a reset the same GTIDs stand for other transactions.
  const namesake = await readFileHead(dial, newest.name);
  if (namesake && namesake.format.identity !== newest.format.identity) return undefined;
  const head = await readFileHead(dial, newest.summary.next ?? nameAfter(newest.name));
  const follows = head?.format.serverId === newest.format.serverId && head.startState.equals(newest.endState);
  return follows ? head.name : undefined;
}
