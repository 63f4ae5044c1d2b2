import type { DumpStatus } from '../downstream/dump/status.ts';
import type { DownstreamStatus } from '../downstream/status.ts';
import type { ArchiveStatus } from '../log/archive/types.ts';
import type { RetentionStatus } from '../log/retention/types.ts';
import type { LogStatus } from '../log/status.ts';
import type { SyncJobStatus } from '../sync/status.ts';
import type { UpstreamStatus } from '../upstream/status.ts';
import type { RecentError } from './recent-errors.ts';

export interface RelayStatus {
  role: 'relay';
  source: UpstreamStatus;
  log: LogStatus;
  dumps: DumpStatus;
  downstream: DownstreamStatus;
  /** Accounts whose rules have changed, and that cannot read until the change is confirmed. */
  heldAccounts: string[];
  retention?: RetentionStatus;
  archive?: ArchiveStatus;
}

export interface SyncStatus {
  role: 'sync';
  jobs: SyncJobStatus[];
}

/** The answer of /api/status. Times are epoch milliseconds. */
export type Status = (RelayStatus | SyncStatus) & {
  version: string;
  startedAt: number;
  now: number;
  /** Why /readyz fails; absent when it passes. */
  notReady?: string;
  errors: RecentError[];
};
