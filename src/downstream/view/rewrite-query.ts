import { decodeQuery, type Query } from '../../binlog/control-events.ts';
import {
  EVENT_HEADER_LENGTH,
  EventFlag,
  EventType,
  eventFlags,
  eventType,
  FLAGS_AT,
  TYPE_AT,
} from '../../binlog/event.ts';
import { inflateField } from '../../binlog/rows/compressed.ts';
import {
  ANY_DATABASE,
  decodeQueryStatus,
  encodeQueryStatus,
  StatusCode,
  textSettings,
} from '../../binlog/rows/query-status.ts';
import { hasDropSignature, leadingMarker } from '../../binlog/rows/statement-text.ts';
import { CannotFilter } from '../../rules/errors.ts';
import type { Rules } from '../../rules/rules.ts';
import { translateStatement } from '../../rules/statements.ts';
import type { LoggedStatement, StatementKind } from '../../rules/types.ts';
import { checkDatabases, type LoggedChange } from './unseen-changes.ts';

/** The header, the thread id and the seconds taken: what a Query has before the parts that a view may change. */
export const QUERY_PREFIX_LENGTH = EVENT_HEADER_LENGTH + 8;

export interface QueryPlan {
  readonly kind: StatementKind;
  /** It starts with a marker that the rules skip. */
  readonly marked: boolean;
  readonly isBegin: boolean;
  /** The id of the XA transaction that it starts, commits or rolls back. */
  readonly xid?: string | undefined;
  /** Set if it computes rows, and the reader lacks the source's triggers and SQL views. */
  readonly change?: LoggedChange | undefined;
  /** The event from `QUERY_PREFIX_LENGTH` on, uncompressed and without a checksum. */
  readonly send: Buffer | 'unchanged' | 'nothing';
}

/** `event` is a Query, compressed or not, without its checksum. */
export function readQuery(event: Buffer): { query: Query; status: Map<number, Buffer>; statement: LoggedStatement } {
  const query = decodeQuery(event, 0);
  const sql = eventType(event) === EventType.CompressedQuery ? inflateField(query.text) : query.text;
  const status = decodeQueryStatus(query.status);
  return { query, status, statement: { sql, database: query.database, ...textSettings(status) } };
}

/** Throws CannotFilter. */
export function planQuery(event: Buffer, rules: Rules, sourceLogsStatements: boolean): QueryPlan {
  const { query, status, statement } = readQuery(event);
  const { sql } = statement;
  const verdict = translateStatement(rules, statement);
  const { kind, tables } = verdict;
  const carries = (marker: string): boolean => marker === leadingMarker(sql) || hasDropSignature(status, marker);
  if (kind !== 'transaction' && [...rules.skipMarkers].some(carries)) {
    return { kind, marked: true, isBegin: false, send: 'nothing' };
  }
  if (verdict.action === 'refuse') throw new CannotFilter(verdict.reason);
  if (sourceLogsStatements && !rules.isTransparent && (kind === 'trigger' || kind === 'view')) {
    throw new CannotFilter(
      `a change logged as a statement would not show what this ${kind} does; set binlog_format=ROW on the source, then FLUSH BINARY LOGS`,
    );
  }

  const change = tables && !rules.isTransparent ? { tables, sql, isKept: verdict.action === 'keep' } : undefined;
  if (change && kind === 'dml') checkDatabases(change, status, rules);

  const frame = kind === 'transaction' ? sql.toString('latin1') : '';
  const xid = /^XA (?:START|COMMIT|ROLLBACK) (.+)/.exec(frame)?.[1];
  const plan = { kind, marked: false, isBegin: /^(BEGIN|XA START)/.test(frame), xid, change };
  if (verdict.action === 'drop') return { ...plan, send: 'nothing' };

  if (!rules.isTransparent) {
    status.delete(StatusCode.INVOKER);
    if (status.has(StatusCode.UPDATED_DATABASES)) status.set(StatusCode.UPDATED_DATABASES, Buffer.of(ANY_DATABASE));
  }
  const newStatus = encodeQueryStatus(status);
  const isSame = verdict.database === query.database && verdict.sql.equals(sql) && newStatus.equals(query.status);
  return { ...plan, send: isSame ? 'unchanged' : queryTail(verdict.sql, verdict.database, newStatus, query.errorCode) };
}

/** database length (1) | error (2) | status length (2) | status | database NUL | text */
export function queryTail(sql: Buffer, database = '', status: Buffer = Buffer.alloc(0), errorCode = 0): Buffer {
  const lengths = Buffer.alloc(5);
  lengths.writeUInt8(Buffer.byteLength(database), 0);
  lengths.writeUInt16LE(errorCode, 1);
  lengths.writeUInt16LE(status.length, 3);
  return Buffer.concat([lengths, status, Buffer.from(`${database}\0`), sql]);
}

export function markAsPlainQuery(event: Buffer): void {
  event[TYPE_AT] = EventType.Query;
}

export function markAsFrame(event: Buffer): void {
  markAsPlainQuery(event);
  event.writeUInt16LE((eventFlags(event) & EventFlag.SkipReplication) | EventFlag.SuppressUse, FLAGS_AT);
}
