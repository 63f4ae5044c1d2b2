import type { Position } from '../../binlog/position.ts';

export interface ReaderStatus {
  connectionId: number;
  user: string;
  /** The client's IP address. */
  address: string;
  serverId: number;
  /** The next three are the replica's own words: untrusted text. */
  uuid: string | null;
  reportedHost: string | null;
  reportedPort: number | null;
  mode: 'position' | 'gtid';
  /** `waiting`: for the relay to reach the reader's position. */
  state: 'starting' | 'waiting' | 'catching-up' | 'live';
  /** What it will be sent next; null until its start is known. */
  timeline: number | null;
  position: Position | null;
  /** Behind the relay's served end: bytes, and how long ago the relay stored the next of them. */
  lagBytes: number;
  lagSeconds: number;
  sentBytes: number;
  tls: boolean;
  compression: 'none' | 'zlib' | 'zstd';
  view: string | null;
  /** Epoch milliseconds. */
  connectedAt: number;
}

export interface DumpCounters {
  /** Binlog bytes delivered, which the master was spared, and the bytes written to sockets for them. */
  bytesOut: number;
  wireBytesOut: number;
  transactionsOut: number;
  started: number;
  refused: number;
  evicted: number;
}

export interface DumpStatus {
  readers: ReaderStatus[];
  cache: { bytes: number; budgetBytes: number; hits: number; misses: number };
  counters: DumpCounters;
}
