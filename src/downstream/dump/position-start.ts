import { FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import { excerpt } from '../../binlog/gtid.ts';
import { DumpRefused } from '../../binlog/gtid-filter.ts';
import { comparePositions, formatPosition, OFFSET_WRAP, type Position, parseFileName } from '../../binlog/position.ts';
import type { Log } from '../../log/log.ts';
import type { LogFile } from '../../log/log-file.ts';
import { eventStartAt, isEventBoundary } from '../../log/lookup.ts';
import type { Timeline } from '../../log/timeline.ts';
import { DumpDeferred } from './errors.ts';
import type { Ahead, Start } from './start.ts';

export interface PositionRequest extends Position {
  /** The offset came in 32 bits. */
  mayHaveWrapped: boolean;
  /** The reader's own choice, if any. */
  timeline: number | undefined;
  user: string;
}

/** What one timeline makes of a position. `possible`: the reader may have had it from that timeline. */
type Fit = { timeline: Timeline; possible: boolean } & ({ start: Start } | { ahead: Ahead } | { refusal: string });

const NOT_FOUND = 'Could not find first log file name in binary log index file';
const IMPOSSIBLE = 'Client requested master to start replication from impossible position';

/** Finds the one place that a file and offset can mean. Throws DumpRefused. */
export async function findPosition(log: Log, request: PositionRequest): Promise<Start | Ahead> {
  const timelines = log.timelines.filter(({ number }) => number === (request.timeline ?? number));
  if (request.offset < FIRST_EVENT_OFFSET) {
    throw new DumpRefused(`${IMPOSSIBLE}: ${request.offset} is before the first event of a file. Start at 4.`);
  }
  // The other relay of a pair may have switched a moment sooner.
  if (log.current && request.timeline === log.current.number + 1) {
    throw new DumpDeferred(`This relay has not begun timeline ${request.timeline} yet. Try again.`);
  }
  if (timelines.length === 0 && log.current) {
    throw new DumpRefused(
      `This relay has no timeline ${request.timeline}. SHOW BINRELAY TIMELINES lists those that it has.`,
    );
  }
  const file = request.file || timelines.find(({ files }) => files.length > 0)?.files[0]!.name;
  if (!file || timelines.length === 0) return { refusal: `${NOT_FOUND}: the relay holds no file yet.` };

  const asked = request.file ? timelines : timelines.filter(({ files }) => files.length > 0).slice(0, 1);
  const fits = await Promise.all(asked.map((timeline) => fit(log, timeline, { ...request, file })));
  const possible = fits.filter((candidate) => candidate.possible);
  if (possible.length > 1) throw ambiguous({ ...request, file }, possible);
  const best = possible[0] ?? fits.at(-1)!;
  if ('refusal' in best) throw new DumpRefused(best.refusal);
  return 'start' in best ? best.start : best.ahead;
}

async function fit(log: Log, timeline: Timeline, request: PositionRequest): Promise<Fit> {
  const { file: name, offset } = request;
  const file = timeline.file(name);
  if (file && offset <= file.size) {
    const refusal = await checkOffset(file, request);
    return refusal ? { timeline, ...refusal } : { timeline, possible: true, start: { file, offset } };
  }

  const oldest = timeline.files[0]?.name;
  const refusal = file
    ? `${IMPOSSIBLE}: ${name} ends at ${file.size}, before ${offset}. Check the position, or use GTIDs.`
    : `${NOT_FOUND}: this relay has no ${excerpt(name)}${oldest ? `; its files are ${oldest} to ${timeline.newest!.name}` : ''}. ` +
      'Check the name, use a server that still has the file, or restore the replica from a newer backup.';
  const end = timeline.end ?? { file: timeline.record.value.firstFile, offset: 0 };
  const isLater = comparePositions(request, end) > 0 && !file?.sealed;
  if (timeline === log.current && isLater) {
    const sourceEnd = timeline.handover?.sourceEnd;
    return { timeline, possible: sourceEnd ? comparePositions(request, sourceEnd) <= 0 : false, ahead: { refusal } };
  }
  const mayHaveGoneOn =
    timeline !== log.current && comparePositions(request, end) > 0 && mayReach(log, timeline, request);
  return { timeline, possible: timeline.isPurged(name) || mayHaveGoneOn, refusal };
}

/** Whether a former master's binlog may have got this far, though the relay's copy did not. */
function mayReach(log: Log, timeline: Timeline, { file }: Position): boolean {
  const next = log.timelineAfter(timeline)!;
  const known = next.flavor.parseState(next.handover!.kept).union(next.executed);
  if (!timeline.executed.contains(known.issuedBy([timeline.origin]))) return true;
  // The last transactions may have reached no other server, or the master may have closed its file.
  const last = parseFileName(timeline.end?.file ?? timeline.record.value.firstFile)!;
  const { base, number } = parseFileName(file) ?? {};
  return base === last.base && (number === last.number || number === last.number + 1);
}

async function checkOffset(
  file: LogFile,
  request: PositionRequest,
): Promise<{ possible: boolean; refusal: string } | undefined> {
  const { offset } = request;
  for (let alias = offset + OFFSET_WRAP; request.mayHaveWrapped && alias <= file.size; alias += OFFSET_WRAP) {
    if (!(await isEventBoundary(file, alias))) continue;
    const refusal =
      `${IMPOSSIBLE}: ${file.name} is larger than 4 GiB, and the 32-bit offset ${offset} may stand for ${alias}. ` +
      'Use GTIDs, or start from the beginning of the transaction that crosses 4 GiB.';
    return { possible: true, refusal };
  }
  if (await isEventBoundary(file, offset)) return undefined;
  const refusal =
    `${IMPOSSIBLE}: ${formatPosition(request)} is inside the event that begins at ${await eventStartAt(file, offset)}. ` +
    "Use a position from SHOW MASTER STATUS, a replica's status or binrelay seek.";
  return { possible: false, refusal };
}

function ambiguous(request: PositionRequest, fits: readonly Fit[]): DumpRefused {
  const choices = fits.map(
    ({ timeline: { number, origin } }) =>
      `'${request.user}#${number}' for timeline ${number} (server ${origin.serverId})`,
  );
  return new DumpRefused(
    `${formatPosition(request)} fits the binlogs of more than one master. Use GTIDs, or log in as ${choices.join(' or as ')}.`,
  );
}
