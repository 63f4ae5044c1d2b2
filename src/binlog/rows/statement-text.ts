import { EVENT_HEADER_LENGTH, EventType, eventType } from '../event.ts';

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
