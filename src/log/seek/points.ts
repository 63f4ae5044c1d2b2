import { FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import type { Flavor } from '../../binlog/flavor.ts';
import { excerpt, type Gtid, type GtidState, MalformedGtid } from '../../binlog/gtid.ts';
import { parseFileName } from '../../binlog/position.ts';
import { blockIndexAt } from '../block.ts';
import type { Log } from '../log.ts';
import type { LogFile } from '../log-file.ts';
import { findTransaction, lastCheckpoint } from '../lookup.ts';
import {
  eventsOf,
  history,
  type Span,
  spansOf,
  type TimeRange,
  type Transaction,
  take,
  transactions,
} from './spans.ts';
import { SeekError } from './types.ts';

export const MAX_STRAGGLERS = 100;
const MAX_GTID_LENGTH = 200;

/** A place between two transactions. */
export interface Point {
  readonly span: Span;
  readonly offset: number;
  readonly next: Transaction | undefined;
  readonly warnings: string[];
}

const holdsAny = ({ maxTime }: TimeRange): boolean => maxTime !== null;

/** Before the first transaction in log order whose time is at or after `time`, or at the end of the log. */
export async function pointAtTime(spans: readonly Span[], time: number): Promise<Point> {
  const late = transactions(spans, ({ maxTime }) => maxTime !== null && maxTime >= time);
  const [next] = await take(late, 1, ({ gtid }) => gtid.time >= time);
  if (!next) {
    const span = spans.at(-1)!;
    return { span, offset: span.to, next, warnings: ['Nothing is that late yet; this is the end of the log.'] };
  }
  const warning =
    'This is the oldest transaction that the relay holds; files that it lacks may also reach past this time.';
  return { ...next, next, warnings: (await followsMissingFiles(spans, next)) ? [warning] : [] };
}

async function followsMissingFiles(spans: readonly Span[], { span, offset }: Transaction): Promise<boolean> {
  const isWholeHistory = parseFileName(spans[0]!.file.name)?.number === 1;
  if (isWholeHistory || spans.find(({ file }) => holdsAny(file.summary)) !== span) return false;
  const [oldest] = await take(transactions([span], holdsAny), 1);
  return oldest?.offset === offset;
}

/** One more than can be listed, so that the caller can tell that the list is cut short. */
export function stragglersAfter(spans: readonly Span[], { span, offset }: Point, time: number): Promise<Transaction[]> {
  const rest = [{ ...span, from: offset }, ...spans.slice(spans.indexOf(span) + 1)];
  const early = transactions(rest, ({ minTime }) => minTime !== null && minTime < time);
  return take(early, MAX_STRAGGLERS + 1, ({ gtid }) => gtid.time < time);
}

/** Before the transaction with this GTID. */
export async function pointAtGtid(log: Log, flavor: Flavor, text: string): Promise<Point> {
  const wanted = parseOneGtid(flavor, text);
  const name = wanted.toString();
  // A master that was reset issues its GTIDs again, and then the newest use is the one meant.
  for (const span of (await history(log)).reverse()) {
    const { file, given } = span;
    if (given?.contains(wanted) || file.startState.contains(wanted) || !file.endState.contains(wanted)) continue;
    const isWanted = (gtid: Gtid | undefined): gtid is Gtid => gtid !== undefined && flavor.formatGtid(gtid) === name;
    const start = await lastCheckpoint(file, ({ state }) => !state.contains(wanted));
    const { offset, gtid } = await findTransaction(
      file,
      start,
      (at) => isWanted(at.gtid) || at.before.contains(wanted),
    );
    if (isWanted(gtid) && offset < span.to) return { span, offset, next: { span, offset, gtid }, warnings: [] };
  }
  const cause = log.gtidPurged?.contains(wanted) ? 'is older than the oldest file of this relay' : 'is not in the log';
  throw new SeekError(
    'SEEK_NOT_FOUND',
    `${name} ${cause}; the log ends at ${excerpt(log.gtidState?.toReplicaPosition() ?? '', 200)}`,
  );
}

function parseOneGtid(flavor: Flavor, text: string): GtidState {
  try {
    const state = flavor.parseState(text.length > MAX_GTID_LENGTH || text.includes(',') ? '' : text);
    if (/^(?:\d+-\d+-\d+|[^:]+(?::[a-z_]\w*)?:\d+)$/.test(state.toString())) return state;
  } catch (error) {
    if (!(error instanceof MalformedGtid)) throw error;
  }
  const form = flavor.name === 'mariadb' ? 'domain-server-sequence, as in 0-1-42' : 'uuid:42 or uuid:tag:42';
  throw new SeekError('SEEK_INVALID', `${excerpt(text)} is not one GTID; write it as ${form}`);
}

/** At `file:offset`, or at the start of the transaction or event that holds it. */
export async function pointAtPosition(log: Log, text: string, timelineNumber: number | undefined): Promise<Point> {
  const [, name, digits] = /^(?:\.\/)?([^\s:]{1,255})(?:[\s:]+(\d{1,15}))?$/.exec(text) ?? [];
  if (!name) throw new SeekError('SEEK_INVALID', `${excerpt(text)} is not a position; write it as bin.000007:1234`);
  const holders = log.timelines.filter((timeline) => timeline.file(name));
  const timeline = holders.findLast(({ number }) => number === (timelineNumber ?? number));
  const file = timeline?.file(name);
  if (!timeline || !file) {
    const where = timelineNumber === undefined ? 'This relay' : `Timeline ${timelineNumber}`;
    throw new SeekError('SEEK_NOT_FOUND', `${where} has no file ${excerpt(name)}; SHOW BINARY LOGS lists the files`);
  }
  const asked = Number(digits ?? FIRST_EVENT_OFFSET);
  if (asked > file.size) throw new SeekError('SEEK_NOT_FOUND', `${name} ends at ${file.size}, before ${asked}`);

  const offset = await boundaryAtOrBefore(file, Math.max(asked, FIRST_EVENT_OFFSET));
  const warnings: string[] = [];
  if (offset < asked) warnings.push(`${asked} lies inside a transaction or event; this is where that starts.`);
  if (holders.length > 1 && timelineNumber === undefined) {
    warnings.push(
      `Timelines ${holders.map(({ number }) => number).join(', ')} all have a ${name}; this is the newest.`,
    );
  }
  const spans = spansOf(timeline, { file: name, offset });
  const [span] = spans;
  if (span?.file !== file) throw new SeekError('SEEK_NOT_FOUND', `${name} has just been purged`);
  const [next] = await take(transactions(spans, holdsAny), 1);
  return { span, offset, next, warnings };
}

async function boundaryAtOrBefore(file: LogFile, offset: number): Promise<number> {
  if (offset === file.size) return offset;
  const blocks = await file.blocks();
  // A transaction that fills several blocks opens in the last one that does not begin inside it.
  const block = blocks.slice(0, blockIndexAt(blocks, offset) + 1).findLast(({ inside }) => !inside)!;
  const tracker = file.newTracker();
  let boundary = block.offset;
  for (const event of await eventsOf(file, block)) {
    if (event.offset > offset) break;
    if (tracker.between) boundary = event.offset;
    tracker.step(event.bytes, 0);
  }
  return boundary;
}
