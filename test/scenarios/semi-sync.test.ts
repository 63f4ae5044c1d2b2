import { beforeAll, describe, expect, test } from 'vitest';
import {
  assertSameFiles, availableServers, bothFlavors, converge, createTable, dump, FaultyDisk, insertEventsOf, insertRows, isCommit, openDump, type Relay,
  type RelayOptions, type Server, type ServerKind, startForwarder, startLoad, startRelay, startServer, until,
} from '../support/index.ts';

async function startMaster(kind: ServerKind, legacy = false): Promise<Server> {
  const master = await startServer(kind, { tls: true });
  await createTable(master);
  await master.enableSemiSyncMaster({ legacy });
  return master;
}

async function startAcknowledging(master: Server, options: RelayOptions = {}): Promise<Relay> {
  const relay = await startRelay({ source: master, ...options, flags: ['--semi-sync', ...(options.flags ?? [])] });
  await until(async () => (await relay.status()).source.semiSync === 'active');
  return relay;
}

/** Demands that the work's commits, at least that many, all waited for an acknowledgement and got it. */
async function expectAcknowledged(master: Server, commits: number, work: () => Promise<unknown>): Promise<void> {
  const before = await master.semiSyncStatus();
  await work();
  const after = await master.semiSyncStatus();
  expect(after).toMatchObject({ status: 'ON', no_tx: before.no_tx });
  expect(Number(after.yes_tx) - Number(before.yes_tx)).toBeGreaterThanOrEqual(commits);
}

async function commitTogether(master: Server, commits: number): Promise<void> {
  const load = await startLoad(master, { writers: 16, pauseMs: 0 });
  await load.commits(commits);
  await load.stop();
}

/** The ids of the rows of d.t that the relay serves. */
async function servedIds(relay: Relay): Promise<Set<number>> {
  const idOffset = { 23: 30, 30: 32 } as Record<number, number>; // By type of Write_rows event.
  const { events, end } = await dump(relay);
  expect(end).toBe('eof');
  return new Set(events.filter(({ type }) => type in idOffset).map(({ type, bytes }) => bytes.readUIntLE(idOffset[type]!, 6)));
}

describe.each(await bothFlavors())('semi-sync with %s', (kind) => {
  let master: Server;
  beforeAll(async () => {
    master = await startMaster(kind);
  });

  test('is off by default', async () => {
    const relay = await startRelay({ source: master });
    await relay.catchUpWith(master);
    expect((await master.semiSyncStatus()).clients).toBe('0');
  });

  const links = [false, true].flatMap((tls) => [false, true].map((compressed) => ({ tls, compressed })));

  test.each(links)('acknowledges every commit with TLS $tls and compression $compressed, also after a cut', async ({ tls, compressed }) => {
    const link = await startForwarder(master, { jitterMs: 1 });
    const source = `${link.url}?ssl-mode=${tls ? 'required' : 'disabled'}`;
    const relay = await startAcknowledging(master, { source, flags: compressed ? ['--compress'] : [] });

    await expectAcknowledged(master, 300, () => commitTogether(master, 300));
    expect((await relay.status()).source).toMatchObject({ tls, compressed, counters: { connects: 1 } });

    link.cutAfter(3000);
    await expectAcknowledged(master, 200, () => commitTogether(master, 200));
    expect(link.cuts).toBe(1);
    await assertSameFiles(master, relay);
  });

  test('loses no confirmed commit when master and relay die together and the relay loses power', async () => {
    const master = await startMaster(kind);
    const disk = new FaultyDisk();
    const relay = await startAcknowledging(master, disk.relayOptions);
    for (let death = 0; death < (kind === 'mariadb' ? 5 : 2); death++) {
      if (death > 0) {
        await master.start();
        await master.enableSemiSyncMaster();
      }
      const load = await startLoad(master, { writers: 8, pauseMs: 0 });
      await load.commits(40);
      if (death % 2 === 1) await master.query('FLUSH BINARY LOGS');
      await load.commits(10 + death * 13);
      await Promise.all([master.crash(), disk.losePower(relay)]);
      await load.stop();

      await relay.start();
      const served = await servedIds(relay);
      expect(load.committed.filter((id) => !served.has(id))).toEqual([]);
    }
  });

  test('is not held up by readers that have stalled, and feeds a semi-sync replica asynchronously', async () => {
    const relay = await startAcknowledging(master);
    const replica = await startServer(kind);
    await replica.enableSemiSyncReplica();
    await replica.follow(relay);
    await Promise.all(Array.from({ length: 5 }, () => openDump(relay, { follow: true })));

    // With its two semi-sync bytes, this event exactly fills a packet.
    await expectAcknowledged(master, 2, () => insertEventsOf(master, 0xffffff - 3));
    await expectAcknowledged(master, 100, () => commitTogether(master, 100));
    await converge(master, replica);
  });
});

describe.each(await availableServers('mariadb'))('semi-sync with %s', (kind) => {
  test('neither acknowledges nor serves a commit whose fsync failed, and has it on disk once it does', async () => {
    const master = await startMaster(kind);
    const disk = new FaultyDisk();
    const relay = await startAcknowledging(master, disk.relayOptions);
    await insertRows(master);

    disk.fail('sync', 'EIO');
    const commit = (await master.connect()).query("INSERT INTO d.t VALUES (77, '')");
    await until(async () => (await relay.status()).source.state === 'paused');
    expect(await master.semiSyncStatus()).toMatchObject({ yes_tx: '1' });
    expect((await dump(relay)).events.filter(isCommit)).toHaveLength(1);

    disk.heal();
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

test.each(plugins)("$kind's rpl_semi_sync_$role counts the relay across a restart and being switched off and on", async ({ kind, role }) => {
  const master = await startMaster(kind, role === 'master');
  const relay = await startAcknowledging(master);
  await expectAcknowledged(master, 3, () => insertRows(master, 3));

  await relay.restart();
  await expectAcknowledged(master, 3, () => insertRows(master, 3));

  await master.query(`SET GLOBAL rpl_semi_sync_${role}_enabled = 0`);
  await insertRows(master, 3);
  await master.query(`SET GLOBAL rpl_semi_sync_${role}_enabled = 1`);
  await expectAcknowledged(master, 3, () => insertRows(master, 3));

  await until(async () => (await master.semiSyncStatus()).clients === '1');
  expect(master.logs).not.toMatch(/\[ERROR\]/);
  await assertSameFiles(master, relay);
});
