import { SqlError } from '../wire/replies.ts';

export type UpstreamErrorCode =
  | 'SOURCE_UNSUITABLE'
  | 'SOURCE_PRIVILEGE_MISSING'
  | 'SOURCE_DIVERGED'
  | 'SOURCE_REPLACED'
  | 'SOURCE_BEHIND'
  | 'SOURCE_LOOP'
  | 'SOURCE_DUMP_FAILED';

export class UpstreamError extends Error {
  readonly code: UpstreamErrorCode;

  constructor(code: UpstreamErrorCode, message: string) {
    super(message);
    this.code = code;
  }

  /** True when trying again cannot help until a setting or a grant is changed. */
  get needsOperator(): boolean {
    return this.code === 'SOURCE_UNSUITABLE' || this.code === 'SOURCE_PRIVILEGE_MISSING';
  }
}

export function diverged(difference: string): UpstreamError {
  return new UpstreamError(
    'SOURCE_DIVERGED',
    `The source does not continue the stored history: ${difference}. Nothing is appended, and what is stored is still ` +
      'served. Let the source catch up from the relay, or see what would be lost with binrelay switch-source --dry-run.',
  );
}

const ER_FATAL_BINLOG_ERROR = 1236;
const ER_ACCESS_DENIED = [1045, 1227];

/** The server says that it can never send from the position asked for. */
export function isDumpRefusal(error: unknown): error is SqlError {
  return error instanceof SqlError && error.errno === ER_FATAL_BINLOG_ERROR;
}

/** Gives a server's answer to a dump its cause and remedy. */
export function explainDumpFailure(error: unknown, user: string): unknown {
  if (!(error instanceof SqlError)) return error;
  if (!ER_ACCESS_DENIED.includes(error.errno)) {
    return new UpstreamError(
      'SOURCE_DUMP_FAILED',
      `The source ended the dump with error ${error.errno}: ${error.message}`,
    );
  }
  return new UpstreamError(
    'SOURCE_PRIVILEGE_MISSING',
    `The user ${user} may not read the binlog. On the source, run: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO that account.`,
  );
}
