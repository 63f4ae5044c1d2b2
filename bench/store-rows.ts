import { Dump, isCommit, prepareDump, type Relay, runCli } from '../test/support/index.ts';
import { GB, median, medianMilliseconds, milliseconds } from './measure.ts';
import type { BenchRow, Result } from './row.ts';
import { type Site, startSite } from './site.ts';

async function startMilliseconds(relay: Relay, rounds: number): Promise<number> {
  const times: number[] = [];
  for (let round = 0; round < rounds; round++) {
    await relay.stop();
    const started = Date.now();
    await relay.start();
    // The log has the exact moment; polling for /readyz would round it up.
    const { time } = JSON.parse(relay.logs.split('\n').findLast((line) => line.includes('"msg":"ready"'))!);
    times.push(new Date(time).getTime() - started);
  }
  return median(times);
}

/** From the dump request to the first event after the file's opening ones. */
async function lookUpMilliseconds({ relay, history }: Site): Promise<number> {
  const times: number[] = [];
  for (const { gtids } of history.scattered(21)) {
    const { connection, begin } = await prepareDump(relay, { gtids });
    times.push(
      await milliseconds(() => {
        begin();
        return new Dump(connection).readUntil(isCommit);
      }),
    );
    connection.close();
  }
  return median(times);
}

/** The calls that tools and operators make, by the name under which they are reported. */
function calls({ relay, master, history }: Site): Record<string, () => Promise<unknown>> {
  const mariadb = master.flavor === 'mariadb';
  const { file, offset } = history.tail(history.bytes / 2).from;
  const time = new Date(Date.now() - 3_600_000).toISOString();
  const statements = {
    'SHOW BINARY LOGS': 'SHOW BINARY LOGS',
    'SHOW MASTER STATUS': mariadb || master.kind === 'mysql-8.0' ? 'SHOW MASTER STATUS' : 'SHOW BINARY LOG STATUS',
    'SHOW REPLICA STATUS': 'SHOW REPLICA STATUS',
    'SHOW VARIABLES': 'SHOW VARIABLES',
    'SHOW BINLOG EVENTS': `SHOW BINLOG EVENTS IN '${file}' FROM ${offset} LIMIT 10`,
  };
  const get = async (path: string) => {
    const response = await relay.fetch(path);
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
    return response.arrayBuffer();
  };
  const command = async (name: string, ...args: string[]) => {
    const { code, stderr } = await (name.startsWith('-') ? runCli([name]) : relay.cli(name, ...args));
    if (code !== 0) throw new Error(`binrelay ${name} failed: ${stderr}`);
  };
  return Object.fromEntries([
    ...Object.entries(statements).map(([name, sql]) => [name, () => relay.query(sql)]),
    ...['/', '/healthz', '/readyz', '/metrics', '/api/status'].map((path) => [`GET ${path}`, () => get(path)]),
    ['GET /api/seek', () => get(`/api/seek?time=${time}`)],
    ['binrelay --version', () => command('--version')],
    ['binrelay status', () => command('status')],
    ['binrelay seek', () => command('seek', '--time', time)],
    ['binrelay purge', () => command('purge', '--to', 'bin.000001')],
  ]);
}

function storeRow(name: string, gigabytes: number, files: number): BenchRow {
  return {
    name,
    async run({ kind, rounds, scale }) {
      const bytes = gigabytes * GB * scale;
      const site = await startSite(kind, 'bulk', { bytes, fileBytes: Math.ceil(bytes / files) });
      const store = `${(site.history.bytes / GB).toPrecision(2)} GB in ${(await site.relay.binaryLogs()).length - 1} files`;
      const result = (work: string, relay: number, limit?: number): Result => ({
        work: `${store}: ${work}`,
        unit: 'ms',
        better: 'lower',
        relay,
        limit,
      });
      const results = [
        result('start', await startMilliseconds(site.relay, rounds), 1000),
        result('GTID look-up', await lookUpMilliseconds(site), 10),
      ];
      for (const [call, make] of Object.entries(calls(site))) {
        results.push(result(call, await medianMilliseconds(call.startsWith('binrelay') ? 1 : 5, make)));
      }
      return results;
    },
  };
}

export const storeRows: BenchRow[] = [storeRow('store-small', 1, 100), storeRow('store-large', 10, 1000)];
