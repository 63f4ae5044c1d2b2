import type { RelayStatus, Status, SyncStatus } from '../admin/status.ts';
import { formatPosition, type Position } from '../binlog/position.ts';
import { hostAndPort } from '../client/source-url.ts';
import type { ReaderStatus } from '../downstream/dump/status.ts';
import type { SyncJobStatus } from '../sync/status.ts';
import { formatBytes, formatDuration, plural, table } from './output.ts';
import { describeProgress } from './progress.ts';

type Row = string[];

const place = (position: Position | null): string => (position ? formatPosition(position) : '-');
const seconds = (amount: number | null): string => (amount === null ? '-' : formatDuration(amount * 1000));
const phrase = (...parts: unknown[]): string => parts.filter(Boolean).join(', ');
const rowIf = (label: string, text: string | null | undefined): Row[] => (text ? [[label, text]] : []);

function sourceRows({ source }: RelayStatus, now: number): Row[] {
  const { catchUp, connectedAt } = source;
  const rate = catchUp && connectedAt && now > connectedAt ? (1000 * catchUp.doneBytes) / (now - connectedAt) : 0;
  const link = phrase(
    `${source.user}@${hostAndPort(source)}`,
    source.version,
    source.tls && 'TLS',
    source.compressed && 'compressed',
    source.semiSync !== 'off' && `semi-sync ${source.semiSync}`,
  );
  return [
    ['Source', link],
    ['State', phrase(source.state, `${seconds(source.lagSeconds)} behind`)],
    ...rowIf('Catch-up', catchUp && describeProgress(catchUp.doneBytes, catchUp.totalBytes, rate)),
    ...rowIf('Error', source.error?.message),
  ];
}

function logRows({ log, retention, archive }: RelayStatus): Row[] {
  const files = log.timelines.flatMap((timeline) => timeline.files);
  const held = phrase(
    plural(files.length, 'file'),
    formatBytes(log.bytes),
    files[0] && `from ${files[0].name}`,
    log.timelines.length > 1 && plural(log.timelines.length, 'timeline'),
  );
  const backlog = archive && `${plural(archive.backlogFiles, 'file')} waiting`;
  return [
    ['Position', place(log.served)],
    ...rowIf('GTID state', log.gtidState),
    ['Stored', held],
    ...rowIf('Disk', retention && phrase(`${formatBytes(retention.diskFreeBytes)} free`, retention.diskWarning)),
    ...rowIf('Write error', log.writeError),
    ...rowIf('Archive', archive && phrase(archive.url, plural(archive.files, 'file'), backlog, archive.error?.message)),
  ];
}

function readerRow(reader: ReaderStatus): Row {
  return [
    String(reader.serverId),
    reader.user,
    reader.address,
    reader.mode,
    reader.state,
    place(reader.position),
    formatBytes(reader.lagBytes),
    seconds(reader.lagSeconds),
    phrase(
      reader.reportedHost,
      reader.tls && 'TLS',
      reader.compression !== 'none' && reader.compression,
      reader.view && `view ${reader.view}`,
    ),
  ];
}

function heldRow(user: string): Row {
  return ['Held', `${user} has new rules. Restart replication on its replicas, then run binrelay confirm-rules`];
}

function relayReport(status: RelayStatus & Status): string[] {
  const { readers, counters } = status.dumps;
  const summary = table([
    ['Relay', phrase(status.downstream.listen, `server id ${status.log.serverId}`, uptime(status))],
    ...rowIf('Not ready', status.notReady),
    ...sourceRows(status, status.now),
    ...logRows(status),
    ['Readers', phrase(`${readers.length} connected`, `${formatBytes(counters.bytesOut)} delivered`)],
    ...status.heldAccounts.map(heldRow),
  ]);
  if (readers.length === 0) return [summary];
  const header = ['SERVER ID', 'USER', 'ADDRESS', 'MODE', 'STATE', 'POSITION', 'BEHIND', 'LAG', 'NOTES'];
  const furthestFirst = readers.toSorted((a, b) => b.lagBytes - a.lagBytes || a.serverId - b.serverId);
  return [summary, table([header, ...furthestFirst.map(readerRow)])];
}

function jobRow(job: SyncJobStatus): Row {
  const state = job.copy ? `${job.state} (${job.copy.tablesDone}/${job.copy.tablesTotal} tables)` : job.state;
  const counts = [job.transactionsApplied, job.conflicts].map(String);
  return [job.name, job.from, job.to, state, place(job.position), seconds(job.lagSeconds), ...counts];
}

function syncReport(status: SyncStatus & Status): string[] {
  const header = ['JOB', 'FROM', 'TO', 'STATE', 'POSITION', 'LAG', 'APPLIED', 'CONFLICTS'];
  return [
    table([['Sync', uptime(status)]]),
    table([header, ...status.jobs.map(jobRow)]),
    ...status.jobs.flatMap(({ name, error }) => (error ? [`${name}: ${error.message}`] : [])),
  ];
}

function uptime({ version, startedAt, now }: Status): string {
  return `binrelay ${version}, up ${formatDuration(now - startedAt)}`;
}

export function formatStatus(status: Status): string {
  return (status.role === 'relay' ? relayReport(status) : syncReport(status)).join('\n\n');
}

export function isHealthy(status: Status): boolean {
  if (status.role === 'sync') return status.jobs.every((job) => job.error === null);
  const { source, notReady, log, heldAccounts } = status;
  return source.state === 'streaming' && !notReady && !log.writeError && heldAccounts.length === 0;
}
