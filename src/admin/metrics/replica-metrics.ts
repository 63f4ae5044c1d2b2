import type { DumpStatus, ReaderStatus } from '../../downstream/dump/status.ts';
import type { DownstreamStatus } from '../../downstream/status.ts';
import { byKey, counter, type Definition, gauge, type Sample, worstOf } from './definition.ts';

/** Stable across reconnects. Nothing that a replica can word freely, such as its host name, is a label. */
const READER_LABELS = ['server_id', 'user', 'address'];

function perReader(readers: ReaderStatus[], field: 'lagBytes' | 'lagSeconds' | 'sentBytes'): Sample[] {
  return worstOf(
    readers.map((reader) => [[String(reader.serverId), reader.user, reader.address], reader[field]]),
    'highest',
  );
}

function byState({ readers }: DumpStatus): Sample[] {
  const counts: Record<ReaderStatus['state'], number> = { starting: 0, waiting: 0, 'catching-up': 0, live: 0 };
  for (const { state } of readers) counts[state]++;
  return byKey(counts);
}

/** Any number of readers may share id 0, so no single counter is theirs. */
function sentBytes({ readers }: DumpStatus): Sample[] {
  return perReader(
    readers.filter(({ serverId }) => serverId !== 0),
    'sentBytes',
  );
}

export const DUMP_METRICS: Definition<DumpStatus>[] = [
  gauge('replicas', 'Readers by state: starting, waiting, catching-up, live.', byState, ['state']),
  gauge(
    'replica_lag_bytes',
    'Stored binlog not yet sent to the reader.',
    ({ readers }) => perReader(readers, 'lagBytes'),
    READER_LABELS,
  ),
  gauge(
    'replica_lag_seconds',
    'How long ago the relay stored the first of those bytes.',
    ({ readers }) => perReader(readers, 'lagSeconds'),
    READER_LABELS,
  ),
  counter(
    'replica_sent_bytes_total',
    'Bytes sent to the reader since it connected; not for server id 0.',
    sentBytes,
    READER_LABELS,
  ),
  counter(
    'sent_bytes_total',
    'Binlog bytes delivered to readers, which the master would otherwise have sent.',
    ({ counters }) => counters.bytesOut,
  ),
  counter(
    'sent_wire_bytes_total',
    'Bytes written to sockets for them, after compression.',
    ({ counters }) => counters.wireBytesOut,
  ),
  counter('sent_transactions_total', 'Transactions delivered to readers.', ({ counters }) => counters.transactionsOut),
  counter('dumps_started_total', 'Requests for the binlog.', ({ counters }) => counters.started),
  counter(
    'dumps_refused_total',
    'Requests that ended in a refusal, as for a purged position.',
    ({ counters }) => counters.refused,
  ),
  counter(
    'dumps_evicted_total',
    'Readers dropped because another came with their id.',
    ({ counters }) => counters.evicted,
  ),
  gauge('cache_bytes', 'Memory in cached blocks.', ({ cache }) => cache.bytes),
  gauge('cache_budget_bytes', 'The most that the cache may hold.', ({ cache }) => cache.budgetBytes),
  counter('cache_hits_total', 'Blocks served from the cache.', ({ cache }) => cache.hits),
  counter('cache_misses_total', 'Blocks that had to be read and framed.', ({ cache }) => cache.misses),
];

export const LISTENER_METRICS: Definition<DownstreamStatus>[] = [
  gauge('connections', 'Open client connections, logged in or not.', (listener) => listener.connections),
  gauge(
    'passthrough_connections',
    'Connections to the source held for pass-through clients.',
    (listener) => listener.passThroughConnections,
  ),
  counter('logins_total', 'Successful logins.', (listener) => listener.logins),
  counter('login_failures_total', 'Failed logins, by cause.', (listener) => byKey(listener.loginFailures), ['reason']),
  gauge(
    'login_last_failure_timestamp_seconds',
    'Who made the last few failed logins, and when.',
    ({ recentLoginFailures }) =>
      worstOf(
        recentLoginFailures.map(({ user, address, reason, at }) => [[user, address, reason], at / 1000]),
        'highest',
      ),
    ['user', 'address', 'reason'],
  ),
  counter(
    'connections_refused_total',
    'Connections closed by a limit or for a protocol fault.',
    (listener) => byKey(listener.refusals),
    ['reason'],
  ),
];

export const HOLD_METRICS: Definition<string[]>[] = [
  gauge(
    'account_held',
    '1 for each account that cannot read until its new rules are confirmed; otherwise absent.',
    (users) => users.map((user): Sample => [[user], 1]),
    ['user'],
  ),
];
