import type { ArchiveStatus } from '../../log/archive/types.ts';
import type { RetentionStatus } from '../../log/retention/types.ts';
import type { LogStatus } from '../../log/status.ts';
import { counter, type Definition, gauge, type Sample, worstOf } from './definition.ts';

function oldestSeconds({ timelines }: LogStatus): number | undefined {
  const time = timelines.flatMap(({ files }) => files).find(({ minTime }) => minTime !== null)?.minTime;
  return typeof time === 'number' ? time / 1000 : undefined;
}

function stranded({ readers }: RetentionStatus): Sample[] {
  const samples = readers.flatMap(({ serverId, user, strandedInSeconds }): [string[], number][] =>
    strandedInSeconds === null ? [] : [[[String(serverId), user], strandedInSeconds]],
  );
  return worstOf(samples, 'lowest');
}

export const LOG_METRICS: Definition<LogStatus>[] = [
  counter('received_bytes_total', 'Binlog bytes taken from the source.', ({ counters }) => counters.bytesIn),
  counter(
    'received_transactions_total',
    'Transactions taken from the source.',
    ({ counters }) => counters.transactionsIn,
  ),
  gauge('log_bytes', 'Binlog that can be served, archive included.', (log) => log.bytes),
  gauge('log_local_bytes', 'Binlog on the local disk.', (log) => log.localBytes),
  gauge('log_files', 'Files that can be served.', ({ timelines }) =>
    timelines.reduce((sum, { files }) => sum + files.length, 0),
  ),
  gauge(
    'log_timelines',
    'Timelines held: one for each master that the relay has followed.',
    (log) => log.timelines.length,
  ),
  gauge('log_oldest_timestamp_seconds', 'The earliest transaction time in the oldest file.', oldestSeconds),
  gauge('log_write_paused', 'Whether a full or failing disk has paused ingest.', (log) => log.writeError !== null),
  counter(
    'log_out_of_order_transactions_total',
    'Transactions dated before an earlier one in their file.',
    ({ counters }) => counters.outOfOrderTransactions,
  ),
  gauge(
    'log_max_disorder_seconds',
    'The largest such step back since the relay started.',
    ({ counters }) => counters.maxDisorderSeconds,
  ),
  counter(
    'log_damaged_blocks_total',
    'Stored blocks that failed their check.',
    ({ counters }) => counters.damagedBlocks,
  ),
  counter(
    'log_repaired_blocks_total',
    'Damaged blocks that were fetched again.',
    ({ counters }) => counters.repairedBlocks,
  ),
];

export const RETENTION_METRICS: Definition<RetentionStatus>[] = [
  gauge('disk_free_bytes', "Room left on the data directory's disk.", (retention) => retention.diskFreeBytes),
  gauge('disk_size_bytes', 'The size of that disk.', (retention) => retention.diskTotalBytes),
  gauge(
    'disk_time_to_full_seconds',
    'Time until it is full at the recent rate; +Inf if it will not fill.',
    (retention) => retention.diskFullInSeconds ?? Number.POSITIVE_INFINITY,
  ),
  counter('retention_purged_files_total', 'Local files deleted.', (retention) => retention.purgedFiles),
  counter('retention_purged_bytes_total', 'Bytes in those files.', (retention) => retention.purgedBytes),
  counter(
    'retention_forced_purges_total',
    'Files that the hard size cap deleted although a reader needed them.',
    (retention) => retention.forcedPurges,
  ),
  gauge(
    'replica_time_to_stranded_seconds',
    'Time until a file that the reader needs may be deleted, if it stays away; absent if none would be.',
    stranded,
    ['server_id', 'user'],
  ),
];

export const ARCHIVE_METRICS: Definition<ArchiveStatus>[] = [
  gauge('archive_up', 'Whether archiving advances without an error.', (archive) => archive.error === null),
  gauge('archive_files', 'Files in the archive.', (archive) => archive.files),
  gauge('archive_bytes', 'Their length as binlogs.', (archive) => archive.bytes),
  gauge('archive_stored_bytes', 'The room that they take in the archive.', (archive) => archive.storedBytes),
  gauge('archive_backlog_files', 'Closed files not yet archived and verified.', (archive) => archive.backlogFiles),
  gauge('archive_backlog_bytes', 'Bytes in those files.', (archive) => archive.backlogBytes),
  gauge('archive_backlog_seconds', 'How long the oldest of them has waited.', (archive) => archive.backlogSeconds),
  gauge(
    'archive_conflicts',
    "Files whose content in the archive differs from the relay's.",
    (archive) => archive.conflicts,
  ),
  counter('archive_uploaded_bytes_total', 'Bytes written to the archive.', (archive) => archive.uploadedBytes),
  counter('archive_read_bytes_total', 'Bytes read from the archive.', (archive) => archive.readBytes),
  counter('archive_failures_total', 'Failed attempts to use the archive.', (archive) => archive.failures),
];
