import { setImmediate } from 'node:timers/promises';
import { blockEnd, startsWithEvent } from '../../log/block.ts';
import type { LogFile } from '../../log/log-file.ts';
import type { TransactionRefused } from './errors.ts';
import { Filter, type FilterOptions } from './filter.ts';
import { emptyState, type FilterState } from './filter-state.ts';
import { isJudgedByHead, readStretch } from './stretch.ts';
import type { View } from './view.ts';

/** Filters from a point between transactions up to the event boundary `to`, and gives the state there. */
export async function scan(
  view: View,
  file: LogFile,
  from: number,
  to: number,
  onPiece?: (piece: Buffer | TransactionRefused) => void,
  programOn?: FilterOptions['programOn'],
): Promise<FilterState> {
  let state = emptyState();
  for (let offset = from; offset < to; ) {
    const block = await file.blockAt(offset);
    const end = Math.min(to, blockEnd(block));
    if (startsWithEvent(block)) {
      const stretch = await readStretch(file, offset, end, (head) => isJudgedByHead(head, view.rules, state));
      const filter = new Filter(view, stretch, state, { guessesXa: true, programOn });
      for (const piece of filter.pieces()) {
        onPiece?.(piece);
        await setImmediate();
      }
      state = filter.endState;
    }
    offset = end;
  }
  return state;
}

/** The starts of the blocks that begin between transactions, the latest first. */
export async function boundariesUpTo(file: LogFile, offset: number): Promise<number[]> {
  return (await file.blocks())
    .filter((block) => block.offset <= offset && !block.inside && startsWithEvent(block))
    .map((block) => block.offset)
    .reverse();
}
