import { channel } from 'node:diagnostics_channel';
import { describe, expect, test } from 'vitest';
import { MAX_READER_SERIES } from '../../src/admin/metrics/definition.ts';
import type { AdminOptions } from '../../src/admin/options.ts';
import { adapted, projectFile, projectPath, scratchFile, tableRows } from '../deploy/files.ts';
import { needProgram } from '../support/programs.ts';
import { run, runOk } from '../support/run.ts';
import { reader, relayStatus, serveAdmin, syncJob } from './fixtures.ts';

const promtool = await needProgram({ command: 'promtool', debian: ['prometheus'], conda: ['prometheus'] });

async function scraper(status: AdminOptions['status']) {
  const { url } = await serveAdmin({ status });
  return async () => (await fetch(`${url}/metrics`)).text();
}
const scrape = async (status: ReturnType<AdminOptions['status']>) => (await scraper(() => status))();
const samples = (text: string, name: string) => text.split('\n').filter((line) => line.startsWith(`binrelay_${name}`));
const bothRoles = async () => [
  await scrape({ ...relayStatus(), heldAccounts: ['eu'] }),
  await scrape({ role: 'sync', jobs: [syncJob('a-to-b')] }),
];

test('a reader that leaves takes its series with it', async () => {
  let readers = [reader(7, { lagBytes: 70 }), reader(8, { lagBytes: 80 })];
  const next = await scraper(() => relayStatus(readers));
  expect(samples(await next(), 'replica_lag_bytes')).toHaveLength(2);
  readers = [reader(8, { connectionId: 900, lagBytes: 5 })];
  const text = await next();
  expect(samples(text, 'replica_lag_bytes')).toEqual([
    'binrelay_replica_lag_bytes{server_id="8",user="repl",address="127.0.0.1"} 5',
  ]);
  expect(text).not.toContain('server_id="7"');
});

test('readers that share their labels make one series, with the worst lag', async () => {
  const text = await scrape(relayStatus([1, 9, 3].map((lagSeconds) => reader(0, { lagSeconds }))));
  expect(samples(text, 'replica_lag_seconds')).toEqual([expect.stringMatching(/server_id="0".* 9$/)]);
  expect(samples(text, 'replicas')).toContain('binrelay_replicas{state="live"} 3');
});

test('past the limit, the readers furthest behind keep their series', async () => {
  const readers = Array.from({ length: MAX_READER_SERIES + 10 }, (_, id) => reader(id, { lagBytes: id }));
  const lags = samples(await scrape(relayStatus(readers)), 'replica_lag_bytes').map((line) =>
    Number(line.split(' ')[1]),
  );
  expect(lags).toHaveLength(MAX_READER_SERIES);
  expect(Math.min(...lags)).toBe(10);
});

test('a published duration lands in its histogram', async () => {
  const next = await scraper(relayStatus);
  channel('binrelay:fsync').publish(0.004);
  expect(samples(await next(), 'fsync_duration_seconds_bucket')).toEqual(
    expect.arrayContaining([
      'binrelay_fsync_duration_seconds_bucket{le="0.0025"} 0',
      'binrelay_fsync_duration_seconds_bucket{le="0.005"} 1',
    ]),
  );
});

test('the reference lists every metric with its type, labels and meaning', async () => {
  const text = (await bothRoles()).join('\n');
  const rows = [...text.matchAll(/^# HELP (\w+) (.*)\n# TYPE \w+ (\w+)\n\w+(\{.*\})?/gm)].map(
    ([, name, help, type, labels = '']) => {
      const names = (labels.match(/\w+(?==")/g) ?? []).filter((label) => label !== 'le');
      return `| \`${name}\` | ${type} | ${names.join(', ') || '–'} | ${help} |`;
    },
  );
  expect(rows.length).toBe(text.match(/^# TYPE/gm)?.length);
  const [, reference = ''] = projectFile('docs/monitoring.md').split('\n## Metrics\n');
  expect(tableRows(reference)).toEqual(new Set(rows));
});

describe('the alerts', () => {
  const rules = projectFile('deploy/prometheus/alerts.yml');

  test('use only metrics that exist', async () => {
    const text = (await bothRoles()).join('\n');
    expect(rules.match(/binrelay_\w+/g)?.filter((name) => !text.includes(`# TYPE ${name} `))).toEqual([]);
  });

  test.each(['deploy/prometheus/alerts.test.yml', 'docs/monitoring.md'])('are all in %s', (path) => {
    const names = (text: string) => new Set(text.match(/\bBinrelay[A-Z]\w+/g));
    expect(names(projectFile(path))).toEqual(names(rules));
  });
});

describe.runIf(promtool)('promtool', () => {
  test('accepts the metrics of both roles, whatever is in a name', async () => {
    const awkward = 'a"b\\c\nbinrelay_ready 0';
    const relay = await scrape(relayStatus([reader(1, { user: awkward })]));
    expect(samples(relay, 'ready')).toEqual(['binrelay_ready 1']);
    for (const input of [relay, await scrape({ role: 'sync', jobs: [syncJob(awkward)] })]) {
      expect(await run(promtool!, ['check', 'metrics'], { input })).toEqual({ code: 0, stdout: '', stderr: '' });
    }
  });

  test('passes the tests of the alert rules', async () => {
    expect(await runOk(promtool!, ['test', 'rules', projectPath('deploy/prometheus/alerts.test.yml')])).toContain(
      'SUCCESS',
    );
  });

  test('accepts the scrape configuration', async () => {
    const config = adapted('deploy/prometheus/prometheus.yml', {
      'alerts.yml': projectPath('deploy/prometheus/alerts.yml'),
      '/run/secrets/binrelay-admin-token': scratchFile('token', 'token'),
    });
    expect(await runOk(promtool!, ['check', 'config', scratchFile('prometheus.yml', config)])).toMatch(
      /SUCCESS: \d+ rules/,
    );
  });
});
