import type { ChecksumLength } from '../../binlog/checksum.ts';
import { EventType, eventType } from '../../binlog/event.ts';
import { isRowsEvent } from '../../binlog/rows/rows-event.ts';
import type { LogFile } from '../../log/log-file.ts';
import type { Rules } from '../../rules/rules.ts';
import { type FilterState, passesUnchanged, planOfRows } from './filter-state.ts';

/** Whole stored events, or the start of a large one that the filter will send unchanged or not at all. */
export interface Stretch {
  readonly bytes: Buffer;
  readonly file: string;
  readonly offset: number;
  readonly checksumLength: ChecksumLength;
}

/** The range lies in one block. If it starts a large event that must be looked into, all of that event is read. */
export async function readStretch(
  file: LogFile,
  from: number,
  to: number,
  headSuffices: (head: Buffer) => boolean,
): Promise<Stretch> {
  const place = { file: file.name, offset: from, checksumLength: file.format.checksumLength };
  const block = await file.blockAt(from);
  const range = [from - block.offset, to - block.offset];
  const recent = file.recent(block)?.subarray(...range);
  const head = recent ? Buffer.from(recent) : (await file.readBlock(block)).subarray(...range);
  if (!block.event || headSuffices(head)) return { ...place, bytes: head };

  const bytes = Buffer.allocUnsafe(block.event.length);
  for (let filled = head.copy(bytes); filled < bytes.length; ) {
    filled += (await file.readBlock(await file.blockAt(from + filled), bytes.subarray(filled))).length;
  }
  return { ...place, bytes };
}

export function isJudgedByHead(head: Buffer, rules: Rules, state: FilterState): boolean {
  const type = eventType(head);
  if (state.refused) return true;
  if (type === EventType.RowsQuery || type === EventType.AnnotateRows) return !rules.isTransparent;
  if (!isRowsEvent(type)) return false;
  const plan = planOfRows(state, head, 0);
  return state.marked || !plan?.passes || passesUnchanged(state, plan, head, 0);
}
