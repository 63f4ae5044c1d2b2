/** Without any limit, nothing is ever deleted. */
export interface RetentionPolicy {
  /** A file expires this long after the relay closed it. */
  maxAgeMs?: number | undefined;
  /** The oldest files expire while the local files together are larger. */
  maxSizeBytes?: number | undefined;
  /** The oldest files expire while the disk has less room. */
  minFreeBytes?: number | undefined;
  /** Like `maxSizeBytes`, but it also deletes what readers still need. */
  hardMaxSizeBytes?: number | undefined;
  /** How long the files that a disconnected reader needs are spared. */
  readerGraceMs: number;
}

export const DEFAULT_READER_GRACE_MS = 24 * 3600_000;

/** `to` keeps the named file, as PURGE BINARY LOGS TO does; `before` is a time on the relay's clock. */
export type PurgeRequest = { to: string } | { before: Date };

export interface PurgeResult {
  /** The files whose local copy was deleted, oldest first. */
  purged: string[];
  freedBytes: number;
  /** Set when the purge stopped early: the first file that was spared, and one sentence on why. */
  spared?: { file: string; reason: string };
}

export type Purge = (request: PurgeRequest) => Promise<PurgeResult>;

export class UnknownPurgeTarget extends Error {
  readonly code = 'UNKNOWN_PURGE_TARGET';
  readonly errno = 1373; // ER_UNKNOWN_TARGET_BINLOG

  constructor(file: string) {
    super(
      `Target log not found in binlog index: this relay has no file ${JSON.stringify(file)}; see SHOW BINARY LOGS.`,
    );
  }
}

export interface ReaderRetention {
  /** Stable across reconnects and restarts: the account and the server id. */
  reader: string;
  user: string;
  serverId: number;
  connected: boolean;
  /** The oldest file that the reader needs. */
  file: string;
  /** Seconds until that file may be deleted if the reader stays away from now on; null if no rule would delete it. */
  strandedInSeconds: number | null;
}

export interface RetentionStatus {
  policy: RetentionPolicy;
  localBytes: number;
  diskFreeBytes: number;
  diskTotalBytes: number;
  /** At the recent rate of ingest; null when the log does not grow, or a limit keeps it within the disk. */
  diskFullInSeconds: number | null;
  /** One sentence while the disk is filling, else null. */
  diskWarning: string | null;
  /** The oldest file that has expired but is kept, and why. */
  spared: { file: string; reason: string } | null;
  purgedFiles: number;
  purgedBytes: number;
  /** Files that the hard size cap deleted although a reader needed them. */
  forcedPurges: number;
  readers: ReaderRetention[];
}
