import { sameOrigin } from '../binlog/gtid.ts';
import { comparePositions, formatPosition } from '../binlog/position.ts';
import type { Log } from '../log/log.ts';
import type { Handover } from '../log/metadata.ts';
import type { Timeline } from '../log/timeline.ts';
import { UpstreamError } from './errors.ts';
import { Overlap } from './overlap.ts';
import { readFileHead } from './side-dump.ts';
import { type History, type SourceServer, visibleBinlogEnd } from './source-server.ts';
import type { SwitchRequest } from './status.ts';
import { planSwitch, type SwitchPlan, sameHistory } from './switch-plan.ts';

interface Circumstances {
  /** Where an empty log begins: `oldest`, `current` or a file name. */
  start: string;
  /** The source's address, for messages. */
  name: string;
  /** There are other addresses, and whether each of them has just failed. */
  hasAlternatives: boolean;
  hasTriedAll: boolean;
}

/** The source's history to mirror into the current timeline, which this may begin. `switched` then says why. */
export async function chooseHistory(
  log: Log,
  server: SourceServer,
  { start, name, hasAlternatives, hasTriedAll }: Circumstances,
): Promise<{ history: History; switched?: string }> {
  const timeline = log.current;
  if (!timeline) return { history: await beginFirstTimeline(log, server, start) };

  const match = await matchHistory(timeline, server);
  const next = match && server.after(match);
  const order = match ? compareEnds(match, timeline) : 0;
  if (match && !next && order < 0) throw behind(match, timeline);
  if (match && !(next && order <= 0)) return { history: match };
  if (next && order === 0) {
    await copyTimeline(log, server, next);
    return { history: next, switched: `Following the source to its new master, server ${next.origin.serverId}.` };
  }

  const candidate = next ?? server.histories.at(-1);
  const isFormer = log.timelines.some(({ origin }) => candidate && sameOrigin(origin, candidate.origin));
  // Of several addresses, one that still has the present master is better than a switch.
  if (!candidate || (hasAlternatives && !next && (isFormer || !hasTriedAll))) {
    throw new UpstreamError(
      'SOURCE_BEHIND',
      `${name} does not offer the binlog of server ${timeline.origin.serverId}.`,
    );
  }
  const plan = await planSwitch(log, server, candidate, {});
  if (!plan.start) throw new UpstreamError('SOURCE_REPLACED', `Another master is behind ${name}. ${plan.message}`);
  await log.beginTimeline(plan.start);
  return { history: candidate, switched: plan.message };
}

/** What it takes to move to a source that the operator has named. It changes nothing. */
export async function planMove(log: Log, server: SourceServer, request: SwitchRequest): Promise<SwitchPlan> {
  const timeline = log.current;
  const match = timeline && (await matchHistory(timeline, server));
  const isBehind = match && compareEnds(match, timeline) < 0;
  const history = isBehind ? server.after(match) : (match ?? server.histories.at(-1));
  if (timeline && history) return planSwitch(log, server, history, request);
  return sameHistory('The relay will mirror it as soon as it has something new.');
}

async function beginFirstTimeline(log: Log, server: SourceServer, start: string): Promise<History> {
  const usable = server.histories.filter(({ row }) => row?.First_file !== null);
  for (const history of start === 'oldest' ? usable : usable.toReversed()) {
    await server.select(history);
    // Read before the file is chosen, so that it cannot take in GTIDs of a file that is purged meanwhile.
    const purged = await server.purged(history);
    const name =
      start === 'oldest' ? '' : start === 'current' ? (await visibleBinlogEnd(server.connection))?.file : start;
    if (name === undefined) {
      throw new UpstreamError(
        'SOURCE_PRIVILEGE_MISSING',
        'To start at the current file, the source user needs REPLICATION CLIENT. Grant it, or name the file.',
      );
    }
    const head = await readFileHead(server.dialer(history), name);
    if (!head) continue;
    const unlogged = purged.subtract(head.startState).toString();
    await log.beginTimeline({
      origin: history.origin,
      flavor: server.flavor.name,
      firstFile: head.name,
      unlogged,
      handover: null,
    });
    return history;
  }
  if (usable.length === 0) throw new UpstreamError('SOURCE_BEHIND', 'The source is a relay that holds no binlog yet.');
  throw new UpstreamError(
    'SOURCE_UNSUITABLE',
    `The source has no binlog file ${start}. Choose one from SHOW BINARY LOGS, or start at "oldest" or "current".`,
  );
}

/** The source's history that the timeline mirrors, if it has one from the same server. */
async function matchHistory(timeline: Timeline, server: SourceServer): Promise<History | undefined> {
  const candidates = server.histories.filter(
    ({ origin, row }) => sameOrigin(origin, timeline.origin) && row?.First_file !== null,
  );
  const { newest } = timeline;
  // One server has several timelines on a relay when it was master twice, or was reset.
  for (const history of candidates.slice(1).toReversed()) {
    const handover = handoverOf(history);
    if (handover && handover.state === timeline.handover?.state && handover.lost === timeline.handover.lost)
      return history;
    if (newest && !(await (await Overlap.ofLastEvent(newest)).check(server.dialer(history)))) return history;
  }
  return candidates[0];
}

function handoverOf({ row }: History): Handover | null {
  return row?.Handover ? (JSON.parse(row.Handover) as Handover) : null;
}

/** How a relay's timeline compares with ours: negative when it holds less. */
function compareEnds({ row }: History, timeline: Timeline): number {
  const { end } = timeline;
  if (!row || !end) return 1;
  return comparePositions({ file: row.Last_file!, offset: row.End_position! }, end);
}

function behind({ row }: History, timeline: Timeline): UpstreamError {
  const theirs = formatPosition({ file: row!.Last_file!, offset: row!.End_position! });
  return new UpstreamError(
    'SOURCE_BEHIND',
    `The source is a relay at ${theirs}, behind this one at ${formatPosition(timeline.end!)}.`,
  );
}

/** Follows a parent relay into its next timeline, with the proof that the parent made. */
async function copyTimeline(log: Log, server: SourceServer, history: History): Promise<void> {
  const { First_file: firstFile, Gtid_unlogged: unlogged } = history.row!;
  if (firstFile === null)
    throw new UpstreamError('SOURCE_BEHIND', 'The source is a relay that has nothing of its new master yet.');
  // The parent's admissions are of its own readers.
  const handover: Handover = { ...handoverOf(history)!, admitted: [] };
  await log.beginTimeline({ origin: history.origin, flavor: server.flavor.name, firstFile, unlogged, handover });
}
