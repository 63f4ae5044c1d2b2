import { formatPosition, type Position } from '../binlog/position.ts';

export type StoreErrorCode = 'STORE_LOCKED' | 'STORE_MISSING' | 'STORE_FORMAT' | 'STORE_UNUSABLE';

export class StoreError extends Error {
  readonly code: StoreErrorCode;

  constructor(code: StoreErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

/** Bytes that are not a sound binlog, whether they come from the source or from the disk. */
export class BadEvent extends Error {
  readonly code = 'BAD_EVENT';
  readonly offset: number;

  constructor(offset: number, cause: string) {
    super(`the event at offset ${offset} is not valid: ${cause}`);
    this.offset = offset;
  }
}

export class DamagedBlock extends Error {
  readonly code = 'DAMAGED_BLOCK';
  /** A passing condition: the source may still have the bytes, but cannot be asked now. */
  readonly mayHeal: boolean;

  constructor(position: Position, length: number, repair?: { failure: string; mayHeal: boolean }) {
    super(
      `The relay's copy of ${length} bytes at ${formatPosition(position)} is damaged` +
        (repair ? ` and could not be fetched again (${repair.failure})` : '') +
        '. Read this part from another server, or restore the file from another relay.',
    );
    this.mayHeal = repair?.mayHeal ?? false;
  }
}

export class FilePurged extends Error {
  readonly code = 'FILE_PURGED';

  constructor(name: string) {
    super(`${name} has been purged from this relay. Use a server that still has it, or restore from a newer backup.`);
  }
}

export class WriteFailed extends Error {
  readonly code = 'WRITE_FAILED';

  constructor(path: string, cause: unknown) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    super(`Cannot write ${path} (${reason}). Free space or repair the disk; mirroring resumes by itself.`, { cause });
  }
}
