import type { Witness } from './change.ts';
import { SyncError } from './errors.ts';
import { type Cell, isJson, type Shape } from './values/cells.ts';
import { jsonText } from '../binlog/rows/json-text.ts';
import { markerComment } from '../binlog/rows/statement-text.ts';
import { type JsonTypes, parseJson, typesOf } from './values/json.ts';

/** What jobs leave in a target's binlog for the job that reads it in the other direction. */

export const JOBS_TABLE = 'binrelay_jobs';
export const COPIES_TABLE = 'binrelay_copies';
export const CONFLICTS_TABLE = 'binrelay_conflicts';
const STATE_VERSION = 1;

/** Known by name alone, in any database, so that jobs with different settings still know each other's. */
export function isBookkeeping(table: string | undefined): boolean {
  return table === JOBS_TABLE || table === COPIES_TABLE || table === CONFLICTS_TABLE;
}

const TRAIL = /^\/\*([\w-]+)\*\/\/\*sync ?([\w,-]*)\*\//;
const TRAIL_BYTES = 4096;

/** What a job puts before each statement: its marker, then those of the pairs that the change has already crossed. */
export function statementPrefix(marker: string, crossed: Iterable<string> = []): string {
  return `${markerComment(marker)}/*${`sync ${[...crossed].join()}`.trimEnd()}*/`;
}

/** The markers in a job's prefix. None for an application's statement, though it may begin with a comment too. */
export function trailOf(statement: Buffer): string[] {
  const [, marker, crossed] = TRAIL.exec(statement.toString('latin1', 0, TRAIL_BYTES)) ?? [];
  return marker ? [marker, ...(crossed ? crossed.split(',') : [])] : [];
}

export interface ReportedRow {
  readonly shape: Shape;
  readonly row: readonly Cell[];
  /** If not, there is no row with the key of `row`. */
  readonly present: boolean;
}

/** The rows that one side holds after settling a conflict. */
export interface Report {
  readonly witness: Witness;
  readonly rows: readonly ReportedRow[];
}

type StoredCell = null | number | string | { bytes: string } | { integer: string } | { json: string; types: JsonTypes };
type StoredRow = Omit<ReportedRow, 'row'> & { row: StoredCell[] };

function storeCell(cell: Cell): StoredCell {
  if (typeof cell === 'bigint') return { integer: String(cell) };
  if (isJson(cell)) return { json: jsonText(cell), types: typesOf(cell) };
  return Buffer.isBuffer(cell) ? { bytes: cell.toString('base64') } : cell;
}

function loadCell(cell: StoredCell): Cell {
  if (cell === null || typeof cell !== 'object') return cell;
  if ('bytes' in cell) return Buffer.from(cell.bytes, 'base64');
  return 'json' in cell ? parseJson(cell.json, cell.types) : BigInt(cell.integer);
}

export function encodeReport({ witness, rows }: Report): string {
  const stored = rows.map(({ shape: { database, table, fields }, row, present }) => ({
    shape: { database, table, fields: fields.map(({ name, kind, charset }) => ({ name, kind, charset, scale: 0 })) },
    row: row.map(storeCell),
    present,
  }));
  return encodeState({ witness, rows: stored });
}

export function decodeReport(text: string): Report {
  const { witness, rows } = decodeState<{ witness: Witness; rows: StoredRow[] }>(text);
  // A character set's name goes into SQL unquoted.
  if (rows.some(({ shape }) => shape.fields.some(({ charset }) => !/^\w+$/.test(charset)))) {
    throw new SyncError('SYNC_STATE_INVALID', `A row of ${CONFLICTS_TABLE} on the source was not written by binrelay.`);
  }
  return { witness, rows: rows.map((stored) => ({ ...stored, row: stored.row.map(loadCell) })) };
}

export function encodeState(value: object): string {
  return JSON.stringify({ version: STATE_VERSION, ...value });
}

export function decodeState<T>(text: string): T {
  const { version, ...value } = JSON.parse(text) as { version: unknown };
  if (version !== STATE_VERSION) {
    const problem = `The job's stored state has format ${String(version)}, and this binrelay reads ${STATE_VERSION}.`;
    throw new SyncError('SYNC_STATE_INVALID', `${problem} Run the version that wrote it.`);
  }
  return value as T;
}
