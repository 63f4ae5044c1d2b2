export const SYNC_STATES = ['connecting', 'standby', 'copying', 'streaming', 'stopped'] as const;

/** `standby`: another process runs this job. `stopped`: it needs a person; `error` says why. */
export type SyncState = (typeof SYNC_STATES)[number];

export interface CopyProgress {
  tablesDone: number;
  tablesTotal: number;
  rowsDone: number;
  /** From the source's statistics, so only roughly right. */
  rowsEstimated: number;
  /** The table being copied, as `database.table`. */
  table: string;
}

/** Counted since the process started. */
export interface SyncCounters {
  transactionsApplied: number;
  /** Marked, or left empty by the rules. */
  transactionsSkipped: number;
  rowsApplied: number;
  rowsCopied: number;
  ddlApplied: number;
  conflicts: number;
  reconnects: number;
}

export interface SyncJobStatus extends SyncCounters {
  name: string;
  /** Addresses without secrets. */
  from: string;
  to: string;
  marker: string;
  state: SyncState;
  /** Everything before this place in the source's binlog has been applied or skipped. */
  position: { file: string; offset: number } | null;
  /** Age of the oldest transaction read but not applied; 0 when there is none, null when not streaming. */
  lagSeconds: number | null;
  /** XA transactions prepared on the source and not yet committed or rolled back. */
  pendingXa: number;
  copy: CopyProgress | null;
  /** Why the job is stopped or reconnecting. It names tables and positions, never row values. */
  error: { code: string; message: string } | null;
}
