import { SYNC_STATES, type SyncJobStatus } from '../../sync/status.ts';
import { counter, type Definition, gauge, type Sample } from './definition.ts';

type Jobs = SyncJobStatus[];

/** Not `job`, which Prometheus keeps for the scrape. */
const JOB = 'sync_job';

function perJob(
  define: typeof gauge,
  name: string,
  help: string,
  read: (job: SyncJobStatus) => number | null,
): Definition<Jobs> {
  return define(`sync_${name}`, help, (jobs) => jobs.map((job) => [[job.name], read(job)]), [JOB]);
}

function states(jobs: Jobs): Sample[] {
  return jobs.flatMap((job) => SYNC_STATES.map((state): Sample => [[job.name, state], state === job.state]));
}

export const SYNC_METRICS: Definition<Jobs>[] = [
  gauge('sync_state', `1 for the job's current state: ${SYNC_STATES.join(', ')}.`, states, [JOB, 'state']),
  perJob(
    gauge,
    'lag_seconds',
    'Age of the oldest transaction read but not applied; absent unless streaming.',
    (job) => job.lagSeconds,
  ),
  perJob(
    counter,
    'applied_transactions_total',
    'Source transactions applied to the target.',
    (job) => job.transactionsApplied,
  ),
  perJob(
    counter,
    'skipped_transactions_total',
    'Transactions skipped: marked, or left empty by the rules.',
    (job) => job.transactionsSkipped,
  ),
  perJob(counter, 'applied_rows_total', 'Row changes applied.', (job) => job.rowsApplied),
  perJob(counter, 'applied_ddl_total', 'Schema changes applied.', (job) => job.ddlApplied),
  perJob(counter, 'copied_rows_total', 'Rows written by the first copy.', (job) => job.rowsCopied),
  perJob(gauge, 'copy_remaining_tables', 'Tables that the first copy has still to finish.', ({ copy }) =>
    copy ? copy.tablesTotal - copy.tablesDone : 0,
  ),
  perJob(counter, 'conflicts_total', "Changes that met a target row other than the source's.", (job) => job.conflicts),
  perJob(counter, 'reconnects_total', 'Times that the job had to connect again.', (job) => job.reconnects),
  perJob(
    gauge,
    'pending_xa_transactions',
    'XA transactions prepared on the source and not yet decided.',
    (job) => job.pendingXa,
  ),
];
