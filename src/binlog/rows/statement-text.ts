import { createHash } from 'node:crypto';
import { EVENT_HEADER_LENGTH, EventType, eventType } from '../event.ts';
import { StatusCode } from './query-status.ts';
import type { RowDialect } from './types.ts';

const MAX_MARKER_LENGTH = 64;
const MARKER = `[\\w.-]{1,${MAX_MARKER_LENGTH}}`;
const WHOLE_MARKER = new RegExp(`^${MARKER}$`);
const LEADING_MARKER = new RegExp(`^/\\*(${MARKER})\\*/`);

/**
 * The SQL in a Rows_query or an Annotate_rows event: the rest of the body.
 * Rows_query puts a length byte first, which is useless: it wraps at 256, or is 0.
 */
export function statementText(event: Buffer, checksumLength: number): Buffer {
  const start = EVENT_HEADER_LENGTH + (eventType(event) === EventType.RowsQuery ? 1 : 0);
  return event.subarray(start, event.length - checksumLength);
}

/** Letters, digits, `_`, `.` and `-`: nothing that could end the comment, or make it a hint or code. */
export function isValidMarker(marker: string): boolean {
  return WHOLE_MARKER.test(marker);
}

export function markerComment(marker: string): string {
  return `/*${marker}*/`;
}

/** The marker that a statement starts with. One anywhere else is the user's data. */
export function leadingMarker(text: Buffer): string | undefined {
  if (text[0] !== 0x2f) return undefined;
  return LEADING_MARKER.exec(text.toString('latin1', 0, MAX_MARKER_LENGTH + 4))?.[1];
}

/** The server variable without which rows are logged with no statement, and so with no marker. */
export function statementTextSetting(dialect: RowDialect): string {
  return dialect === 'mariadb' ? 'binlog_annotate_row_events' : 'binlog_rows_query_log_events';
}

/**
 * Servers log DROP TABLE in their own words, without its comments. They do log these two session variables, which
 * any account may set and which mean nothing to a DROP, so there the marker travels as their values.
 */
export function dropSignature(marker: string): { auto_increment_increment: number; auto_increment_offset: number } {
  const digest = createHash('sha256').update(marker).digest();
  const value = (at: number): number => digest.readUInt16LE(at) | 0x8000;
  return { auto_increment_increment: value(0), auto_increment_offset: value(2) };
}

/** `status` is a Query event's session state. */
export function hasDropSignature(status: ReadonlyMap<number, Buffer>, marker: string): boolean {
  const logged = status.get(StatusCode.AUTO_INCREMENT);
  if (!logged) return false;
  const { auto_increment_increment: increment, auto_increment_offset: offset } = dropSignature(marker);
  return logged.readUInt16LE(0) === increment && logged.readUInt16LE(2) === offset;
}
