import assert from 'node:assert/strict';
import { createConnection } from 'mysql2/promise';
import { describe, expect, test } from 'vitest';
import { adapted, scratchFile } from '../deploy/files.ts';
import {
  assertSameFiles,
  availableServers,
  bothFlavors,
  converge,
  freePort,
  HOST,
  needProgram,
  onCleanup,
  REPL,
  type Relay,
  showOnFailure,
  startForwarder,
  startLoad,
  startProgram,
  startRelay,
  startServer,
  until,
} from '../support/index.ts';
import { from } from './logins.ts';

const haproxy = await needProgram({ command: 'haproxy', debian: ['haproxy'] });

const BEHIND_PROXY = { proxy_protocol_from: [HOST] };

/** Runs the shipped example in front of two relays. */
async function startBalancer(a: Relay, b: Relay): Promise<{ port: number }> {
  const port = await freePort();
  const config = adapted('deploy/haproxy/haproxy.cfg', {
    'bind :3307': `bind ${HOST}:${port}`,
    '192.0.2.11:3307 port 9307': `${HOST}:${a.port} port ${a.adminPort}`,
    '192.0.2.12:3307 port 9307': `${HOST}:${b.port} port ${b.adminPort}`,
    'maxconn 4000': 'maxconn 100',
  });
  assert.equal(config.match(/^ +server /gm)?.length, 2, 'Every server must be one of this test');
  const balancer = startProgram(haproxy!, ['-db', '-f', scratchFile('haproxy.cfg', config)]);
  showOnFailure(() => `HAProxy logged:\n${balancer.output()}`);
  await until(async () => (await createConnection({ host: HOST, port, ...REPL })).end().then(() => true));
  return { port };
}

const hasReaders = (relay: Relay, count: number) =>
  until(async () => (await relay.status()).dumps.readers.length === count, { what: `${count} readers on the relay` });

describe.runIf(haproxy).each(await bothFlavors())('two relays behind HAProxy, on %s', (kind) => {
  test('replicas in both modes survive the death of either relay, also when the survivor is behind', async () => {
    const [master, byGtid, byPosition] = await Promise.all([startServer(kind), startServer(kind), startServer(kind)]);
    const linkOfB = await startForwarder(master);
    const [a, b] = await Promise.all([
      startRelay({ source: master, config: BEHIND_PROXY }),
      startRelay({ source: linkOfB, config: BEHIND_PROXY }),
    ]);
    const balancer = await startBalancer(a, b);
    const load = await startLoad(master);

    // With B away, both replicas land on A.
    await b.catchUpWith(master);
    await b.crash();
    await byGtid.follow(balancer, { by: 'gtid' });
    await byPosition.follow(balancer, { by: 'position' });
    await hasReaders(a, 2);

    // B returns without its link, and the replicas get a whole file ahead of it.
    linkOfB.refusing = true;
    await b.start();
    await master.query('FLUSH BINARY LOGS');
    await load.commits(50);
    await Promise.all([byGtid.catchUpWith(master), byPosition.catchUpWith(master)]);
    await a.crash();
    await hasReaders(b, 2);
    expect((await b.position()).file).not.toBe((await byPosition.replicaStatus()).Master_Log_File);

    linkOfB.refusing = false;
    await load.commits(50);
    await Promise.all([byGtid.catchUpWith(master), byPosition.catchUpWith(master)]);

    await a.start();
    await b.crash();
    await hasReaders(a, 2);
    await load.commits(50);
    await load.stop();
    await converge(master, byGtid, byPosition);
    expect(Number(await byPosition.value('SELECT COUNT(*) FROM d.t'))).toBe(load.committed.length);
    await assertSameFiles(master, a);
  });
});

describe.runIf(haproxy).each(await availableServers('mariadb'))('the PROXY protocol, on %s', (kind) => {
  test('host rules and status see the client, not HAProxy', async () => {
    const source = await startServer(kind);
    const remote = { user: 'remote', password: 'from-afar' };
    const config = { ...BEHIND_PROXY, account: [REPL, { ...remote, hosts: ['127.0.0.2'] }] };
    const [a, b] = await Promise.all([startRelay({ source, config }), startRelay({ source, config })]);
    const { port } = await startBalancer(a, b);
    const logInFrom = (localAddress: string) => createConnection({ ...from({ port }, localAddress), ...remote });

    const admitted = await logInFrom('127.0.0.2');
    onCleanup(() => admitted.destroy());
    const [connections] = await admitted.query('SHOW PROCESSLIST');
    expect(connections).toMatchObject([{ User: 'remote', Host: expect.stringMatching(/^127\.0\.0\.2:/) }]);

    await expect(logInFrom('127.0.0.3')).rejects.toThrow(/127\.0\.0\.3/);
    const failures = [await a.status(), await b.status()].flatMap(({ downstream }) => downstream.recentLoginFailures);
    expect(failures).toMatchObject([{ user: 'remote', address: '127.0.0.3', reason: 'host' }]);
  });
});
