import { describe, expect, test } from 'vitest';
import { parseSourceUrl } from '../../src/client/source-url.ts';
import { availableServers, converge, startRelay } from '../support/index.ts';
import { startSite } from '../support/sync.ts';
import { startJob } from '../sync/in-process.ts';
import { followsMaster, promote, switchSource } from './promotion.ts';

describe.each(await availableServers('mariadb'))('%s', (kind) => {
  test("a job stops at the end of the old master's binlog when its relay switches, and can start afresh", async () => {
    const [master, candidate, target] = await Promise.all([startSite(kind), startSite(kind), startSite(kind)]);
    const relay = await startRelay({ source: master });
    await candidate.query(`SET GLOBAL gtid_slave_pos = '${await master.value('SELECT @@gtid_binlog_pos')}'`);
    await candidate.follow(master);
    await relay.catchUpWith(master);
    const from = parseSourceUrl(relay.url);
    const live = await startJob(master, target, { from, rules: { include: ['d'] } });
    const asLate = { include: ['d'], rename: { d: 'late' } };
    const behind = await startJob(master, target, { from, rules: asLate });
    await behind.stop();
    await master.run('CREATE DATABASE d', 'CREATE TABLE d.t (n INT)', 'INSERT INTO d.t VALUES (1)');
    await converge(master, candidate);
    await live.catchUp();
    await master.crash();
    await promote(candidate);
    expect(await switchSource(relay, candidate)).toMatchObject({ verdict: 'new-timeline' });
    await candidate.query('INSERT INTO d.t VALUES (2)');
    await followsMaster(relay, candidate, 2);

    expect(await live.stopped()).toMatch(/after a failover.*start it afresh/);
    expect(await target.column('SELECT n FROM d.t')).toEqual([1]);

    // Both masters have a file of this name, so the relay has to be told which is meant.
    const onTimeline = (n: number) => parseSourceUrl(relay.url.replace(`//${from.user}:`, `//${from.user}%23${n}:`));
    expect(await (await behind.start()).stopped()).toContain(`'${from.user}#1' for timeline 1`);
    await behind.stop();
    const { marker } = behind.options;
    const told = await startJob(master, target, { from: onTimeline(1), marker, rules: asLate });
    expect(await told.stopped()).toContain('the end of the binlog');
    expect(await target.column('SELECT n FROM late.t')).toEqual([1]);

    await target.query('DROP TABLE d.t');
    const afresh = await startJob(candidate, target, { from: onTimeline(2), copy: true, rules: { include: ['d'] } });
    await candidate.query('INSERT INTO d.t VALUES (3)');
    await afresh.catchUp();
    expect(await target.column('SELECT n FROM d.t')).toEqual([1, 2, 3]);
  });
});
