import type { ServerKind } from '../test/support/index.ts';
import type { Site } from './site.ts';

export interface Settings {
  rounds: number;
  /** Multiplies every amount of data. */
  scale: number;
  /** Multiplies every number of readers above 32. */
  crowd: number;
  /** The length of a timed run under live load. */
  seconds: number;
}

export interface Context extends Settings {
  kind: ServerKind;
  /** A master with OLTP binlogs of ten times the relay's cache, and a relay that has them. Rows share it. */
  site: Site;
}

export interface Result {
  work: string;
  unit: string;
  better: 'lower' | 'higher';
  relay: number;
  peer?: number;
  /** The default is the master. */
  peerName?: string;
  /** The target as a factor by which the relay beats the peer. */
  times?: number;
  /** The target as a bound on the relay's own figure. */
  limit?: number;
}

export interface BenchRow {
  name: string;
  /** Whether it uses `context.site`. Whatever else a row starts is cleaned up after it. */
  usesSite?: boolean;
  run(context: Context): Promise<Result[]>;
}
