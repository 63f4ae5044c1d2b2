export interface ArchivePolicy {
  /** `s3://bucket/prefix` or `file:///path`. */
  url: string;
  /** Archived files are deleted this long after they were closed. Off by default. */
  maxAgeMs?: number | undefined;
  /** The oldest archived files are deleted while the archive stores more than this. Off by default. */
  maxSizeBytes?: number | undefined;
}

export interface ArchiveStatus {
  url: string;
  /** Files in the archive, their length as binlogs, and the room that they take there. */
  files: number;
  bytes: number;
  storedBytes: number;
  /** Closed files that are not yet archived and verified, and how long the oldest has waited. */
  backlogFiles: number;
  backlogBytes: number;
  backlogSeconds: number;
  /** Counted since the relay started. */
  uploadedBytes: number;
  readBytes: number;
  failures: number;
  /** Files whose content in the archive differs from the relay's. */
  conflicts: number;
  /** Why archiving does not advance; null when it does. */
  error: { code: string; message: string } | null;
}
