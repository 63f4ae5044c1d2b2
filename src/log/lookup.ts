import { lastWhere } from '../binlog/bisect.ts';
import { eventLength, FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import { Step } from '../binlog/groups.ts';
import type { Gtid, GtidState } from '../binlog/gtid.ts';
import { type Block, eventStarts, MAX_BLOCK_LENGTH, startsWithEvent } from './block.ts';
import type { LogFile } from './log-file.ts';

export interface StoredEvent {
  offset: number;
  length: number;
  /** The whole event, or the first block of a larger one. Valid until the next batch. */
  bytes: Buffer;
}

/** The served events of a file, one block at a time, from the block that holds `from`. */
export async function* eventBatches(file: LogFile, from: number = FIRST_EVENT_OFFSET): AsyncGenerator<StoredEvent[]> {
  const buffer = Buffer.allocUnsafe(MAX_BLOCK_LENGTH);
  for (let offset = from; offset < file.size; ) {
    const block = await file.blockAt(offset);
    if (!startsWithEvent(block)) {
      offset = block.event!.offset + block.event!.length;
      continue;
    }
    const bytes = await file.tryReadBlock(block, buffer);
    if (!bytes) continue;
    const events = eventStarts(block, bytes)
      .filter((at) => block.offset + at >= offset)
      .map((at) => ({
        offset: block.offset + at,
        length: eventLength(bytes, at),
        bytes: bytes.subarray(at, at + eventLength(bytes, at)),
      }));
    offset = block.offset + bytes.length;
    yield events;
  }
}

/** The start of the event that holds the byte at `offset`, which must be served. */
export async function eventStartAt(file: LogFile, offset: number): Promise<number> {
  for (;;) {
    const block = await file.blockAt(offset);
    if (block.event) return block.event.offset;
    if (block.offset === offset) return offset;
    const bytes = await file.tryReadBlock(block);
    if (bytes) return block.offset + eventStarts(block, bytes).findLast((at) => block.offset + at <= offset)!;
  }
}

export async function isEventBoundary(file: LogFile, offset: number): Promise<boolean> {
  if (offset < FIRST_EVENT_OFFSET || offset >= file.size) return offset === file.size;
  return (await eventStartAt(file, offset)) === offset;
}

export interface Checkpoint {
  offset: number;
  state: GtidState;
}

/** The last indexed point of a file that passes `test`, which must hold up to some point and not after. */
export async function lastCheckpoint(file: LogFile, test: (point: Checkpoint) => boolean): Promise<Checkpoint> {
  const { size } = file;
  const points = (await file.blocks()).filter(({ state, offset }) => state !== undefined && offset <= size);
  const pointOf = ({ offset, state }: Block): Checkpoint => ({
    offset,
    state: file.timeline.flavor.parseState(state!),
  });
  const found = points[lastWhere(points, (block) => test(pointOf(block)))];
  return found ? pointOf(found) : { offset: FIRST_EVENT_OFFSET, state: file.startState.clone() };
}

export interface TransactionStart {
  offset: number;
  /** Overwritten by the next transaction, as is `before`. */
  gtid: Gtid;
  before: GtidState;
}

/** The first transaction from `start` on that passes `test`; else the served end of the file and the state there. */
export async function findTransaction(
  file: LogFile,
  start: Checkpoint,
  test: (transaction: TransactionStart) => boolean,
): Promise<Checkpoint & { gtid?: Gtid }> {
  const tracker = file.newTracker();
  const state = start.state.clone();
  let end = start.offset;
  for await (const events of eventBatches(file, start.offset)) {
    for (const { offset, length, bytes } of events) {
      end = offset + length;
      if (tracker.step(bytes, 0) !== Step.Opens) continue;
      if (test({ offset, gtid: tracker.gtid, before: state })) return { offset, state, gtid: tracker.gtid };
      state.add(tracker.gtid);
    }
  }
  return { offset: end, state };
}

/** The last point from `start` up to `limit` that lies between transactions. */
export async function lastTransactionBoundary(file: LogFile, start: Checkpoint, limit: number): Promise<Checkpoint> {
  const tracker = file.newTracker();
  const point = { offset: start.offset, state: start.state.clone() };
  for await (const events of eventBatches(file, start.offset)) {
    for (const { offset, length, bytes } of events) {
      if (offset + length > limit) return point;
      if (tracker.step(bytes, 0) === Step.Closes) point.state.add(tracker.gtid);
      if (tracker.between) point.offset = offset + length;
    }
  }
  return point;
}

/** The state at an event boundary, where a transaction counts once its GTID event is passed; undefined elsewhere. */
export async function stateAt(file: LogFile, offset: number): Promise<GtidState | undefined> {
  if (offset === file.size) return file.endState;
  if (!(await isEventBoundary(file, offset))) return undefined;
  const start = await lastCheckpoint(file, (point) => point.offset <= offset);
  return (await findTransaction(file, start, (transaction) => transaction.offset >= offset)).state;
}

/** The first point of these files at which a transaction outside `state` begins, or their end. */
export async function firstBeyond(
  files: readonly LogFile[],
  state: GtidState,
): Promise<(Checkpoint & { file: LogFile; gtid?: Gtid }) | undefined> {
  // Not by bisection: a later state is smaller where MariaDB has deleted a domain.
  const beyond = files.findIndex(({ startState }) => !state.contains(startState));
  const file = files[(beyond < 0 ? files.length : beyond) - 1];
  if (!file) return undefined;
  const start = await lastCheckpoint(file, (point) => state.contains(point.state));
  return { file, ...(await findTransaction(file, start, ({ gtid }) => !state.has(gtid))) };
}
