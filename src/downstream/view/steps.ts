import { eventLength, eventLogPos } from '../../binlog/event.ts';
import { MAX_BLOCK_LENGTH } from '../../log/block.ts';
import { FramedBlock, isOmitted } from '../dump/framed-block.ts';
import { TransactionRefused } from './errors.ts';
import type { Filter } from './filter.ts';
import type { FilterState } from './filter-state.ts';

/** A block's worth of a view's output. Most stretches give one step; a compressed transaction may give thousands. */
export interface Step {
  readonly frames?: FramedBlock;
  /** A replica that stood at `p` stands at no more than `max(p + grows, reaches)` after these events. */
  readonly grows: number;
  readonly reaches: number;
  /** It ends inside a large event, whose rest is sent as it is stored. */
  readonly continues?: boolean;
  /** The last step has one of these two. */
  readonly refusal?: TransactionRefused;
  readonly endState?: FilterState;
}

const NOTHING: Step = { grows: 0, reaches: 0 };

export function* stepsOf(filter: Filter, omit: number): Generator<Step, void> {
  let latest: Step | undefined;
  for (const piece of filter.pieces()) {
    if (piece instanceof TransactionRefused) return yield { ...NOTHING, ...latest, refusal: piece };
    for (const step of frame(piece, omit)) {
      if (latest) yield latest;
      latest = step;
    }
  }
  yield { ...NOTHING, ...latest, endState: filter.endState };
}

function* frame(events: Buffer, omit: number): Generator<Step, void> {
  if (events.length === 0) yield NOTHING;
  for (let at = 0; at < events.length; ) {
    const start = at;
    let reaches = 0;
    while (at < events.length && at - start <= MAX_BLOCK_LENGTH) {
      const length = eventLength(events, at);
      if (length > MAX_BLOCK_LENGTH) break;
      // MySQL adds up lengths; MariaDB does too, and then jumps to log_pos if that is further.
      reaches = Math.max(reaches + length, eventLogPos(events, at));
      at += length;
    }
    if (at > start) {
      yield { frames: FramedBlock.ofEvents(events.subarray(start, at), omit), grows: at - start, reaches };
    } else {
      at += eventLength(events, start);
      if (!isOmitted(events, start, omit)) yield* framePieces(events.subarray(start, at));
    }
  }
}

function* framePieces(event: Buffer): Generator<Step, void> {
  const length = eventLength(event);
  for (let from = 0; from < event.length; from += MAX_BLOCK_LENGTH) {
    yield {
      frames: FramedBlock.ofPiece(event.subarray(from, from + MAX_BLOCK_LENGTH), from, length),
      grows: from === 0 ? length : 0,
      reaches: eventLogPos(event),
      continues: event.length < length,
    };
  }
}
