export type SourceErrorCode =
  | 'SOURCE_URL_INVALID'
  | 'SOURCE_UNREACHABLE'
  | 'SOURCE_NOT_MYSQL'
  | 'SOURCE_ACCESS_DENIED'
  | 'SOURCE_TLS_FAILED'
  | 'SOURCE_REFUSED'
  | 'SOURCE_CONNECTION_LOST'
  | 'SOURCE_QUERY_FAILED';

const NEEDS_OPERATOR: ReadonlySet<SourceErrorCode> = new Set([
  'SOURCE_URL_INVALID',
  'SOURCE_NOT_MYSQL',
  'SOURCE_ACCESS_DENIED',
  'SOURCE_TLS_FAILED',
]);

/** A failure to talk to a server, as one line with the cause and the remedy. It never holds a secret. */
export class SourceError extends Error {
  readonly code: SourceErrorCode;
  /** The server's own error number and SQLSTATE, when it sent an error. */
  readonly errno: number | undefined;
  readonly sqlState: string | undefined;

  constructor(code: SourceErrorCode, message: string, server?: { errno?: number; sqlState?: string }) {
    super(message.replaceAll(/\s+/g, ' '));
    this.code = code;
    this.errno = server?.errno;
    this.sqlState = server?.sqlState;
  }

  /** True when trying again cannot help until a setting, an account or a certificate is changed. */
  get needsOperator(): boolean {
    return NEEDS_OPERATOR.has(this.code);
  }
}
