import type { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { Block } from './block.ts';
import type { Disk } from './disk.ts';
import type { LogFile } from './log-file.ts';
import type { LogCounters } from './status.ts';

/** Where the bytes of a file that is no longer on the local disk come from. */
export interface RemoteCopy {
  /** Fills `into` from that offset of the binlog file. */
  read(into: Buffer, position: number): Promise<void>;
  /** The encoded index, for a file that was adopted without one. */
  index(): Promise<Buffer>;
}

/** What other parts of the relay plug into the log. */
export interface LogHooks {
  remoteCopy?: (file: LogFile) => RemoteCopy;
  /** True while the archive, which may hold older files than the log knows of, has not been read. */
  awaitsHistory?: () => boolean;
  /**
   * Gives bytes `from` to `to` of a file as the source has them; `eventStart` is the nearest offset at or before `from`
   * at which an event begins. An error with `mayHeal` set is a passing one.
   */
  refetch?: (file: LogFile, range: { eventStart: number; from: number; to: number }) => AsyncIterable<Buffer>;
}

/** What the files and timelines of one log share. */
export interface LogContext {
  readonly disk: Disk;
  readonly logger: Logger;
  readonly readOnly: boolean;
  readonly hooks: LogHooks;
  readonly counters: LogCounters;
  /** The blocks of recently used sealed files. */
  readonly indexes: LRUCache<LogFile, Block[]>;
}
