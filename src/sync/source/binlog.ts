import { randomInt } from 'node:crypto';
import type { ChecksumLength } from '../../binlog/checksum.ts';
import { EventType, eventType, FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import type { FlavorName } from '../../binlog/flavor.ts';
import { flavorOf } from '../../binlog/flavors.ts';
import { GroupTracker, Step } from '../../binlog/groups.ts';
import { formatPosition, OFFSET_WRAP, type Position } from '../../binlog/position.ts';
import { payloadEvents } from '../../binlog/rows/payload.ts';
import { connect, hostAndPort, type SourceAddress, SourceError } from '../../client/connect.ts';
import { type EventBatch, readEvents } from '../../client/event-reader.ts';
import type { Place } from '../change.ts';
import { SyncError } from '../errors.ts';

const CANNOT_SEND_BINLOG = 1236;
/** How a relay says that the reader should come again. */
const TRY_AGAIN = 1105;
const NO_EVENT = Buffer.alloc(0);

/** An event, with compressed transactions unpacked, and what it is to the transaction around it. */
export interface GroupEvent {
  readonly event: Buffer;
  readonly checksumLength: ChecksumLength;
  readonly flavor: FlavorName;
  /** Where its transaction begins, on the first event. */
  readonly opens?: Place | undefined;
  /** Where its transaction ends, on the last event. */
  readonly closes?: Place | undefined;
  /** The place after it, if it belongs to no transaction. The start of a file has this, and an empty `event`. */
  readonly between?: Place | undefined;
}

export interface ReadOptions {
  readonly signal: AbortSignal;
  /** Wait at the end of the binlog for more. */
  readonly follow?: boolean;
}

function* frame(
  { file, format, events, end }: EventBatch,
  tracker: GroupTracker,
  flavor: FlavorName,
): Generator<GroupEvent> {
  const { checksumLength, identity: fileIdentity } = format;
  tracker.checksumLength = checksumLength;
  if (events.length === 0) {
    tracker.reset();
    yield { event: NO_EVENT, checksumLength, flavor, between: { file, offset: end, fileIdentity } };
  }
  for (const { offset, bytes: event } of events) {
    const step = tracker.step(event, 0);
    const after =
      step === Step.Closes || step === Step.Outside ? { file, offset: offset + event.length, fileIdentity } : undefined;
    if (eventType(event) === EventType.TransactionPayload) {
      let held: Buffer | undefined;
      for (const inner of payloadEvents(event, checksumLength)) {
        if (held) yield { event: held, checksumLength: 0, flavor };
        held = inner;
      }
      if (held) yield { event: held, checksumLength: 0, flavor, closes: after };
    } else if (step === Step.Outside && eventType(event) === EventType.Incident) {
      // MariaDB gives it no GTID, yet it stands for a transaction: one that is missing.
      yield { event, checksumLength, flavor, opens: { file, offset, fileIdentity }, closes: after };
    } else {
      const opens = step === Step.Opens ? { file, offset, fileIdentity } : undefined;
      const [closes, between] = step === Step.Closes ? [after, undefined] : [undefined, after];
      yield { event, checksumLength, flavor, opens, closes, between };
    }
  }
}

/** If `from` is a `Place`, its file must still be the same one. */
async function* readBatches(
  source: SourceAddress,
  from: Position | Place,
  { signal, follow }: ReadOptions,
): AsyncGenerator<EventBatch> {
  // A dump cannot ask for an offset past 4 GiB, so that file is read again from its start.
  const position = from.offset < OFFSET_WRAP ? from : { file: from.file, offset: FIRST_EVENT_OFFSET };
  // Always new, so that no reader evicts another.
  const serverId = follow ? randomInt(2 ** 31, 2 ** 32) : 0;
  try {
    for await (const batch of readEvents(await connect(source, { signal }), { position, serverId })) {
      if (batch.idle) continue;
      if (batch.file !== from.file) {
        yield batch;
      } else if ('fileIdentity' in from && from.fileIdentity !== batch.format.identity) {
        const problem = `${from.file} on ${hostAndPort(source)} is not the file that the job was reading.`;
        throw new SyncError(
          'SYNC_SOURCE_CHANGED',
          `${problem} Point the job at the same server again, or start it afresh.`,
        );
      } else if (position === from) {
        yield batch;
      } else if (batch.end >= from.offset) {
        yield { ...batch, events: batch.events.filter(({ offset }) => offset >= from.offset) };
      }
    }
  } catch (error) {
    throw explain(error, source, from);
  }
  if (follow) throw new SourceError('SOURCE_CONNECTION_LOST', `${hostAndPort(source)} ended the binlog stream.`);
}

function explain(error: unknown, source: SourceAddress, from: Position): unknown {
  const { errno, sqlState, message } = error as SourceError;
  if (error instanceof SourceError || sqlState === undefined) return error;
  const problem = `${hostAndPort(source)} cannot send its binlog from ${formatPosition(from)}: ${message}`;
  if (errno === CANNOT_SEND_BINLOG) {
    const remedy = 'A job follows one master by file and position: after a failover or a purge, start it afresh.';
    return new SyncError('SYNC_SOURCE_CHANGED', `${problem.replace(/\.?$/, '.')} ${remedy}`);
  }
  return new SourceError(errno === TRY_AGAIN ? 'SOURCE_REFUSED' : 'SOURCE_QUERY_FAILED', problem, { errno, sqlState });
}

/** The binlog from a place between transactions. Each run of events must be used up before the next is asked for. */
export async function* readGroups(
  source: SourceAddress,
  from: Position | Place,
  options: ReadOptions,
): AsyncGenerator<Iterable<GroupEvent>> {
  let tracker: GroupTracker | undefined;
  for await (const batch of readBatches(source, from, options)) {
    const flavor = flavorOf(batch.format.serverVersion);
    tracker ??= new GroupTracker(flavor);
    yield frame(batch, tracker, flavor.name);
  }
}

/** Learns the identity of a position's file, or checks that of a place. */
export async function placeOf(source: SourceAddress, position: Position | Place, signal: AbortSignal): Promise<Place> {
  for await (const { format } of readBatches(source, { ...position, offset: FIRST_EVENT_OFFSET }, { signal })) {
    return { ...position, fileIdentity: format.identity };
  }
  throw new SourceError('SOURCE_CONNECTION_LOST', `${hostAndPort(source)} does not have ${position.file} yet.`);
}
