import type { ChecksumLength } from '../../binlog/checksum.ts';
import {
  EVENT_HEADER_LENGTH,
  EventFlag,
  EventType,
  eventFlags,
  eventLength,
  eventLogPos,
  eventType,
  LOG_POS_AT,
  MalformedEvent,
  TYPE_AT,
} from '../../binlog/event.ts';
import { opensTransaction } from '../../binlog/groups.ts';
import { UnreadableRows } from '../../binlog/rows/errors.ts';
import { payloadEvents } from '../../binlog/rows/payload.ts';
import { decodeRowsEvent, isRowsEvent, rowsFormat } from '../../binlog/rows/rows-event.ts';
import { leadingMarker, statementText, statementTextSetting } from '../../binlog/rows/statement-text.ts';
import { TABLE_FLAGS_OFFSET, TABLE_NAMES_OFFSET, tableIdOf } from '../../binlog/rows/table-map.ts';
import { RowsFlag } from '../../binlog/rows/types.ts';
import { CannotFilter } from '../../rules/errors.ts';
import type { NamedTable } from '../../rules/types.ts';
import { writeEmptyGroup, writeEmptyXa } from './empty-group.ts';
import { TransactionRefused, UnknownXa } from './errors.ts';
import {
  copyState,
  emptyState,
  endsStatement,
  type FilterState,
  type Held,
  passesUnchanged,
  planOfRows,
} from './filter-state.ts';
import { Output } from './output.ts';
import type { ProgramKind } from './program-index.ts';
import { markAsPlainQuery, QUERY_PREFIX_LENGTH } from './rewrite-query.ts';
import { rewriteRows } from './rewrite-rows.ts';
import type { Stretch } from './stretch.ts';
import { checkPrograms, checkVariables } from './unseen-changes.ts';
import type { View } from './view.ts';

/** A compressed transaction is given out in pieces, each from about this many of its bytes. */
const PIECE_LENGTH = 256 * 1024;

/** Found only between transactions. */
export const BETWEEN_TYPES: ReadonlySet<number> = new Set([
  EventType.Stop,
  EventType.Rotate,
  EventType.FormatDescription,
  EventType.PreviousGtids,
  EventType.BinlogCheckpoint,
  EventType.GtidList,
  EventType.StartEncryption,
]);

/** They name no table and hold no data. */
const HARMLESS_TYPES = new Set([...BETWEEN_TYPES, EventType.Xid, EventType.Incident, EventType.ViewChange]);

export interface FilterOptions {
  /** UnknownXa is never thrown, and the output is not fit for a reader. */
  guessesXa?: boolean;
  /** At an offset in the stretch's file. */
  programOn?: ((table: NamedTable, offset: number) => ProgramKind | undefined) | undefined;
}

/**
 * Applies a view to one stretch of the log. It never looks ahead, and always sends a transaction's GTID and a frame
 * around what is left, so a transaction comes out the same wherever the stretches are cut.
 */
export class Filter {
  readonly #view: View;
  readonly #stretch: Stretch;
  readonly #state: FilterState;
  readonly #output: Output;
  readonly #options: FilterOptions;
  /** Where the open group starts in the output; 0 if part of it has been given out. */
  #groupStart = 0;
  /** Of the events being read: those in a compressed transaction have no checksum. */
  #checksumLength: ChecksumLength;

  /** `state` is the one that the previous stretch ended in; leave it out between transactions. */
  constructor(view: View, stretch: Stretch, state: FilterState = emptyState(), options: FilterOptions = {}) {
    this.#output = new Output(Math.min(stretch.bytes.length, PIECE_LENGTH));
    this.#options = options;
    this.#view = view;
    this.#stretch = stretch;
    this.#state = copyState(state);
    this.#checksumLength = stretch.checksumLength;
  }

  /** Shares no bytes with the stretch. */
  get endState(): FilterState {
    return copyState(this.#state);
  }

  /** Runs of whole events, some perhaps empty. A refusal stands in place of the rest of its transaction. */
  *pieces(): Generator<Buffer | TransactionRefused, void> {
    const { bytes, checksumLength } = this.#stretch;
    const state = this.#state;
    for (let at = 0, end = 0; at < bytes.length; at = end) {
      end = Math.min(at + eventLength(bytes, at), bytes.length);
      const type = eventType(bytes, at);
      try {
        if (opensTransaction(type)) this.#open(bytes, at, end);
        else if (state.refused && !BETWEEN_TYPES.has(type)) continue;
        else if (type === EventType.TransactionPayload) yield* this.#takePayload(bytes.subarray(at, end));
        else this.#take(bytes, at, end);
      } catch (error) {
        if (!(error instanceof CannotFilter || error instanceof UnreadableRows || error instanceof MalformedEvent))
          throw error;
        this.#checksumLength = checksumLength;
        yield* this.#refuse(error.message);
      }
    }
    yield this.#output.take();
  }

  *#refuse(reason: string): Generator<Buffer | TransactionRefused, void> {
    const { gtid, groupOffset, xa, prepared } = this.#state;
    this.#state.refused = true;
    if (xa) prepared.set(xa.id, false);
    this.#output.truncate(this.#groupStart);
    yield this.#output.take();
    const name = gtid.source === '' ? '' : this.#view.flavor.formatGtid(gtid);
    yield new TransactionRefused(this.#view.name, name, { file: this.#stretch.file, offset: groupOffset }, reason);
  }

  *#takePayload(payload: Buffer): Generator<Buffer, void> {
    const endPosition = eventLogPos(payload);
    let taken = 0;
    this.#checksumLength = 0;
    for (const event of payloadEvents(payload, this.#stretch.checksumLength)) {
      // A client resumes from the log_pos of a commit, and these events have none of their own.
      const isCommit = eventType(event) === EventType.Xid || eventType(event) === EventType.XaPrepare;
      if (isCommit) event.writeUInt32LE(endPosition, LOG_POS_AT);
      this.#take(event, 0, event.length);
      taken += event.length;
      if (taken < PIECE_LENGTH) continue;
      taken = this.#groupStart = 0;
      yield this.#output.take();
    }
    this.#checksumLength = this.#stretch.checksumLength;
  }

  #take(bytes: Buffer, start: number, end: number): void {
    const state = this.#state;
    const type = eventType(bytes, start);
    const bodyEnd = end - this.#checksumLength;
    switch (type) {
      case EventType.Query:
      case EventType.CompressedQuery:
        return this.#takeQuery(bytes, start, end);
      case EventType.Intvar:
      case EventType.Rand:
      case EventType.UserVar:
        state.context.push({ bytes, start, end });
        return;
      case EventType.RowsQuery:
      case EventType.AnnotateRows:
        return this.#takeText(bytes, start, end);
      case EventType.TableMap: {
        if (state.marked) return;
        const plan = this.#view.tables.of(bytes, start, bodyEnd);
        state.tables.push({ bytes, start, end, id: tableIdOf(bytes, start), plan });
        state.losesEvents ||= plan.losesEvents;
        return;
      }
      case EventType.XaPrepare:
        return this.#takePrepare(bytes, start, end);
      case EventType.BeginLoadQuery:
      case EventType.AppendBlock:
      case EventType.DeleteFile:
      case EventType.ExecuteLoadQuery:
        throw new CannotFilter('it is a LOAD DATA logged as a statement; set binlog_format=ROW on the source');
      default:
        if (isRowsEvent(type)) return state.marked ? undefined : this.#takeRows(bytes, start, end);
        if (HARMLESS_TYPES.has(type)) return this.#send(bytes, start, end);
        if (eventFlags(bytes, start) & EventFlag.Ignorable) return;
        throw new CannotFilter(`it holds an event of type ${type}, which this version of binrelay cannot look into`);
    }
  }

  #open(bytes: Buffer, start: number, end: number): void {
    const state = this.#state;
    this.#groupStart = this.#output.length;
    state.groupOffset = this.#stretch.offset + start;
    this.#view.flavor.readGtid(bytes, start, this.#checksumLength, state.gtid);
    state.inTransaction = state.gtid.opensTransaction;
    state.marked = state.refused = false;
    state.xa = undefined;
    if (state.context.length > 0) state.context = [];
    this.#endStatement();
    // MariaDB's GTID says whether a transaction follows, and that is not known until the statement is judged.
    const waits = eventType(bytes, start) === EventType.MariadbGtid && !state.inTransaction;
    state.heldGtid = waits ? { bytes, start, end } : undefined;
    if (!waits) this.#send(bytes, start, end);
  }

  #takeQuery(bytes: Buffer, start: number, end: number): void {
    const state = this.#state;
    const event = bytes.subarray(start, end - this.#checksumLength);
    const { kind, marked, isBegin, xid, send, change } = this.#view.planQuery(event);
    const { heldGtid, context } = state;
    if (change && !state.marked) {
      checkPrograms(change, (table) =>
        this.#options.programOn?.(table, Math.max(state.groupOffset, this.#stretch.offset)),
      );
      if (change.isKept) checkVariables(change, context);
    }
    state.heldGtid = undefined;
    state.inTransaction ||= isBegin;
    state.marked ||= marked;
    if (context.length > 0) state.context = [];

    const isFrame = kind === 'transaction';
    const passes = send !== 'nothing' && (isFrame ? isBegin || !xid || this.#endXa(xid) : !state.marked);
    this.#view.observer?.statement(event, kind, passes);
    if (!passes) {
      const gtid = heldGtid?.bytes.subarray(heldGtid.start, heldGtid.end);
      if (!state.inTransaction) writeEmptyGroup(this.#output, event, gtid, this.#stretch.checksumLength);
    } else if (isFrame && ((isBegin && xid) || state.xa?.waiting.length)) {
      const { id = xid!, waiting = [] } = state.xa ?? {};
      const parts = send === 'unchanged' ? [event] : [event.subarray(0, QUERY_PREFIX_LENGTH), send];
      state.xa = { id, waiting: [...waiting, Buffer.concat(parts)] };
    } else {
      if (heldGtid) this.#sendHeld(heldGtid);
      this.#startXa();
      // Only the statement that used a variable may reveal it.
      if (!isFrame) for (const held of context) this.#sendHeld(held);
      if (send === 'unchanged') this.#send(bytes, start, end);
      else this.#build([event.subarray(0, QUERY_PREFIX_LENGTH), send], markAsPlainQuery);
    }
  }

  #startXa(): void {
    const { xa } = this.#state;
    if (!xa?.waiting.length) return;
    for (const event of xa.waiting) this.#build([event]);
    this.#state.xa = { id: xa.id, waiting: [] };
  }

  #takePrepare(bytes: Buffer, start: number, end: number): void {
    const { xa, prepared } = this.#state;
    const unsent = xa?.waiting[0];
    if (unsent) writeEmptyXa(this.#output, unsent, bytes.subarray(start, end), this.#stretch.checksumLength);
    else this.#send(bytes, start, end);
    const isOnePhase = bytes[start + EVENT_HEADER_LENGTH] !== 0;
    if (xa && !isOnePhase) prepared.set(xa.id, !unsent);
  }

  /** Whether the reader has this transaction to commit or roll back. */
  #endXa(xid: string): boolean {
    const { prepared } = this.#state;
    const wasSent = prepared.get(xid);
    // MariaDB logs no XA START, and its replicas take an empty XA transaction.
    if (!prepared.delete(xid) && !this.#options.guessesXa && this.#view.flavor.name === 'mysql')
      throw new UnknownXa(xid);
    return wasSent ?? true;
  }

  #takeText(bytes: Buffer, start: number, end: number): void {
    const { skipMarkers, isTransparent } = this.#view.rules;
    this.#state.hasText = true;
    if (skipMarkers.size > 0) {
      const marker = leadingMarker(statementText(bytes.subarray(start, end), this.#checksumLength));
      this.#state.marked ||= skipMarkers.has(marker ?? '');
    }
    // The text of a change to one table may quote any other.
    if (isTransparent && !this.#state.marked) this.#state.text = { bytes, start, end };
  }

  /**
   * The last rows event of a statement carries a flag. Where that one may be among those left out, each one that is
   * sent becomes a statement of its own, with the flag and the table maps.
   */
  #takeRows(bytes: Buffer, start: number, end: number): void {
    const state = this.#state;
    const plan = planOfRows(state, bytes, start);
    if (!plan) throw new CannotFilter('it holds rows of a table that it does not name');
    if (plan.passes && !state.hasText && this.#view.missesMarkers) {
      const setting = statementTextSetting(this.#view.flavor.name);
      throw new CannotFilter(
        `it was logged without the text that would hold a marker; set ${setting}=ON on the source`,
      );
    }
    this.#view.observer?.rows(plan, eventLength(bytes, start));

    if (passesUnchanged(state, plan, bytes, start)) {
      this.#startStatement();
      this.#send(bytes, start, end);
    } else if (plan.passes) {
      const event = bytes.subarray(start, end - this.#checksumLength);
      const rows = plan.columns && decodeRowsEvent(event, 0);
      const images = rows && rewriteRows(rows, plan.columns);
      if (!rows || images) {
        this.#startStatement();
        this.#build(images ? [event.subarray(0, rows.columnsAt), ...images] : [event], (built) => {
          if (images) built[TYPE_AT] = rowsFormat(eventType(built))?.plainType ?? 0;
          if (state.losesEvents)
            built[TABLE_FLAGS_OFFSET] = built.readUInt8(TABLE_FLAGS_OFFSET) | RowsFlag.STATEMENT_END;
        });
      }
    }
    if (endsStatement(bytes, start)) this.#endStatement();
  }

  /** A table map is sent only when rows follow it. */
  #startStatement(): void {
    const state = this.#state;
    if (state.tablesSent) return;
    this.#startXa();
    state.tablesSent = !state.losesEvents;
    if (state.text && !state.losesEvents) this.#sendHeld(state.text);
    for (const table of state.tables) {
      const { passes, definition } = table.plan;
      if (definition) this.#build([table.bytes.subarray(table.start, table.start + TABLE_NAMES_OFFSET), definition]);
      else if (passes) this.#sendHeld(table);
    }
  }

  #endStatement(): void {
    const state = this.#state;
    state.text = undefined;
    state.tables = [];
    state.hasText = state.tablesSent = state.losesEvents = false;
  }

  #sendHeld({ bytes, start, end }: Held): void {
    this.#send(bytes, start, end);
  }

  #send(bytes: Buffer, start: number, end: number): void {
    if (this.#checksumLength === this.#stretch.checksumLength) this.#output.copy(bytes, start, end);
    else this.#build([bytes.subarray(start, end)]);
  }

  #build(parts: Buffer[], edit?: (event: Buffer) => void): void {
    this.#output.build(parts, this.#stretch.checksumLength, edit);
  }
}
