import { beforeAll, describe, expect, test } from 'vitest';
import { availableServers, type Server, startRelay, until } from '../support/index.ts';
import { jobSection, prepareSync, reachEnd, SYNC, settle, startSite, startSync, syncUrl } from '../support/sync.ts';
import { type Job, startPair } from '../sync/in-process.ts';

describe.each(await availableServers('mariadb'))('%s', (kind) => {
  let sites: [Server, Server, Server, Server];
  beforeAll(async () => {
    sites = await Promise.all([startSite(kind), startSite(kind), startSite(kind), startSite(kind)]);
  });

  test('a job copies from the server, reads through a relay, and is answered and compared by command', async () => {
    const [a, b] = sites;
    await a.run(
      'CREATE DATABASE shop',
      'CREATE TABLE shop.t (id INT PRIMARY KEY, v TEXT)',
      "INSERT INTO shop.t VALUES (1, 'one')",
    );
    const relay = await startRelay({ source: a });
    const sync = await startSync({ sync: [jobSection('a-to-b', a, b, { from: relay.url, copy_from: syncUrl(a) })] });
    await a.query("INSERT INTO shop.t VALUES (2, 'two')");
    await reachEnd(sync.job('a-to-b'), a);
    expect(await sync.cli('sync', '--compare')).toMatchObject({ code: 0, stdout: 'a-to-b: shop.t: equal, 2 rows\n' });

    await b.query("UPDATE shop.t SET v = 'private' WHERE id = 1");
    await a.query("UPDATE shop.t SET v = 'new' WHERE id = 1");
    await sync.reach('stopped');
    const [compared, shown, checked] = await Promise.all([
      sync.cli('sync', '--compare'),
      sync.cli('sync', '--resolve', 'a-to-b'),
      sync.cli('check'),
    ]);
    expect(compared).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('source: id=1, v="new"\n  target: id=1, v="private"'),
    });
    expect(shown.stdout).toMatch(/Conflict in shop\.t.*v="one".*v="new".*v="private".*--keep source/s);
    expect(checked).toMatchObject({ code: 1, stdout: expect.stringContaining('The job is stopped') });
    expect(sync.logs).toContain('private');
    expect((await fetch(`${sync.adminUrl}/readyz`)).ok).toBe(false);
    const status = await (await fetch(`${sync.adminUrl}/api/status`)).text();
    expect(status).toContain('Conflict in shop.t');
    expect(status).not.toContain('private');
    expect(status + sync.logs).not.toContain(SYNC.password);

    expect((await sync.cli('sync', '--resolve', 'a-to-b', '--keep', 'source')).code).toBe(0);
    await until(async () => (await b.value('SELECT v FROM shop.t WHERE id = 1')) === 'new');
    await until(async () =>
      /^binrelay_sync_conflicts_total\{.*\} 1$/m.test(await (await fetch(`${sync.adminUrl}/metrics`)).text()),
    );
  });

  test('the command exits, naming the job and the setting, when a job refuses to start', async () => {
    const lax = await startSite(kind, ['--binlog-row-metadata=MINIMAL']);
    const sync = await prepareSync({ sync: [jobSection('lax', lax, sites[1], { marker: 'lax' })] });
    expect(await sync.cli('sync')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/lax cannot start.*Set binlog_row_metadata=FULL/),
    });
  });

  test('in a star of pairs, rows and DDL reach every site once', async () => {
    const [hub, ...spokes] = sites;
    const jobs: Job[] = [];
    for (const spoke of spokes) jobs.push(...(await startPair(hub, spoke)));
    await spokes[0].run('CREATE DATABASE star', 'CREATE TABLE star.t (n INT)', 'CREATE TABLE star.gone (n INT)');
    await settle(jobs);
    await Promise.all(sites.map((site, n) => site.query(`INSERT INTO star.t VALUES (${n})`)));
    await spokes[1].query('DROP TABLE star.gone');
    await settle(jobs);
    for (const site of sites) {
      expect(await site.column('SELECT n FROM star.t ORDER BY n')).toEqual([0, 1, 2, 3]);
      expect(await site.column('SHOW TABLES FROM star')).toEqual(['t']);
    }
  });
});
