import { beforeAll, describe, expect, test } from 'vitest';
import {
  assertSameFiles,
  availableServers,
  bothFlavors,
  converge,
  createTable,
  dump,
  FaultyDisk,
  insertEventsOf,
  insertRows,
  isCommit,
  openDump,
  type Server,
  startRelay,
  startServer,
  until,
} from '../support/index.ts';
import {
  assertAcknowledged,
  assertAcknowledgesOver,
  assertLoadAcknowledged,
  assertSurvivesDeaths,
  LINK_KINDS,
  servedIds,
  startAcknowledging,
  startSemiSyncMaster,
} from '../support/semi-sync.ts';

// `npm run soak -- --semi-sync` runs the links with 10,000 commits each, and many more deaths.
describe.each(await bothFlavors())('semi-sync with %s', (kind) => {
  let master: Server;
  beforeAll(async () => {
    master = await startSemiSyncMaster(kind);
  });

  test('is off by default', async () => {
    const relay = await startRelay({ source: master });
    await relay.catchUpWith(master);
    expect((await master.semiSyncStatus()).clients).toBe('0');
  });

  test.each(LINK_KINDS)(
    'acknowledges every commit with TLS $tls and compression $compressed, also after a cut',
    (link) => assertAcknowledgesOver(master, link, 300),
  );

  test('loses no confirmed commit when master and relay die together and the relay loses power', async () => {
    expect(await assertSurvivesDeaths(kind, kind === 'mariadb' ? 4 : 2)).toBeGreaterThan(80);
  });

  test('is not held up by readers that have stalled, and feeds a semi-sync replica asynchronously', async () => {
    const [relay, replica] = await Promise.all([startAcknowledging(master), startServer(kind)]);
    await replica.enableSemiSyncReplica();
    await replica.follow(relay);
    await Promise.all(Array.from({ length: 5 }, () => openDump(relay, { follow: true })));

    // With its two semi-sync bytes, this event exactly fills a packet.
    await assertAcknowledged(master, 2, () => insertEventsOf(master, 0xffffff - 3));
    await assertLoadAcknowledged(master, 100);
    await converge(master, replica);
  });
});

describe.each(await availableServers('mariadb'))('a commit on %s whose fsync failed', (kind) => {
  test.each([
    ['the disk heals', false],
    ['the relay is killed and the disk heals', true],
  ])('is neither acknowledged nor served, and is on the disk after %s', async (_name, isKilled) => {
    const master = await startSemiSyncMaster(kind);
    const disk = new FaultyDisk();
    const relay = await startAcknowledging(master, disk.relayOptions);
    await insertRows(master);

    disk.fail('sync', 'EIO');
    const commit = (await master.connect()).query("INSERT INTO d.t VALUES (77, '')");
    await until(async () => (await relay.status()).source.state === 'paused');
    expect(await master.semiSyncStatus()).toMatchObject({ yes_tx: '1' });
    expect((await dump(relay)).events.filter(isCommit)).toHaveLength(1);

    if (isKilled) await relay.crash();
    disk.heal();
    if (isKilled) await relay.start();
    await commit;
    await Promise.all([master.crash(), disk.losePower(relay)]);
    await relay.start();
    expect(await servedIds(relay)).toEqual(new Set([1, 77]));
  });
});

const available = await availableServers();
const plugins = (
  [
    { kind: 'mariadb', role: 'master' },
    { kind: 'mysql-8.0', role: 'master' },
    { kind: 'mysql-8.0', role: 'source' },
    { kind: 'mysql-9.6', role: 'source' },
  ] as const
).filter(({ kind }) => available.includes(kind));

test.each(plugins)(
  '$kind counts the relay with its $role plugin: loaded late, across a restart, and switched off and on',
  async ({ kind, role }) => {
    const master = await startServer(kind);
    await createTable(master);
    const relay = await startRelay({ source: master, flags: ['--semi-sync'] });
    await relay.catchUpWith(master);
    expect((await relay.status()).source.semiSync).toBe('unavailable');
    await master.enableSemiSyncMaster({ legacy: role === 'master' });
    await assertAcknowledged(master, 3, () => insertRows(master, 3));
    expect((await relay.status()).source.semiSync).toBe('active');

    await relay.restart();
    // Until the new dump replaces it, the master still counts the closed one, and would log a write to it.
    await until(async () => (await relay.status()).source.state === 'streaming');
    await assertAcknowledged(master, 3, () => insertRows(master, 3));

    await master.query(`SET GLOBAL rpl_semi_sync_${role}_enabled = 0`);
    await insertRows(master, 3);
    await until(async () => (await relay.status()).source.semiSync === 'unavailable');
    await master.query(`SET GLOBAL rpl_semi_sync_${role}_enabled = 1`);
    await assertAcknowledged(master, 3, () => insertRows(master, 3));

    await until(async () => (await master.semiSyncStatus()).clients === '1');
    // MySQL logs this one whenever a semi-sync connection closes.
    expect(master.logs.match(/\[ERROR\](?!.*MY-001158).*/g)).toBeNull();
    await assertSameFiles(master, relay);
  },
);
