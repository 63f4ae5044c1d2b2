import type { DumpStyle } from '../../binlog/flavor.ts';
import type { LogFile } from '../../log/log-file.ts';
import type { DumpRequest } from '../../wire/replication.ts';
import type { BlockCache } from './block-cache.ts';
import type { DumpClient } from './dump-client.ts';
import type { FramedBlock } from './framed-block.ts';

/** Stands between the log and one reader. A DumpRefused that it throws reaches the reader as error 1236. */
export interface View {
  /**
   * What the reader gets in place of the stored bytes `from` to `to`, which lie within one block of the file. A range
   * continues the one before, or begins a file, or follows transactions that the reader's GTID state skips.
   * Each block is sent whole, so keep them near 256 KiB; the next is pulled once the socket has taken it.
   */
  frames(file: LogFile, from: number, to: number): AsyncIterable<FramedBlock>;
  /** The offset for a heartbeat, when the reader has been sent everything before `offset`. */
  heartbeatOffset(file: LogFile, offset: number): number;
}

export interface ViewRequest {
  request: DumpRequest;
  client: DumpClient;
  style: DumpStyle;
  /** The `Omit` bits that the reader asked for: the view applies them itself. */
  omit: number;
  cache: BlockCache;
}

/** Called for every dump before its first byte. Undefined for a reader that gets the log as it is. */
export type OpenView = (request: ViewRequest) => Promise<View | undefined>;
