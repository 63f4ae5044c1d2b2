import { SourceError } from '../client/source-error.ts';
import type { Position } from '../binlog/position.ts';

export type SyncErrorCode =
  | 'SYNC_CONFIG_INVALID'
  | 'SYNC_UNSAFE_SETTING'
  | 'SYNC_UNSAFE_TABLE'
  | 'SYNC_UNSAFE_EVENT'
  | 'SYNC_SOURCE_CHANGED'
  | 'SYNC_CYCLE'
  | 'SYNC_CONFLICT'
  | 'SYNC_REJECTED'
  | 'SYNC_DDL_FAILED'
  | 'SYNC_MODULE_FAILED'
  | 'SYNC_COPY_FAILED'
  | 'SYNC_STATE_INVALID'
  | 'SYNC_NOT_STOPPED';

/** A reason to stop a job until a person has looked. */
export class SyncError extends Error {
  readonly code: SyncErrorCode;
  /** Rows or a statement. Kept out of the message, which the admin port shows. */
  readonly details: readonly string[];
  /** Where the source transaction at fault begins. */
  at: Position | undefined;

  constructor(code: SyncErrorCode, message: string, details: readonly string[] = []) {
    super(message);
    this.code = code;
    this.details = details;
  }
}

const PASSING_SERVER_ERRORS: ReadonlySet<number> = new Set([
  1040, // too many connections
  1053, // shutting down
  1205, // lock wait timeout
  1213, // deadlock
  1290, // read-only, as during a failover
  1317, // query interrupted
  1412, // table changed under a snapshot
  1836, // read-only
  1927, // connection killed
  4031, // idle for too long
]);

export function errnoOf(error: unknown): number | undefined {
  return error instanceof SourceError ? error.errno : undefined;
}

/** The server turned a statement down, and would do so again. */
export function isRejection(error: unknown): error is SourceError & { code: 'SOURCE_QUERY_FAILED' } {
  if (!(error instanceof SourceError)) return false;
  return error.code === 'SOURCE_QUERY_FAILED' && !PASSING_SERVER_ERRORS.has(error.errno ?? 0);
}

/** Starting again from the stored position may get past it. */
export function isPassing(error: unknown): boolean {
  return error instanceof SourceError && !error.needsOperator && !isRejection(error);
}

export function toSyncError(error: unknown, at?: Position): SyncError {
  const stop =
    error instanceof SyncError
      ? error
      : new SyncError('SYNC_REJECTED', error instanceof Error ? error.message : String(error));
  stop.at ??= at;
  return stop;
}

/** Blames the source transaction at `at`, unless the failure will pass by itself. */
export function blame(error: unknown, at: Position): unknown {
  return isPassing(error) ? error : toSyncError(error, at);
}
