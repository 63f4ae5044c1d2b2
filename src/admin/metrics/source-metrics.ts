import type { UpstreamState, UpstreamStatus } from '../../upstream/status.ts';
import { counter, type Definition, gauge } from './definition.ts';

const STATES: UpstreamState[] = ['connecting', 'streaming', 'waiting', 'paused', 'diverged', 'stopped'];

export const SOURCE_METRICS: Definition<UpstreamStatus>[] = [
  gauge('source_connected', 'Whether the stream from the source is running.', ({ state }) => state === 'streaming'),
  gauge(
    'source_state',
    `1 for the current state: ${STATES.join(', ')}.`,
    ({ state }) => STATES.map((each) => [[each], each === state]),
    ['state'],
  ),
  gauge(
    'source_info',
    'The source in use or last tried.',
    ({ host, port, version }) => [[[host, String(port), version ?? ''], 1]],
    ['host', 'port', 'version'],
  ),
  gauge('source_lag_seconds', 'How far the relay is behind the source.', (source) => source.lagSeconds),
  gauge('source_backlog_bytes', 'What is left to fetch of the backlog found at connect.', ({ catchUp }) =>
    catchUp ? Math.max(0, catchUp.totalBytes - catchUp.doneBytes) : 0,
  ),
  counter('source_wire_bytes_total', 'Bytes read from the link to the source.', ({ counters }) => counters.wireBytes),
  counter('source_connects_total', 'Streams opened to the source.', ({ counters }) => counters.connects),
  counter('source_failures_total', 'Failed attempts and broken streams.', ({ counters }) => counters.failures),
  counter('source_switches_total', 'Switches to a new master.', ({ counters }) => counters.switches),
  gauge(
    'semi_sync_enabled',
    'Whether the relay is configured to acknowledge commits.',
    ({ semiSync }) => semiSync !== 'off',
  ),
  gauge(
    'semi_sync_active',
    'Whether the relay is connected as a semi-sync replica.',
    ({ semiSync, state }) => semiSync === 'active' && state === 'streaming',
  ),
  counter(
    'semi_sync_acknowledgements_total',
    'Acknowledgements sent; one may cover many commits.',
    ({ counters }) => counters.acknowledgements,
  ),
];
