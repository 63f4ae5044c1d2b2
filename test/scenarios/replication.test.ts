import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  assertSameFiles,
  availableServers,
  converge,
  createTable,
  type Forwarder,
  insertEventsOf,
  insertRows,
  onCleanup,
  prepareXa,
  type Relay,
  type Server,
  scratchDirectory,
  startForwarder,
  startLoad,
  startProgram,
  startRelay,
  startServers,
  toolOf,
  until,
  workloadsFor,
} from '../support/index.ts';

const REPLICA_FLAGS = {
  mariadb: ['--slave-parallel-threads=8', '--slave-parallel-mode=conservative', '--gtid-strict-mode'],
  mysql: ['--replica-parallel-workers=8'],
};

describe.each(await availableServers())('replicas of %s, one by GTID and one by position', (kind) => {
  let master: Server;
  let byGtid: Server;
  let byPosition: Server;
  let link: Forwarder;
  let relay: Relay;
  const bothConverge = () => converge(master, byGtid, byPosition);
  const both = (action: (replica: Server) => Promise<unknown>) => Promise.all([byGtid, byPosition].map(action));
  const oneOfEachFlavor = test.runIf(kind === 'mariadb' || kind === 'mysql-8.4');

  beforeAll(async () => {
    const flags = REPLICA_FLAGS[kind === 'mariadb' ? 'mariadb' : 'mysql'];
    [master, byGtid, byPosition] = (await startServers(kind, 3, { flags })) as [Server, Server, Server];
    await createTable(master);
    link = await startForwarder(master);
    relay = await startRelay({ source: link });
    await byGtid.follow(relay, { by: 'gtid' });
    await byPosition.follow(relay, { by: 'position' });
  });

  test.each(Object.entries(workloadsFor(kind)))('converge on %s', async (_name, workload) => {
    await workload(master);
    await bothConverge();
  });

  test('cost the master one connection', async () => {
    expect(
      await master.value("SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"),
    ).toBe(1);
  });

  test('are listed under the relay, and the relay under the master', async () => {
    const list = (source: Server | Relay) => source.query(kind === 'mariadb' ? 'SHOW SLAVE HOSTS' : 'SHOW REPLICAS');
    expect(new Set((await list(relay)).map((row) => row.Port))).toEqual(new Set([byGtid.port, byPosition.port]));
    expect(await list(master)).toMatchObject([{ Host: '127.0.0.1', Port: relay.port }]);
  });

  test('resume after a restart of the relay, with a prepared XA transaction open', async () => {
    await master.run('FLUSH BINARY LOGS', ...prepareXa('undone'));
    await relay.catchUpWith(master);
    expect(await relay.stop()).toBe(0);
    await relay.start();
    await master.run("XA ROLLBACK 'undone'", ...prepareXa('kept'), "XA COMMIT 'kept'");

    await bothConverge();
    const state = kind === 'mariadb' ? 'SELECT @@GLOBAL.gtid_binlog_pos' : 'SELECT @@GLOBAL.gtid_executed';
    expect((await relay.value(state)).split(/,\s*/).sort().join(',')).toBe(await master.gtidState());
    expect(await relay.value(state)).toMatch(/900719925474\d{3}[13579]/);
  });

  test('apply in parallel while 16 writers commit and the log rotates', async () => {
    const load = await startLoad(master, { writers: 16, pauseMs: 0 });
    for (let round = 0; round < 3; round++) {
      await load.commits(100);
      await master.query('FLUSH BINARY LOGS');
    }
    await load.stop();
    await bothConverge();
  });

  test('are not stopped by rapid heartbeats among rotations', async () => {
    const options = 'MASTER_HEARTBEAT_PERIOD=0.01';
    await byGtid.follow(relay, { options });
    await byPosition.follow(relay, { by: 'position', from: await master.position(), options });
    const heartbeats =
      kind === 'mariadb'
        ? "SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'Slave_received_heartbeats'"
        : 'SELECT count_received_heartbeats FROM performance_schema.replication_connection_status';
    await both((replica) => until(async () => Number(await replica.value(heartbeats)) >= 10));
    for (let round = 0; round < 20; round++) await master.query('FLUSH BINARY LOGS');
    await insertRows(master);
    await bothConverge();
  });

  test('wait when they are ahead of the relay, and then carry on', async () => {
    link.freeze();
    onCleanup(() => link.thaw());
    await byGtid.follow(master);
    await byPosition.follow(master, { by: 'position', from: await master.position() });
    await master.query('FLUSH BINARY LOGS');
    await insertRows(master, 3);
    await bothConverge();

    await byGtid.follow(relay);
    await byPosition.follow(relay, { by: 'position', from: await master.position() });
    await both((replica) =>
      until(async () => (await replica.replicaStatus()).Slave_IO_State.startsWith('Waiting for')),
    );
    await insertRows(master, 3);
    link.thaw();
    await bothConverge();
  });

  test('get everything stored from a relay that starts while the master is down', async () => {
    await both((replica) => replica.stopReplica());
    await insertRows(master, 5);
    await master.settle();
    await relay.catchUpWith(master);
    link.refusing = true;
    onCleanup(() => {
      link.refusing = false;
      return relay.restart();
    });
    await relay.restart();
    await both((replica) => replica.startReplica());

    await bothConverge();
    expect(await relay.value('SELECT VERSION()')).toBe(await master.value('SELECT VERSION()'));
  });

  oneOfEachFlavor('follow the master through a clean restart and a crash, as does a raw backup', async () => {
    await relay.stop(); // MySQL is slow to shut down while a dump is open.
    await master.stop();
    await master.start();
    await relay.start();
    await relay.catchUpWith(master);
    const backup = scratchDirectory();
    const connection = ['-h127.0.0.1', `-P${relay.port}`, '-urepl', '-psecret', '--read-from-remote-server'];
    const { file: crashedFile } = await master.position();
    startProgram(await toolOf(kind, 'binlog'), ['--no-defaults', ...connection, '--raw', '--stop-never', crashedFile], {
      cwd: backup,
    });

    const load = await startLoad(master);
    await load.commits(50);
    await master.crash();
    await master.start();
    await load.commits(50);
    await load.stop();
    const { file: nextFile } = await master.position();
    await master.query('FLUSH BINARY LOGS');

    await bothConverge();
    expect(nextFile).not.toBe(crashedFile);
    const copy = join(backup, nextFile);
    await until(() => existsSync(copy) && readFileSync(copy).equals(readFileSync(join(master.dataDir, nextFile))));
  });

  test('converge on an event that exactly fills a packet, and on a larger one', async () => {
    await insertEventsOf(master, 0xffffff - 1, ...(kind === 'mariadb' ? [40 << 20] : []));
    await bothConverge();
  });

  test("leave the relay with the master's files, byte for byte", () => assertSameFiles(master, relay));
});

describe.each(await availableServers('mysql-8.0', 'mysql-8.4', 'mysql-9.6'))('%s with gtid_mode OFF', (kind) => {
  test('a replica converges by position on every workload, across a crash of the relay', async () => {
    const [master, replica] = (await startServers(kind, 2, { gtidMode: false })) as [Server, Server];
    await createTable(master);
    const relay = await startRelay({ source: master });
    await replica.follow(relay, { by: 'position' });
    for (const workload of Object.values(workloadsFor(kind, { gtids: false }))) await workload(master);
    await relay.crash();
    await insertRows(master);
    await relay.start();

    await converge(master, replica);
    await assertSameFiles(master, relay);
  });
});
