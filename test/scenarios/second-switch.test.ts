import { describe, expect, test } from 'vitest';
import {
  availableServers,
  bothFlavors,
  converge,
  createTable,
  dump,
  insertRows,
  isCommit,
  REPL,
  type Relay,
  startForwarder,
  startRelay,
  startServers,
  until,
} from '../support/index.ts';
import { fillFiles, followsMaster, promote, snapshotOf, sourceError, switchSource } from './promotion.ts';

async function commitsAfter(relay: Relay, gtids: string, serverId = 0) {
  const { events, error } = await dump(relay, { gtids, serverId });
  return error?.message ?? events.filter(isCommit).length;
}

describe.each(await bothFlavors())('%s', (kind) => {
  test('replicas and a child of two siblings follow a switch there and back', async () => {
    const [a, b, replica] = await startServers(kind, 3);
    const ahead = await startRelay({ source: a });
    const link = await startForwarder(a);
    const behind = await startRelay({ source: link });
    const child = await startRelay({ config: { source: { url: [ahead.url, behind.url] } } });
    await fillFiles(a, 2);
    await b.follow(a);
    await replica.follow(child);
    await behind.catchUpWith(a);
    link.freeze();
    await insertRows(a, 3);
    await converge(a, b, replica);
    const end = await a.position();

    await promote(b);
    expect(await switchSource(behind, b)).toMatchObject({ applied: true });
    // The sibling has less of the old master's binlog, so moving to it is a change of master too.
    expect(await switchSource(ahead, behind, '--dry-run')).toMatchObject({ verdict: 'new-timeline' });
    expect(await switchSource(ahead, b)).toMatchObject({ applied: true });
    await insertRows(b, 3);
    await followsMaster(behind, b, 2);
    // That sibling cannot know that such a position is not from the old master.
    for (const from of [end, { file: 'bin.000007', offset: 4 }]) {
      const { events, error } = await dump(behind, { from });
      expect([events, error?.errno]).toEqual([[], 1236]);
    }
    const early = await dump(behind, { login: { ...REPL, user: 'repl#3' } });
    expect(early.error).toMatchObject({ errno: 1105, message: expect.stringContaining('timeline 3 yet') });

    await converge(b, replica);
    await behind.stop();
    await insertRows(b, 2);
    if (kind === 'mariadb') await a.query('SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos');
    await a.follow(b);
    await converge(b, a, replica);
    await promote(a);
    expect(await switchSource(ahead, a)).toMatchObject({ applied: true });
    await b.crash();
    await behind.start();
    expect(await switchSource(behind, a)).toMatchObject({ applied: true });
    await insertRows(a, 3);
    await converge(a, replica);

    await ahead.crash();
    await insertRows(a, 3);
    await converge(a, replica);
    for (const relay of [behind, child]) expect(await commitsAfter(relay, '')).toBe(18);
  });

  test('a former master that has issued its last GTIDs again needs force to come back', async () => {
    const [a, b] = await startServers(kind, 2);
    const relay = await startRelay({ source: a });
    await fillFiles(a, 1);
    const restore = snapshotOf(a);
    await insertRows(a, 2);
    await b.follow(relay);
    await converge(a, b);
    await promote(b);
    expect(await switchSource(relay, b)).toMatchObject({ applied: true });
    await followsMaster(relay, b, 2);

    await restore();
    await insertRows(a, 2, 50);
    expect(await a.gtidState()).toBe(await b.gtidState());
    expect(await switchSource(relay, a)).toMatchObject({ code: 1, message: expect.stringContaining('prove nothing') });
    expect(await switchSource(relay, a, '--force')).toMatchObject({ applied: true });
    await followsMaster(relay, a, 3);
    expect(await commitsAfter(relay, await b.gtidState(), 21)).toMatch(/--admit 21/);
  });

  test('transactions that were given up can come back with their master', async () => {
    const [a, b, replica] = await startServers(kind, 3);
    const relay = await startRelay({ source: a });
    await fillFiles(a, 1);
    for (const server of [b, replica]) await server.follow(relay);
    await converge(a, b, replica);
    await replica.stopReplica();
    await promote(b);
    await insertRows(a, 2);
    await relay.catchUpWith(a);
    expect(await switchSource(relay, b, '--force')).toMatchObject({ applied: true });
    await followsMaster(relay, b, 2);
    await replica.startReplica();
    await until(async () => (await relay.status()).dumps.readers.some(({ state }) => state === 'live'));

    expect(await switchSource(relay, a)).toMatchObject({ applied: true });
    await converge(a, replica);
    await replica.stopReplica();
    await replica.startReplica();
    await insertRows(a, 1);
    await converge(a, replica);
  });
});

describe.each(await availableServers('mariadb'))('%s', (kind) => {
  test('a reader stranded on a former master is refused, also once that master is back', async () => {
    const [a, b] = await startServers(kind, 2);
    const relay = await startRelay({ source: a });
    await fillFiles(a, 1);
    await b.follow(relay);
    await converge(a, b);
    await promote(b);
    const stranded = (await a.gtidState()).replace(/\d+$/, (sequence) => String(Number(sequence) + 1));
    expect(await switchSource(relay, b)).toMatchObject({ applied: true });
    await insertRows(b, 3);
    await a.query('SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos');
    await a.follow(relay);
    await converge(b, a);
    await promote(a);
    expect(await switchSource(relay, a)).toMatchObject({ applied: true });
    await insertRows(a, 1);
    await followsMaster(relay, a, 3);
    expect(await commitsAfter(relay, stranded)).toMatch(/given up/);
  });

  test('a reader from far back is spared what a second switch gave up of the first master', async () => {
    const [a, b, c] = await startServers(kind, 3);
    const relay = await startRelay({ source: a });
    await createTable(a);
    const early = await a.gtidState();
    await insertRows(a, 2);
    for (const server of [b, c]) await server.follow(relay);
    await converge(a, b, c);
    await promote(c);
    await insertRows(a, 3);
    await converge(a, b);
    await promote(b);
    expect(await switchSource(relay, b)).toMatchObject({ applied: true });
    await followsMaster(relay, b, 2);

    expect(await switchSource(relay, c, '--force')).toMatchObject({ applied: true });
    await insertRows(c, 1);
    await followsMaster(relay, c, 3);
    expect(await commitsAfter(relay, early)).toBe(3);
    expect(await commitsAfter(relay, await b.gtidState())).toMatch(/given up/);
  });

  test('a candidate made from a backup is accepted, though its binlog never saw an earlier master or a quiet domain', async () => {
    const [master, candidate, replica] = await startServers(kind, 3);
    const relay = await startRelay({ source: master });
    await master.run('SET server_id = 7');
    await createTable(master);
    await master.run(`SET server_id = ${master.serverId}`, 'SET gtid_domain_id = 1', 'CREATE DATABASE quiet');
    await master.run('SET gtid_domain_id = 0', 'CREATE DATABASE more');
    await candidate.run('SET sql_log_bin = 0', 'CREATE DATABASE quiet', 'CREATE DATABASE more');
    await createTable(candidate);
    await candidate.run('SET sql_log_bin = 1', `SET GLOBAL gtid_slave_pos = '${await master.gtidState()}'`);
    await candidate.follow(relay);
    await replica.follow(relay);
    await insertRows(master, 3);
    await converge(master, candidate, replica);

    await master.crash();
    await sourceError(relay, 'SOURCE_UNREACHABLE');
    await promote(candidate);
    expect(await switchSource(relay, candidate)).toMatchObject({ applied: true, missing: '' });
    for (const domain of [0, 1]) {
      await candidate.run(`SET gtid_domain_id = ${domain}`, 'FLUSH BINARY LOGS');
      await insertRows(candidate, 2);
      await candidate.run('FLUSH BINARY LOGS');
      await replica.catchUpWith(candidate);
      await replica.stopReplica();
      await replica.startReplica();
    }
    await converge(candidate, replica);
    expect(await commitsAfter(relay, '')).toBe(7);
  });
});
