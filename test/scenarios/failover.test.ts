import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  assertSameFiles,
  availableServers,
  bothFlavors,
  converge,
  dump,
  FaultyDisk,
  insertRows,
  isCommit,
  REPL,
  startForwarder,
  startLoad,
  startRelay,
  startServers,
  until,
} from '../support/index.ts';
import { fillFiles, followsMaster, hasRowsOf, mastersOf, promote, sourceError, switchSource } from './promotion.ts';

describe.each(await bothFlavors())('%s', (kind) => {
  test('the runbook loses no acknowledged commit and leaves the other replicas untouched', async () => {
    const [master, candidate, connected, farBack] = await startServers(kind, 4);
    await master.enableSemiSyncMaster();
    const ahead = await startRelay({ source: master, flags: ['--semi-sync'] });
    const slowLink = await startForwarder(master);
    const behind = await startRelay({ source: slowLink });
    await fillFiles(master, 3);
    await candidate.follow(behind);
    await connected.follow(ahead);
    await farBack.follow(behind);
    await converge(master, candidate, farBack);
    await farBack.stopReplica();

    const load = await startLoad(master, { writers: 4 });
    await load.commits(50);
    slowLink.freeze();
    await load.commits(100);
    await master.crash();
    await load.stop();

    // 1. Find the most advanced relay.
    await sourceError(ahead, 'SOURCE_UNREACHABLE');
    const end = await ahead.position();
    expect(end.offset).toBeGreaterThan((await behind.position()).offset);

    // 2. Ask what the candidate lacks. A refusal changes nothing.
    const lacking = await switchSource(ahead, candidate, '--dry-run');
    expect(lacking).toMatchObject({ code: 1, verdict: 'refused', missing: expect.stringMatching(/\d/) });
    expect(await switchSource(ahead, candidate)).toMatchObject({ code: 1, applied: false });
    expect(await ahead.position()).toEqual(end);

    // 3. Let it catch up from that relay.
    await candidate.follow(ahead);
    await until(async () => (await switchSource(ahead, candidate, '--dry-run')).code === 0);
    expect(await mastersOf(ahead)).toEqual([master.serverId]);

    // 4. Promote it and switch every relay.
    await promote(candidate);
    await candidate.enableSemiSyncMaster();
    for (const relay of [ahead, behind]) {
      expect(await switchSource(relay, candidate)).toMatchObject({ code: 0, verdict: 'new-timeline', applied: true });
    }
    await insertRows(candidate, 20);

    await farBack.startReplica();
    await converge(candidate, connected, farBack);
    expect(await connected.column('SELECT id FROM d.t')).toEqual(expect.arrayContaining(load.committed));
    expect(await candidate.semiSyncStatus()).toMatchObject({ status: 'ON', no_tx: '0' });
    await assertSameFiles(candidate, ahead);

    // The switch outlasts a restart with the old settings.
    await behind.restart();
    await insertRows(candidate, 3);
    await converge(candidate, farBack);
  });

  test('another master behind the same address begins a timeline, and no reader is guessed across', async () => {
    const [master, successor, byGtid, byPosition] = await startServers(kind, 4);
    const address = await startForwarder(master);
    const disk = new FaultyDisk();
    const relay = await startRelay({ source: address, ...disk.relayOptions });
    const cutLink = await startForwarder(relay);
    await fillFiles(master, 9);
    await successor.follow(master);
    await byGtid.follow(cutLink);
    await byPosition.follow(relay, { by: 'position' });
    await converge(master, byGtid);

    // The GTID replica is cut off inside the old master's last transaction.
    cutLink.refusing = true;
    cutLink.cutAfter(50_000);
    await master.query(`INSERT INTO d.t (v) VALUES ${Array(20).fill("(REPEAT('y', 10000))").join()}`);
    await until(() => cutLink.cuts > 0);
    await converge(master, successor);
    await relay.catchUpWith(master);
    const oldPath = relay.pathOf('bin.000001');
    const oldBytes = readFileSync(oldPath);

    await master.crash();
    await promote(successor);
    await insertRows(successor, 5);
    address.target = successor;
    await followsMaster(relay, successor, 2);
    expect(readFileSync(oldPath)).toEqual(oldBytes);
    expect(relay.pathOf('bin.000001')).not.toBe(oldPath);
    await assertSameFiles(successor, relay);

    cutLink.refusing = false;
    await converge(successor, byGtid);

    // By position: all of the old timeline, then the statement with which to carry on.
    const statement = /carry on with: (CHANGE .*=(?:no|0))/.exec(await byPosition.replicaError())![1];
    await until(async () => (await byPosition.value('SELECT COUNT(*) FROM d.t')) === 38);
    await byPosition.stopReplica();
    await byPosition.query(statement);
    await byPosition.startReplica();
    await byPosition.catchUpWith(successor);
    expect(await byPosition.checksums()).toEqual(await successor.checksums());

    // Both timelines have a bin.000001.
    const from = { file: 'bin.000001', offset: 4 };
    const refused = await dump(relay, { from });
    expect(refused.events).toEqual([]);
    expect(refused.error).toMatchObject({ errno: 1236, message: expect.stringMatching(/repl#1.*repl#2/) });
    for (const [timeline, commits] of [
      [1, 19],
      [2, 24],
    ]) {
      const chosen = await dump(relay, { from, login: { ...REPL, user: `repl#${timeline}` } });
      expect([chosen.end, chosen.events.filter(isCommit).length]).toEqual(['eof', commits]);
    }
    expect((await dump(relay, { gtids: '' })).events.filter(isCommit)).toHaveLength(24);

    // Power is lost after the switch; then the disk is left as by a crash in the middle of it.
    await disk.losePower(relay);
    await relay.start();
    expect(await mastersOf(relay)).toEqual([master.serverId, successor.serverId]);
    await byPosition.stopReplica();
    await relay.crash();
    const second = join(dirname(oldPath), '..', '2');
    for (const entry of readdirSync(second)) rmSync(join(second, entry));
    await relay.start({ nodeFlags: [] });
    await insertRows(successor, 3);
    await converge(successor, byGtid);
  });
});

describe.each(await availableServers('mysql-8.4'))('%s without GTIDs', (kind) => {
  test('the operator says where the new master takes over', async () => {
    const [master, successor, replica] = await startServers(kind, 3, { gtidMode: false });
    const relay = await startRelay({ source: master });
    await fillFiles(master, 2);
    await successor.follow(relay, { by: 'position' });
    await replica.follow(relay, { by: 'position' });
    await successor.catchUpWith(master);
    await master.crash();
    await promote(successor);
    const { file, offset } = await successor.position();
    await insertRows(successor, 5);

    const refused = await switchSource(relay, successor, '--force');
    expect(refused).toMatchObject({ code: 1, message: expect.stringContaining('--position') });
    expect(await switchSource(relay, successor, '--position', `${file}:${offset + 1}`)).toMatchObject({
      code: 1,
      message: expect.stringContaining('between two transactions'),
    });
    expect(await switchSource(relay, successor, '--position', `${file}:${offset}`)).toMatchObject({ applied: true });

    const statement = /carry on with: (CHANGE .*=(?:no|0))/.exec(await replica.replicaError())![1];
    expect(statement).toContain(`SOURCE_LOG_POS=${offset}`);
    await until(async () => (await replica.value('SELECT COUNT(*) FROM d.t')) === 4);
    await replica.stopReplica();
    await replica.query(statement);
    await replica.startReplica();
    await hasRowsOf(successor, replica);
    expect(await replica.checksums()).toEqual(await successor.checksums());
  });
});
