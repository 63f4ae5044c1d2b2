import type { SourceAddress } from '../client/connect.ts';
import type { Rules } from '../rules/rules.ts';

/** Whose row stays when the target's row is not the one that the source changed. */
export type ConflictPolicy = 'stop' | 'source' | 'target' | 'newest';

/** What the other direction of a pair must have. */
export const OPPOSITE_POLICY = { stop: 'stop', source: 'target', target: 'source', newest: 'newest' } as const;

export const DEFAULT_STATE_DATABASE = 'binrelay';

export interface SyncJobOptions {
  name: string;
  /** A relay or a server. */
  from: SourceAddress;
  /** The server behind `from`. When set, its tables are copied first. */
  copyFrom?: SourceAddress;
  to: SourceAddress;
  /** Names the pair of sites: the same in both directions. */
  marker: string;
  rules?: Rules;
  /** Absolute path of a module whose default export may change or drop each row. */
  transform?: string;
  ddl: boolean;
  onConflict: ConflictPolicy;
  newestColumn?: string;
  /** The database on the target that holds the job's position and its record of conflicts. */
  stateDatabase: string;
}
