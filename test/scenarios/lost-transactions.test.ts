import { describe, expect, test } from 'vitest';
import {
  bothFlavors,
  converge,
  dump,
  insertRows,
  isCommit,
  startForwarder,
  startRelay,
  startServer,
  startServers,
} from '../support/index.ts';
import { fillFiles, followsMaster, mastersOf, promote, snapshotOf, sourceError, switchSource } from './promotion.ts';

describe.each(await bothFlavors())('%s', (kind) => {
  test('only force accepts a master that lacks transactions, and readers that have them are stopped', async () => {
    const [master, successor, clean, tainted] = await startServers(kind, 4);
    const relay = await startRelay({ source: master });
    await fillFiles(master, 2);
    for (const replica of [successor, clean, tainted]) await replica.follow(relay);
    await converge(master, successor, clean);
    await clean.stopReplica();
    await promote(successor);
    await insertRows(master, 3);
    await converge(master, tainted);
    const oldEnd = await relay.position();
    await master.crash();

    await relay.restart({ source: successor });
    expect(await sourceError(relay, 'SOURCE_REPLACED')).toMatch(/lacks .*--force/);
    expect((await dump(relay)).events.filter(isCommit)).toHaveLength(7);
    expect(await mastersOf(relay)).toEqual([master.serverId]);

    const { missing } = await switchSource(relay, successor, '--dry-run');
    expect(await switchSource(relay, successor, '--force')).toMatchObject({ applied: true, missing });
    await insertRows(successor, 5, 50);
    expect(await tainted.replicaError()).toMatch(/given up in the switch/);
    expect(await tainted.value('SELECT COUNT(*) FROM d.t')).toBe(7);
    expect((await dump(relay, { from: oldEnd })).error?.message).toMatch(/lacks transactions that this replica has/);

    // A replica from before the loss is spared what was given up.
    await clean.startReplica();
    await converge(successor, clean);
    expect((await dump(relay, { gtids: '' })).events.filter(isCommit)).toHaveLength(9);
  });

  test("a reader with a former master's transactions that no timeline has is refused", async () => {
    const [master, successor] = await startServers(kind, 2);
    const link = await startForwarder(master);
    const relay = await startRelay({ source: link });
    await fillFiles(master, 1);
    await successor.follow(relay);
    await converge(master, successor);
    await promote(successor);
    link.freeze();
    await insertRows(master, 1);
    const gtids = await master.gtidState();
    await master.crash();

    expect(await switchSource(relay, successor)).toMatchObject({ applied: true, missing: '' });
    await insertRows(successor, 3);
    await relay.catchUpWith(successor);
    const { events, error } = await dump(relay, { gtids, follow: true });
    expect([events, error?.errno]).toEqual([[], 1236]);
  });

  test('a master restored from a snapshot needs force, and doubtful readers need admitting', async () => {
    const master = await startServer(kind);
    const relay = await startRelay({ source: master });
    await fillFiles(master, 2);
    const kept = await master.gtidState();
    const restore = snapshotOf(master);
    await insertRows(master, 2);
    const doubtful = await master.gtidState();
    await relay.catchUpWith(master);

    await relay.stop();
    await restore();
    await insertRows(master, 4, 50);
    await relay.start();
    await sourceError(relay, 'SOURCE_DIVERGED');

    const refused = await switchSource(relay, master);
    expect(refused).toMatchObject({ code: 1, message: expect.stringContaining('GTIDs prove nothing') });
    expect(await switchSource(relay, master, '--force')).toMatchObject({ applied: true, verdict: 'new-timeline' });
    await followsMaster(relay, master, 2);

    const commitsAfter = async (gtids: string, serverId: number) => {
      const { events, error } = await dump(relay, { gtids, serverId });
      return error?.message ?? events.filter(isCommit).length;
    };
    expect(await commitsAfter(kept, 21)).toBe(4);
    expect(await commitsAfter(doubtful, 21)).toBe(2);
    expect(await commitsAfter(doubtful, 22)).toMatch(/--admit 22/);
    await relay.restart();
    expect(await commitsAfter(doubtful, 22)).toMatch(/--admit 22/);
    expect((await relay.cli('switch-source', '--admit', '22')).code).toBe(0);
    expect(await commitsAfter(doubtful, 22)).toBe(2);
    expect(await commitsAfter(doubtful, 23)).toMatch(/--admit 23/);
  });

  test('a master that was reset needs force, and overwrites nothing', async () => {
    const master = await startServer(kind);
    const relay = await startRelay({ source: master });
    await fillFiles(master, 2);
    const before = await master.gtidState();
    await relay.catchUpWith(master);
    await relay.stop();
    await master.query(kind === 'mariadb' ? 'RESET MASTER' : 'RESET BINARY LOGS AND GTIDS');
    await insertRows(master, 10);
    await relay.start();
    await sourceError(relay, 'SOURCE_DIVERGED');

    expect(await switchSource(relay, master)).toMatchObject({ verdict: 'refused' });
    expect(await switchSource(relay, master, '--force')).toMatchObject({ applied: true, firstFile: 'bin.000001' });
    await followsMaster(relay, master, 2);
    expect((await dump(relay, { gtids: before, serverId: 21 })).error?.message).toMatch(/--admit 21/);
    expect((await dump(relay, { gtids: '' })).events.filter(isCommit)).toHaveLength(10);
    const old = await dump(relay, { login: { user: 'repl#1', password: 'secret' } });
    expect(old.events.filter(isCommit)).toHaveLength(4);
  });
});
