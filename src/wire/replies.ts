import { FieldReader, lenenc, lenencBytes, uint } from './fields.ts';

export const OK_MARKER = 0x00;
export const EOF_MARKER = 0xfe;
export const ERROR_MARKER = 0xff;
const NULL_MARKER = 0xfb;

export const ServerStatus = {
  IN_TRANSACTION: 0x0001,
  AUTOCOMMIT: 0x0002,
  MORE_RESULTS: 0x0008,
  CURSOR_EXISTS: 0x0040,
  NO_BACKSLASH_ESCAPES: 0x0200,
} as const;

/** Drivers choose how to escape strings by these flags, so they must follow the session's sql_mode. */
export function sessionStatus(autocommit: boolean, sqlMode = ''): number {
  const escapes = /NO_BACKSLASH_ESCAPES/i.test(sqlMode) ? ServerStatus.NO_BACKSLASH_ESCAPES : 0;
  return escapes | (autocommit ? ServerStatus.AUTOCOMMIT : 0);
}

export interface ErrorFields {
  errno: number;
  sqlState: string;
  message: string;
}

/** Thrown anywhere below a client's command, it reaches that client as an ERR packet and the connection lives on. */
export class SqlError extends Error implements ErrorFields {
  readonly code: string = 'SQL_ERROR';
  readonly errno: number;
  readonly sqlState: string;

  constructor(errno: number, sqlState: string, message: string) {
    super(message);
    this.errno = errno;
    this.sqlState = sqlState;
  }
}

export const ColumnType = {
  TINY: 0x01,
  SHORT: 0x02,
  LONG: 0x03,
  DOUBLE: 0x05,
  NULL: 0x06,
  LONGLONG: 0x08,
  DATETIME: 0x0c,
  NEWDECIMAL: 0xf6,
  LONG_BLOB: 0xfb,
  BLOB: 0xfc,
  VAR_STRING: 0xfd,
} as const;
export type ColumnType = (typeof ColumnType)[keyof typeof ColumnType];

export interface Column {
  name: string;
  /** VAR_STRING when left out. */
  type?: ColumnType;
  unsigned?: boolean;
  decimals?: number;
}

export type Value = string | number | bigint | Buffer | null;
export type Row = readonly Value[];

/** The answer to a statement. Rows given as an async iterable are pulled only as fast as the client reads. */
export type Reply =
  | { kind: 'ok'; affectedRows?: number; warnings?: number; info?: string }
  | { kind: 'rows'; columns: readonly Column[]; rows: Iterable<Row> | AsyncIterable<Row> };

export interface OkFields {
  affectedRows?: number;
  status?: number;
  warnings?: number;
  info?: string;
}

/** OK: 00 | affected rows (lenenc) | insert id (lenenc) | status (2) | warnings (2) | info (lenenc, optional) */
export function encodeOk({
  affectedRows = 0,
  status = ServerStatus.AUTOCOMMIT,
  warnings = 0,
  info,
}: OkFields = {}): Buffer {
  const fields = [uint(OK_MARKER, 1), lenenc(affectedRows), lenenc(0), uint(status, 2), uint(warnings, 2)];
  return Buffer.concat(info ? [...fields, lenencBytes(info)] : fields);
}

/** The payload may be cut short within its info text. */
export function decodeOk(payload: Buffer): Required<OkFields> {
  const fields = new FieldReader(payload, 'OK packet');
  fields.uint(1);
  const affectedRows = fields.lenenc();
  fields.lenenc();
  const status = fields.uint(2);
  const warnings = fields.uint(2);
  const infoLength = fields.remaining > 0 ? fields.lenenc() : 0;
  return { affectedRows, status, warnings, info: fields.rest().toString('utf8', 0, infoLength) };
}

/** ERR: ff | error number (2) | '#' | SQLSTATE (5) | message */
export function encodeError({ errno, sqlState, message }: ErrorFields): Buffer {
  return Buffer.concat([uint(ERROR_MARKER, 1), uint(errno, 2), Buffer.from(`#${sqlState}${message}`)]);
}

/** An ERR sent in place of the greeting has no SQLSTATE: the client has not yet said that it knows them. */
export function encodeGreetingError({ errno, message }: ErrorFields): Buffer {
  return Buffer.concat([uint(ERROR_MARKER, 1), uint(errno, 2), Buffer.from(message)]);
}

export function decodeError(payload: Buffer): SqlError {
  const fields = new FieldReader(payload, 'error packet');
  fields.uint(1);
  const errno = fields.uint(2);
  const text = fields.rest().toString();
  return text.startsWith('#')
    ? new SqlError(errno, text.slice(1, 6), text.slice(6))
    : new SqlError(errno, 'HY000', text);
}

/** EOF: fe | warnings (2) | status (2) */
export function encodeEof(status: number = ServerStatus.AUTOCOMMIT): Buffer {
  return Buffer.concat([uint(EOF_MARKER, 1), uint(0, 2), uint(status, 2)]);
}

export const UTF8MB4_GENERAL_CI = 45;
const BINARY_COLLATION = 63;
const UNSIGNED_FLAG = 0x20;
const BINARY_FLAG = 0x80;
const TEXT_TYPES: ReadonlySet<ColumnType> = new Set([ColumnType.VAR_STRING, ColumnType.BLOB, ColumnType.LONG_BLOB]);

/** Column: six names (lenenc) | 0c | collation (2) | width (4) | type (1) | flags (2) | decimals (1) | 00 00 */
function encodeColumn({ name, type = ColumnType.VAR_STRING, unsigned = false, decimals = 0 }: Column): Buffer {
  const isText = TEXT_TYPES.has(type);
  return Buffer.concat([
    ...['def', '', '', '', name, ''].map(lenencBytes),
    uint(0x0c, 1),
    uint(isText ? UTF8MB4_GENERAL_CI : BINARY_COLLATION, 2),
    uint(isText ? 0xffff : 21, 4),
    uint(type, 1),
    uint((isText ? 0 : BINARY_FLAG) | (unsigned ? UNSIGNED_FLAG : 0), 2),
    uint(decimals, 1),
    uint(0, 2),
  ]);
}

/** The payloads that open a result set. Rows follow, then an EOF. */
export function encodeColumns(columns: readonly Column[], status?: number): Buffer[] {
  return [lenenc(columns.length), ...columns.map(encodeColumn), encodeEof(status)];
}

export function encodeRow(row: Row): Buffer {
  return Buffer.concat(
    row.map((value) => {
      if (value === null) return uint(NULL_MARKER, 1);
      return lenencBytes(Buffer.isBuffer(value) ? value : String(value));
    }),
  );
}
