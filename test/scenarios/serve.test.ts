import { once } from 'node:events';
import { createConnection } from 'mysql2/promise';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  bothFlavors,
  createTable,
  freePort,
  insertRows,
  onCleanup,
  REPL,
  runCli,
  type Server,
  scratchDirectory,
  startForwarder,
  startRelay,
  startServer,
  until,
  urlOf,
} from '../support/index.ts';

const serve = (...flags: string[]) =>
  runCli(['serve', '--data-dir', scratchDirectory(), '--listen', '0', '--admin', '0', ...flags]);

async function expectOneLine(flags: string[], code: number, cause: RegExp) {
  const result = await serve(...flags);
  expect(result.stderr.trimEnd().split('\n')).toEqual([expect.stringMatching(cause)]);
  expect(result.stderr).not.toContain('hunter2');
  expect(result.code).toBe(code);
}

describe.each((await bothFlavors()).slice(0, 1))('serve on %s', (kind) => {
  let master: Server;
  beforeAll(async () => {
    master = await startServer(kind);
  });

  describe('stops with one clear line for', () => {
    test('a wrong password', () =>
      expectOneLine(['--source', urlOf(master.port, { ...REPL, password: 'hunter2' })], 1, /Access denied.*password/));

    test('a missing privilege', async () => {
      await master.query(`CREATE USER weak@'%' IDENTIFIED BY 'hunter2'`);
      await expectOneLine(
        ['--source', urlOf(master.port, { user: 'weak', password: 'hunter2' })],
        1,
        /GRANT REPLICATION SLAVE/,
      );
    });

    test('a source with its binlog off', async () => {
      const unlogged = await startServer(kind, { flags: ['--skip-log-bin'] });
      await expectOneLine(['--source', unlogged.url], 1, /binlog off.*log_bin/);
    });

    test.each(['--listen', '--admin'])('a %s port in use', (flag) =>
      expectOneLine(['--source', master.url, flag, `${master.port}`], 1, new RegExp(`in use.*${flag}`)),
    );

    test('a data directory that is a file', () =>
      expectOneLine(['--source', master.url, '--data-dir', import.meta.filename], 2, /not a directory.*--data-dir/));

    test('a misspelt flag', () => expectOneLine(['--sorce=mysql://u:hunter2@db'], 2, /unknown option '--sorce'/));

    test('a URL without its flag', () => expectOneLine(['mysql://u:hunter2@db'], 2, /too many arguments/));

    test('no source', () => expectOneLine([], 2, /give --source/));
  });

  test('an unreachable source is reported once, and mirrored when it turns up', async () => {
    const link = await startForwarder({ port: await freePort() });
    const relay = await startRelay({ source: link, waitFor: 'healthy', flags: ['--log-format', 'pretty'] });
    await until(async () => (await relay.status()).source.counters.failures >= 3);
    expect((await relay.fetch('/readyz')).status).toBe(503);
    expect(relay.logs.match(/^\d\d:\d\d:\d\d WARN .*$/gm)).toEqual([expect.stringContaining(`127.0.0.1:${link.port}`)]);

    link.target = master;
    await relay.waitForLog(/INFO +ready listen=/);
    await relay.catchUpWith(master);
  });

  test('with a stored log, a wrong password does not stop the serving', async () => {
    const relay = await startRelay({ source: master, config: { account: [REPL] } });
    await relay.catchUpWith(master);
    await relay.restart({ source: urlOf(master.port, { ...REPL, password: 'hunter2' }) });
    await relay.waitForLog(/Access denied/);
    expect(await relay.position()).toEqual(await master.position());
  });

  test('SIGHUP changes accounts without dropping anyone, and a broken file changes nothing', async () => {
    const relay = await startRelay({ source: master, config: {} });
    const logIn = async (login: object) => {
      const connection = await createConnection({ host: '127.0.0.1', port: relay.port, ...login });
      onCleanup(() => connection.destroy());
      return connection;
    };
    const earlier = await logIn(REPL);
    const newcomer = { user: 'new', password: 'pw' };

    relay.writeConfig({ cache_size: '1GB', account: [newcomer] });
    relay.child?.kill('SIGHUP');
    await relay.waitForLog(/next start: cache_size"/);
    await expect(logIn(REPL)).rejects.toMatchObject({ errno: 1045 });
    await earlier.ping();

    relay.writeConfig('[[acount]]');
    relay.child?.kill('SIGHUP');
    await relay.waitForLog(/reload failed.*did you mean account/);
    await (await logIn(newcomer)).ping();

    const dropped = once(earlier, 'error');
    expect(await relay.stop()).toBe(0);
    await dropped;
  });

  test('the first catch-up shows its progress and the time left', async () => {
    await createTable(master);
    await insertRows(master, 10, 1_000_000);
    const relay = await startRelay({ source: master, flags: ['--rate-limit', '100kB/s'] });
    await relay.waitForLog(/Catching up: \d+%, .* of 10\.0 MB, .*\/s, .*s left/);
    expect((await relay.cli('status')).stdout).toMatch(/^Catch-up .* left$/m);
  });
});
