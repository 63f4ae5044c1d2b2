export type ArchiveErrorCode =
  /** The URL or the AWS variables cannot be used. */
  | 'ARCHIVE_MISCONFIGURED'
  /** The store is slow, failing or absent: the same request may succeed later. */
  | 'ARCHIVE_UNAVAILABLE'
  /** The store answered, and said no. */
  | 'ARCHIVE_REFUSED'
  | 'ARCHIVE_OBJECT_MISSING'
  | 'ARCHIVE_DAMAGED'
  /** The archive holds other bytes for the same file. */
  | 'ARCHIVE_CONFLICT'
  /** The archive belongs to another cluster, or to a newer version of binrelay. */
  | 'ARCHIVE_FOREIGN';

export class ArchiveError extends Error {
  readonly code: ArchiveErrorCode;

  constructor(code: ArchiveErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function isArchiveError(error: unknown, ...codes: ArchiveErrorCode[]): error is ArchiveError {
  return error instanceof ArchiveError && codes.includes(error.code);
}

export function damaged(object: string, what: string): ArchiveError {
  return new ArchiveError(
    'ARCHIVE_DAMAGED',
    `The archived object ${object} is damaged: ${what}. Restore it from a backup or an earlier version in the bucket.`,
  );
}

export function missing(object: string): ArchiveError {
  return new ArchiveError(
    'ARCHIVE_OBJECT_MISSING',
    `The archive has no object ${object}: it expired, was deleted or never arrived.`,
  );
}

/** Turns a missing or damaged object into undefined. */
export function unlessLost<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: unknown) => {
    if (isLost(error)) return undefined;
    throw error;
  });
}

export function isLost(error: unknown): error is ArchiveError {
  return isArchiveError(error, 'ARCHIVE_OBJECT_MISSING', 'ARCHIVE_DAMAGED');
}
