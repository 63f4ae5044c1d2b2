import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Metric, Registry } from 'prom-client';
import type { RelayStatus, Status } from '../status.ts';
import { counter, type Definition, gauge, type Sample, within } from './definition.ts';
import { ARCHIVE_METRICS, LOG_METRICS, RETENTION_METRICS } from './log-metrics.ts';
import { DUMP_METRICS, HOLD_METRICS, LISTENER_METRICS } from './replica-metrics.ts';
import { SOURCE_METRICS } from './source-metrics.ts';
import { SYNC_METRICS } from './sync-metrics.ts';
import { watchEventLoop, watchRelayTimings } from './timings.ts';

function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

const PROCESS_METRICS: Definition<Status>[] = [
  gauge(
    'build_info',
    'The version, and whether this is a relay or a sync process.',
    ({ version, role }) => [[[version, role], 1]],
    ['version', 'role'],
  ),
  gauge('ready', 'Whether /readyz passes.', (status) => status.notReady === undefined),
  gauge('process_start_time_seconds', 'When the process started.', (status) => status.startedAt / 1000),
  counter('process_cpu_seconds_total', 'CPU time used.', cpuSeconds),
  gauge('process_resident_memory_bytes', 'Resident memory.', () => process.memoryUsage.rss()),
];

const RELAY_METRICS: Definition<RelayStatus>[] = [
  ...within((relay: RelayStatus) => relay.source, SOURCE_METRICS),
  ...within((relay: RelayStatus) => relay.log, LOG_METRICS),
  ...within((relay: RelayStatus) => relay.retention, RETENTION_METRICS),
  ...within((relay: RelayStatus) => relay.archive, ARCHIVE_METRICS),
  ...within((relay: RelayStatus) => relay.dumps, DUMP_METRICS),
  ...within((relay: RelayStatus) => relay.downstream, LISTENER_METRICS),
  ...within((relay: RelayStatus) => relay.heldAccounts, HOLD_METRICS),
];

const DEFINITIONS: Definition<Status>[] = [
  ...PROCESS_METRICS,
  ...within((status: Status) => (status.role === 'relay' ? status : undefined), RELAY_METRICS),
  ...within((status: Status) => (status.role === 'sync' ? status.jobs : undefined), SYNC_METRICS),
];

/** After a metric with this many series, the stream gets a turn. */
const SERIES_PER_TURN = 200;

export class Metrics {
  private readonly timings = new Registry();
  private readonly stops = [watchEventLoop(this.timings)];
  readonly contentType: string = this.timings.contentType;

  constructor(role: Status['role']) {
    if (role === 'relay') this.stops.push(...watchRelayTimings(this.timings));
  }

  /** Series are made anew from the status, so those of a reader that has left are gone. */
  async scrape(status: Status): Promise<string> {
    const texts: string[] = [];
    for (const definition of DEFINITIONS) {
      const found = definition.read(status);
      const all: Sample[] = Array.isArray(found) ? found : [[[], found]];
      const samples = all.filter(([, value]) => value !== null && value !== undefined);
      if (samples.length > 0) texts.push(await render(definition, samples));
      if (samples.length >= SERIES_PER_TURN) await nextTurn();
    }
    return [...texts, await this.timings.metrics()].join('\n');
  }

  close(): void {
    for (const stop of this.stops) stop();
  }
}

/** Hands prom-client finished values: a Gauge or Counter would check and hash each label set only to be thrown away. */
function render({ name, help, type, labels: labelNames }: Definition<Status>, samples: Sample[]): Promise<string> {
  const values = samples.map(([labelValues, value]) => {
    const labels: Record<string, string | undefined> = {};
    for (const [index, label] of labelNames.entries()) labels[label] = labelValues[index];
    return { labels, value: Number(value) };
  });
  const registry = new Registry();
  registry.registerMetric({ name, get: () => ({ name, help, type, values }) } as unknown as Metric);
  return registry.metrics();
}
