import type { FlavorName } from '../binlog/flavor.ts';
import type { Position } from '../binlog/position.ts';

/** Times are epoch milliseconds. */
export interface FileStatus {
  name: string;
  size: number;
  /** False for a file that only the archive holds. */
  local: boolean;
  /** The least and greatest transaction time; null with no transaction. */
  minTime: number | null;
  maxTime: number | null;
  /** When the relay closed the file, by its own clock; null while it is open. */
  sealedAt: number | null;
}

export interface TimelineStatus {
  number: number;
  serverId: number;
  serverUuid: string | null;
  files: FileStatus[];
}

export interface LogStatus {
  dataDir: string;
  serverId: number;
  serverUuid: string;
  flavor: FlavorName | null;
  served: Position | null;
  durable: Position | null;
  gtidState: string;
  /** The state before the oldest file. */
  gtidPurged: string;
  /** Every file that can be served, and the part of that on the local disk. */
  bytes: number;
  localBytes: number;
  timelines: TimelineStatus[];
  /** Why writing is paused; null while the disk works. */
  writeError: string | null;
  /** Since the relay started. */
  counters: LogCounters;
}

export interface LogCounters {
  bytesIn: number;
  transactionsIn: number;
  /** Transactions dated before an earlier one in the same file, and the largest such step. */
  outOfOrderTransactions: number;
  maxDisorderSeconds: number;
  damagedBlocks: number;
  repairedBlocks: number;
}
