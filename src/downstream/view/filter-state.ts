import { Gtid } from '../../binlog/gtid.ts';
import { TABLE_FLAGS_OFFSET, tableIdOf } from '../../binlog/rows/table-map.ts';
import { RowsFlag } from '../../binlog/rows/types.ts';
import type { TablePlan } from './table-plans.ts';

/** An event that waits until it is known whether what it leads up to is sent. */
export interface Held {
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
}

/** All that the filter knows at one point of the log. */
export interface FilterState {
  gtid: Gtid;
  groupOffset: number;
  /** False in a group of one statement. */
  inTransaction: boolean;
  /** It carries a marker that the rules skip. */
  marked: boolean;
  refused: boolean;
  heldGtid: Held | undefined;
  /** The variables and seeds of the next Query. */
  context: Held[];
  /** A MySQL replica refuses an empty XA transaction, so its frame waits until there is something in it. */
  xa: { readonly id: string; readonly waiting: readonly Buffer[] } | undefined;
  /** Whether each prepared XA transaction was sent, for those seen since the filter started and not yet ended. */
  prepared: Map<string, boolean>;

  // Of the statement whose rows are being read:
  hasText: boolean;
  text: Held | undefined;
  tables: (Held & { readonly id: number; readonly plan: TablePlan })[];
  tablesSent: boolean;
  losesEvents: boolean;
}

export function emptyState(): FilterState {
  return {
    gtid: new Gtid(),
    groupOffset: 0,
    inTransaction: false,
    marked: false,
    refused: false,
    heldGtid: undefined,
    context: [],
    xa: undefined,
    prepared: new Map(),
    hasText: false,
    text: undefined,
    tables: [],
    tablesSent: false,
    losesEvents: false,
  };
}

/** Held events are copied out of the larger buffers that they lie in, which may be reused. */
export function copyState(state: FilterState): FilterState {
  return {
    ...state,
    gtid: state.gtid.copy(),
    heldGtid: state.heldGtid && own(state.heldGtid),
    context: state.context.map(own),
    prepared: new Map(state.prepared),
    text: state.text && !state.tablesSent ? own(state.text) : undefined,
    tables: state.tables.map(own),
  };
}

function own<Event extends Held>(held: Event): Event {
  const bytes = Buffer.from(held.bytes.subarray(held.start, held.end));
  return { ...held, bytes, start: 0, end: bytes.length };
}

export function heldBytes({ heldGtid, text, context, tables }: FilterState): number {
  return [heldGtid, text, ...context, ...tables].reduce((sum, held) => sum + (held?.bytes.length ?? 0), 0);
}

export function planOfRows({ tables }: FilterState, bytes: Buffer, start: number): TablePlan | undefined {
  const id = tableIdOf(bytes, start);
  for (const table of tables) if (table.id === id) return table.plan;
  return undefined;
}

export function endsStatement(bytes: Buffer, start: number): boolean {
  return (bytes.readUInt8(start + TABLE_FLAGS_OFFSET) & RowsFlag.STATEMENT_END) !== 0;
}

export function passesUnchanged(state: FilterState, plan: TablePlan, bytes: Buffer, start: number): boolean {
  return plan.passes && !plan.columns && (!state.losesEvents || endsStatement(bytes, start));
}
