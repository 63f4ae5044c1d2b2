import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { chromiumPath, openPage, shown, startBrowser } from '../admin/browser.ts';
import {
  availableServers,
  createTable,
  dump,
  insertRows,
  needProgram,
  openDump,
  REPL,
  type Relay,
  run,
  type Server,
  startForwarder,
  startLoad,
  startRelay,
  startServer,
  until,
} from '../support/index.ts';

const promtool = await needProgram({ command: 'promtool', debian: ['prometheus'], conda: ['prometheus'] });

const metric = async (relay: Relay, name: string) => (await relay.metrics())[`binrelay_${name}`];

describe.each(await availableServers('mariadb'))('the admin port of a relay on %s', (kind) => {
  let master: Server;
  let relay: Relay;
  beforeAll(async () => {
    master = await startServer(kind);
    await createTable(master);
    await insertRows(master, 20);
    relay = await startRelay({ source: master });
    await relay.catchUpWith(master);
  });

  test('counts what came in, what went out, and who failed to log in', async () => {
    const before = await relay.metrics();
    const start = await master.position();
    await insertRows(master, 10);
    await relay.catchUpWith(master);
    for (let reader = 0; reader < 3; reader++) await dump(relay, { from: start });
    await expect(relay.open({ ...REPL, password: 'not-the-password' })).rejects.toThrow(/denied/);

    const after = await relay.metrics();
    const growth = (name: string) => after[`binrelay_${name}`]! - before[`binrelay_${name}`]!;
    const written = (await master.position()).offset - start.offset;
    expect(growth('received_bytes_total')).toBe(written);
    expect(growth('received_transactions_total')).toBe(10);
    expect(growth('sent_bytes_total')).toBe(3 * written);
    expect(growth('sent_transactions_total')).toBe(30);
    expect(growth('login_failures_total{reason="password"}')).toBe(1);
    expect(after).toHaveProperty([
      'binrelay_login_last_failure_timestamp_seconds{user="repl",address="127.0.0.1",reason="password"}',
    ]);
    expect((await relay.status()).errors[0].details).toContain('user=repl');
    for (const path of ['/metrics', '/api/status'])
      expect(await (await relay.fetch(path)).text()).not.toMatch(/secret|not-the-password/);
  });

  test('shows the lag of a reader that stops reading, and forgets it when it leaves', async () => {
    const labels = '{server_id="77",user="repl",address="127.0.0.1"}';
    const stalled = await openDump(relay, { follow: true, serverId: 77 });
    await until(async () => (await metric(relay, `replica_lag_bytes${labels}`)) === 0);
    await insertRows(master, 30, 1 << 20);
    await until(async () => (await metric(relay, `replica_lag_bytes${labels}`))! > 10e6);
    await until(async () => (await metric(relay, `replica_lag_seconds${labels}`))! > 0);
    stalled.close();
    await until(async () => (await metric(relay, `replica_lag_bytes${labels}`)) === undefined);
  });

  test('a purge over HTTP needs the token from the data directory', async () => {
    const path = join(relay.dataDir, 'admin-token');
    expect(statSync(path).mode & 0o777).toBe(0o600);
    await master.query('FLUSH BINARY LOGS');
    await relay.catchUpWith(master);
    const token = readFileSync(path, 'utf8').trim();
    const own = await startRelay({ source: master, config: { admin: { token } } });
    await own.catchUpWith(master);
    const { file } = await master.position();
    const purge = (headers = {}) =>
      own.fetch('/api/purge', { method: 'POST', headers, body: JSON.stringify({ to: file }) });
    expect((await purge()).status).toBe(401);
    expect(await own.binaryLogs()).toHaveLength(2);
    expect((await purge({ authorization: `Bearer ${token}` })).status).toBe(200);
    expect(await own.binaryLogs()).toMatchObject([{ name: file }]);
    expect(relay.logs + own.logs).not.toContain(token);
  });

  test('lag is zero when idle and grows while the link is dead, and the relay stays ready', async () => {
    const link = await startForwarder(master);
    const own = await startRelay({ source: link, flags: ['--start', 'current'] });
    await until(
      async () => (await metric(own, 'source_connected')) === 1 && (await metric(own, 'source_lag_seconds')) === 0,
    );
    link.refusing = true;
    link.cut();
    await until(async () => (await metric(own, 'source_lag_seconds'))! >= 1);
    expect(await metric(own, 'source_connected')).toBe(0);
    expect((await own.fetch('/readyz')).status).toBe(200);
    expect((await own.status()).errors).not.toEqual([]);
    link.refusing = false;
    await until(async () => (await metric(own, 'source_lag_seconds')) === 0);
  });

  test.runIf(promtool)('promtool accepts its metrics', async () => {
    const input = await (await relay.fetch('/metrics')).text();
    expect(input).toContain('binrelay_disk_free_bytes');
    expect(await run(promtool!, ['check', 'metrics'], { input })).toEqual({ code: 0, stdout: '', stderr: '' });
  });

  test.runIf(chromiumPath)('the page shows a real replica and live traffic, and answers a seek', async () => {
    const host = '<b>replica</b>';
    const replica = await startServer(kind, { flags: [`--report-host=${host}`] });
    await replica.follow(relay);
    const page = await openPage(await startBrowser(), relay.adminUrl);
    await shown(page, '#replicas td:nth-child(2)').toEqual([host]);
    await shown(page, '#files td:first-child').toEqual((await master.binaryLogs()).map(({ name }) => name).reverse());

    const [{ file, offset }, gtids] = [await master.position(), await master.gtidState()];
    await startLoad(master);
    await shown(page, '#relay-plots figure:first-child strong').toEqual([expect.stringMatching(/^[1-9].*B\/s$/)]);

    await page.fill('#seek input', 'the day before');
    await page.keyboard.press('Enter');
    await shown(page, '#seek-answer .bad').toEqual([expect.stringContaining('the day before')]);
    await page.selectOption('#seek select', 'position');
    await page.fill('#seek input', `${file}:${offset}`);
    await page.keyboard.press('Enter');
    await shown(page, '#seek-answer dd').toEqual(expect.arrayContaining([`${file}:${offset}`, gtids]));
    await shown(page, '#seek-answer pre').toContainEqual(expect.stringContaining(`MASTER_LOG_FILE`));
  });
});
