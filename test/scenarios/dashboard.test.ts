import { pathToFileURL } from 'node:url';
import { stringify } from 'smol-toml';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { adapted, projectFile, projectPath, scratchFile } from '../deploy/files.ts';
import {
  ADMIN,
  availableServers,
  createTable,
  freePort,
  HOST,
  needProgram,
  REPL,
  Relay,
  type Row,
  scratchDirectory,
  showOnFailure,
  startCli,
  startLoad,
  startProgram,
  startServers,
  until,
  urlOf,
} from '../support/index.ts';

const prometheus = await needProgram({ command: 'prometheus', debian: ['prometheus'], conda: ['prometheus'] });

const token = 'one-token-for-every-process-here';
const dashboard = JSON.parse(projectFile('grafana/dashboards/binrelay.json'));
const panels: Row[] = dashboard.panels.filter((panel: Row) => panel.type !== 'row');

/** Runs the shipped configuration, with quicker scrapes, and returns a way to call its API. */
async function startPrometheus(adminPorts: number[]) {
  const config = adapted('deploy/prometheus/prometheus.yml', {
    '["relay:9307"]': JSON.stringify(adminPorts.map((port) => `${HOST}:${port}`)),
    'interval: 15s': 'interval: 1s',
    'alerts.yml': projectPath('deploy/prometheus/alerts.yml'),
    '/run/secrets/binrelay-admin-token': scratchFile('token', `${token}\n`),
  });
  const address = `${HOST}:${await freePort()}`;
  const server = startProgram(prometheus!, [
    `--config.file=${scratchFile('prometheus.yml', config)}`,
    `--storage.tsdb.path=${scratchDirectory('prometheus')}`,
    `--web.listen-address=${address}`,
  ]);
  showOnFailure(() => `Prometheus logged:\n${server.output().slice(-2000)}`);
  return async (path: string, input = {}): Promise<Row> => {
    const answer = (await (
      await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(input).toString()}`)
    ).json()) as Row;
    if (answer.status !== 'success') throw new Error(answer.error);
    return answer.data;
  };
}

/** What Grafana does before it sends a query. */
const expand = (query: string) => query.replaceAll('$instance', '.*').replace(/\$__(rate_interval|range)/g, '1m');

test('the dashboard is where its provisioning looks, and its panels do not overlap', () => {
  const [provider] = parse(projectFile('grafana/provisioning/dashboards/binrelay.yaml')).providers;
  expect(projectFile('deploy/compose/compose.yaml')).toContain(`/grafana/dashboards:${provider.options.path}:`);
  const cells = dashboard.panels.flatMap(({ gridPos: { x, y, w, h } }: Row) =>
    Array.from({ length: w * h }, (_, index) => `${x + (index % w)},${y + Math.floor(index / w)}`),
  );
  expect(new Set(cells).size).toBe(cells.length);
});

describe.runIf(prometheus).each(await availableServers('mariadb'))(
  'Prometheus, with a busy relay and sync job on %s',
  (kind) => {
    test('every query of the dashboard returns data, and every alert rule evaluates', async () => {
      const [relayAdmin, syncAdmin] = [await freePort(), await freePort()];
      const api = await startPrometheus([relayAdmin, syncAdmin]);
      const [master, replica, target] = await startServers(kind, 3, {
        flags: ['--binlog-row-metadata=FULL', '--max-binlog-size=65536'],
      });
      await Promise.all([createTable(master), createTable(target)]);
      await master.enableSemiSyncMaster();
      const relay = new Relay(await freePort(), relayAdmin, {
        source: master,
        flags: ['--semi-sync'],
        config: {
          admin: { token },
          retention: { max_age: '7d' },
          archive: { url: pathToFileURL(scratchDirectory('archive')).href, max_age: '30d' },
        },
      });
      await relay.start();
      await replica.follow(relay);
      const job = { name: 'a-to-b', from: relay.url, to: urlOf(target.port, ADMIN), marker: 'ab' };
      const syncConfig = {
        data_dir: scratchDirectory(),
        admin: { token, listen: `${HOST}:${syncAdmin}` },
        sync: [job],
      };
      const sync = startCli(['sync', '--config', scratchFile('sync.toml', stringify(syncConfig))]);
      showOnFailure(() => sync.output());
      await startLoad(master, { pauseMs: 20 });
      await expect(relay.open({ ...REPL, password: 'wrong' })).rejects.toThrow(/denied/);

      const queries: string[] = panels.flatMap((panel) => panel.targets.map((each: Row) => expand(each.expr)));
      expect(queries.length).toBeGreaterThan(panels.length);
      const hasData = async (query: string) =>
        (await api('query', { query })).result.some(({ value }: Row) => Number.isFinite(Number(value[1])));
      for (const query of queries) await until(() => hasData(query), { what: `data for ${query}` });

      const [, match, label] = /^label_values\((\w+), (\w+)\)$/.exec(dashboard.templating.list[1].query) ?? [];
      expect(await api(`label/${label}/values`, { 'match[]': match })).toHaveLength(2);
      const [{ rules }] = (await api('rules')).groups;
      expect(new Set(rules.map((rule: Row) => rule.health))).toEqual(new Set(['ok']));
      expect(rules.filter((rule: Row) => rule.state === 'firing')).toEqual([]);
    });
  },
);
