import { EventType, eventType, MalformedEvent } from '../binlog/event.ts';
import { opensTransaction } from '../binlog/groups.ts';
import { type GtidState, sameOrigin } from '../binlog/gtid.ts';
import { formatPosition, type Position } from '../binlog/position.ts';
import { readEvents } from '../client/event-reader.ts';
import type { Log } from '../log/log.ts';
import type { Handover } from '../log/metadata.ts';
import type { Timeline } from '../log/timeline.ts';
import { cutByBytes, cutByGtids } from './cut.ts';
import { isDumpRefusal } from './errors.ts';
import { Overlap } from './overlap.ts';
import { provenSuccessor } from './resume.ts';
import { type FileHead, readFileHead } from './side-dump.ts';
import { type Dial, type History, type SourceServer, visibleBinlogEnd } from './source-server.ts';
import type { SwitchReport, SwitchRequest } from './status.ts';

export interface SwitchPlan extends Omit<SwitchReport, 'applied'> {
  /** For a new timeline. */
  start?: Parameters<Log['beginTimeline']>[0];
}

function refused(message: string, missing = ''): SwitchPlan {
  return { verdict: 'refused', message, missing, firstFile: null };
}

export function sameHistory(message: string): SwitchPlan {
  return { verdict: 'same-history', message, missing: '', firstFile: null };
}

/** Works out whether, and from where, a server continues what the relay has served. It changes nothing. */
export async function planSwitch(
  log: Log,
  server: SourceServer,
  history: History,
  request: SwitchRequest,
): Promise<SwitchPlan> {
  const timeline = log.current!;
  const { flavor } = timeline;
  const name = `Server ${history.origin.serverId}`;
  if (server.flavor !== flavor)
    return refused(`${name} is ${server.flavor.name} and the stored log is ${flavor.name}. Use a new data directory.`);
  const dial = server.dialer(history);
  await server.select(history);

  const isSameServer = sameOrigin(history.origin, timeline.origin);
  if (isSameServer) {
    const overlap = timeline.newest && (await Overlap.ofLastEvent(timeline.newest));
    if (!(await overlap?.check(dial)) || (!overlap?.isSameFile && (await provenSuccessor(timeline, server, history)))) {
      return sameHistory(`${name} has the history that the relay holds.`);
    }
  }
  const usesGtids = flavor.usesGtids(server.variables) && endsWithGtid(timeline);
  if (!usesGtids && !request.position) {
    return refused(
      `${name} is a new master, and without GTIDs nothing shows where it takes over. Give that file and position with --position.`,
    );
  }

  const served = timeline.executed;
  const restored = await server.restored(history, served);
  const purged = restored.union(await server.purged(history));
  const cut = isSameServer
    ? await cutByBytes(timeline, dial, purged)
    : await cutByGtids(timeline, restored.union(await server.state(history)));
  const former = isSameServer ? undefined : log.formerTimeline(history.origin, timeline);
  const hasRewritten = former !== undefined && (await hasRewrittenItsTail(former, dial));
  if (hasRewritten) cut.kept = (await cutByBytes(former, dial, purged)).kept;
  const failsByteCheck = isSameServer || hasRewritten;
  const lost = served.subtract(cut.kept).toString();
  if (!request.force && failsByteCheck) {
    return refused(
      `${name} has lost or replaced part of its binlog, so its GTIDs prove nothing${lost && `: it may lack ${lost}`}. ` +
        'Promote a replica that has everything, or accept the loss with --force.',
      lost,
    );
  }
  if (!request.force && lost) {
    return refused(
      `${name} lacks ${lost}. Let it replicate from the relay until it has them, or accept the loss with --force.`,
      lost,
    );
  }

  const first = request.position
    ? await readFileHead(dial, request.position.file)
    : await findFirstFile(server, dial, cut.state);
  if (!first)
    return refused(`${name} has no binlog file ${request.position?.file ?? 'at all'}. Check SHOW BINARY LOGS there.`);
  if (request.position && !(await isBetweenTransactions(dial, request.position))) {
    return refused(
      `${formatPosition(request.position)} is not between two transactions there. Give the position that its ` +
        'SHOW MASTER STATUS or SHOW BINARY LOG STATUS gave before it took writes.',
    );
  }
  const gap = first.startState.union(purged).subtract(served).toString();
  if (gap && usesGtids && !request.force) {
    return refused(
      `${name} cannot supply ${gap}, which the relay lacks. Switch to a server that still has them in its binlog, ` +
        'or use --force, after which only replicas that have them can follow.',
    );
  }

  const handover: Handover = {
    from: cut.from,
    state: cut.state.toString(),
    lost,
    kept: cut.kept.toString(),
    reused: failsByteCheck && lost !== '',
    admitted: [],
    resume: request.position ?? null,
    sourceEnd: (await visibleBinlogEnd(server.connection)) ?? null,
  };
  const unlogged = purged.subtract(first.startState).toString();
  const finding = lost
    ? `lacks ${lost}, which is given up`
    : usesGtids
      ? 'has everything that the relay has served'
      : 'takes over where you said';
  return {
    verdict: 'new-timeline',
    message: `${name} ${finding}; a new timeline begins with its ${first.name}.`,
    missing: lost,
    firstFile: first.name,
    start: { origin: history.origin, flavor: flavor.name, firstFile: first.name, unlogged, handover },
  };
}

/** A master that has come back still has the file with which its timeline ended, but not with the same end. */
async function hasRewrittenItsTail({ newest }: Timeline, dial: Dial): Promise<boolean> {
  if (!newest || (await readFileHead(dial, newest.name))?.format.identity !== newest.format.identity) return false;
  return (await (await Overlap.ofLastEvent(newest)).check(dial)) !== undefined;
}

/** What a server logs outside transactions. */
const BETWEEN_TRANSACTIONS = new Set<number>([
  EventType.FormatDescription,
  EventType.Rotate,
  EventType.Stop,
  EventType.BinlogCheckpoint,
]);

async function isBetweenTransactions(dial: Dial, position: Position): Promise<boolean> {
  try {
    for await (const { events } of readEvents(await dial(), { position, serverId: 0 })) {
      const type = events[0] && eventType(events[0].bytes);
      if (type !== undefined) return opensTransaction(type) || BETWEEN_TRANSACTIONS.has(type);
    }
    return true;
  } catch (error) {
    if (isDumpRefusal(error) || error instanceof MalformedEvent) return false;
    throw error;
  }
}

/** False when the newest transactions are anonymous, so that a GTID state says nothing of them. */
function endsWithGtid({ files }: Timeline): boolean {
  const file = files.findLast(({ summary }) => summary.maxTime !== null);
  return !file || !file.startState.contains(file.endState);
}

/** The newest file before which the server logged nothing outside `state`; else its oldest. */
async function findFirstFile(server: SourceServer, dial: Dial, state: GtidState): Promise<FileHead | undefined> {
  const files = (await server.files()) ?? [];
  let found: FileHead | undefined;
  // The newest file nearly always is the one, so the search tries it first.
  for (let [low, high, probe] = [0, files.length, files.length - 1]; low < high; probe = (low + high) >>> 1) {
    const head = await readFileHead(dial, files[probe]!.file);
    if (head && state.contains(head.startState)) [found, low] = [head, probe + 1];
    else high = probe;
  }
  return found ?? readFileHead(dial, '');
}
