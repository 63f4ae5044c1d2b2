import { describe, expect, test } from 'vitest';
import {
  availableServers,
  dump,
  isHeartbeat,
  openDump,
  startForwarder,
  startRelay,
  startServer,
  until,
} from '../support/index.ts';
import { configWith, SPARE } from './view-site.ts';

// Only a MariaDB replica resumes inside a transaction by counting events.
describe.each((await availableServers()).filter((kind) => kind === 'mariadb'))('new rules for a %s replica', (kind) => {
  test('the account is held until the operator confirms, and a replica cut off inside a transaction loses no row', async () => {
    const [master, replica] = await Promise.all([startServer(kind), startServer(kind)]);
    const relay = await startRelay({ source: master, config: configWith() });
    const link = await startForwarder(relay);
    await replica.follow(link, { login: SPARE });
    await master.run('CREATE DATABASE shop', 'CREATE TABLE shop.a (v TEXT)', 'CREATE TABLE shop.b (v TEXT)');
    await replica.catchUpWith(master);
    const gtids = await master.gtidState();

    // The cut falls after the events of `a`. Resent without them, those of `b` would be discarded in their place.
    link.refusing = true;
    link.cutAfter(3000);
    await master.query(`BEGIN; INSERT INTO shop.a VALUES ('a'); INSERT INTO shop.b VALUES (REPEAT('b', 6000)); COMMIT`);
    await until(() => link.cuts > 0);
    relay.writeConfig(configWith({ include: ['shop.b'] }));
    relay.child?.kill('SIGHUP');
    await relay.waitForLog(/confirm-rules spare/);

    await relay.restart();
    link.refusing = false;
    const [{ events, error }] = await Promise.all([
      dump(relay, { login: SPARE, gtids }),
      until(() => replica.logs.includes('binrelay confirm-rules spare')),
    ]);
    expect(events).toEqual([]);
    expect(error).toMatchObject({ errno: 1105, message: expect.stringContaining('binrelay confirm-rules spare') });
    expect((await replica.replicaStatus()).Slave_IO_Running).not.toBe('No');
    await until(async () => (await relay.status()).source.state === 'streaming');
    expect((await relay.status()).heldAccounts).toEqual(['spare']);
    expect(await relay.cli('status')).toMatchObject({ code: 1, stdout: expect.stringMatching(/^Held +spare /m) });
    expect((await relay.metrics())['binrelay_account_held{user="spare"}']).toBe(1);

    await replica.stopReplica();
    await replica.startReplica();
    expect((await relay.cli('confirm-rules', 'eu')).code).toBe(1);
    expect((await relay.cli('confirm-rules', 'spare')).code).toBe(0);
    expect((await relay.status()).heldAccounts).toEqual([]);
    await replica.catchUpWith(master);
    expect(await replica.column('SELECT LENGTH(v) FROM shop.b')).toEqual([6000]);
    expect(await replica.column('SELECT v FROM shop.a')).toEqual([]);
  });

  test('rules that an account is given reach its open connections', async () => {
    const master = await startServer(kind);
    const relay = await startRelay({ source: master, config: { account: [SPARE] }, login: SPARE });
    const reader = await openDump(relay, { login: SPARE, follow: true, heartbeatSeconds: 0.05 });
    await reader.readUntil(isHeartbeat);
    const idle = await relay.connect();
    await idle.query('SHOW BINLOG EVENTS');

    relay.writeConfig(configWith());
    relay.child?.kill('SIGHUP');
    expect((await reader.readToEnd()).end).toBe('closed');
    await expect(idle.query('SHOW BINLOG EVENTS')).rejects.toThrow(/rules/);
  });
});
