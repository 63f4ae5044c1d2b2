import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { startHttpProxy } from '../log/archive/http-proxy.ts';
import { BUCKET, startMinio } from '../log/archive/minio.ts';
import {
  ADMIN,
  bothFlavors,
  converge,
  createTable,
  dump,
  HOST,
  insertRows,
  isCommit,
  REPL,
  runCli,
  runOk,
  scratchDirectory,
  startRelay,
  startServer,
  startServers,
  toolOf,
  until,
} from '../support/index.ts';

const minio = await startMinio();
const archiving = (url) => ({ archive: { url }, retention: { max_size: '1KB' } });
const clientFlags = ({ port }, { user, password }) => [
  '--no-defaults',
  `-h${HOST}`,
  `-P${port}`,
  `-u${user}`,
  `-p${password}`,
];

async function closeFiles(master, count) {
  for (let n = 0; n < count; n++) {
    await insertRows(master, 3, 100_000);
    await master.query('FLUSH BINARY LOGS');
  }
}

/** Waits until only the newest file is left on the relay's disk. */
async function drained(relay, master) {
  await relay.catchUpWith(master);
  await until(async () => {
    const { archive, log } = await relay.status();
    const files = log.timelines.flatMap((timeline) => timeline.files);
    return archive.backlogFiles === 0 && files.filter(({ local }) => local).length === 1;
  });
}

async function purgeMaster(master) {
  const { file } = await master.position();
  await until(async () => {
    await master.query('PURGE BINARY LOGS TO ?', [file]);
    return (await master.binaryLogs()).length === 1;
  });
}

describe.each(await bothFlavors())('%s', (kind) => {
  test('replicas read from the archive into the live tail, also through a new relay and a failover', async () => {
    const [master, byGtid, byPosition] = await startServers(kind, 3);
    const options = { config: archiving(`s3://${BUCKET}/${kind}`), env: minio.variables };
    await createTable(master);
    await closeFiles(master, 3);
    const files = (await master.binaryLogs()).slice(0, -1);
    const originals = files.map(({ name }) => readFileSync(join(master.dataDir, name)));
    const first = await startRelay({ source: master, ...options });
    await drained(first, master);
    await purgeMaster(master);
    expect((await first.binaryLogs()).slice(0, -1)).toEqual(files);
    await byPosition.follow(first, { by: 'position', from: { file: files[0].name, offset: 4 } });
    await insertRows(master);
    await converge(master, byPosition);

    const directory = scratchDirectory();
    const settings = ['--config', first.configFile, '--data-dir'];
    expect(
      await runCli(['export', directory, '--to', files.at(-1).name, ...settings, first.dataDir], options),
    ).toMatchObject({ code: 0 });
    expect(readdirSync(directory).map((name, n) => readFileSync(join(directory, name)).equals(originals[n]))).toEqual(
      files.map(() => true),
    );
    expect(await runCli(['verify', ...settings, first.dataDir], options)).toMatchObject({ code: 0 });
    await first.crash();

    const second = await startRelay({ source: master, ...options });
    await second.catchUpWith(master);
    expect((await second.status()).log.counters.bytesIn).toBeLessThan(files[0].size);

    await byPosition.stopReplica();
    await master.crash();
    await closeFiles(byPosition, 1);
    await second.restart({ source: byPosition });
    await until(async () => (await second.status()).log.timelines[1]?.files.length === 2);
    await drained(second, byPosition);
    await second.crash();
    const third = await startRelay({ source: byPosition, ...options });
    expect((await third.status()).log.timelines).toHaveLength(2);
    await byGtid.follow(third);
    await insertRows(byPosition);
    await converge(byPosition, byGtid);
  });

  test('with the source gone, a dump and the archive alone restore to a time found by seek', async () => {
    const [master, restored] = await startServers(kind, 2);
    const config = archiving(pathToFileURL(scratchDirectory()).href);
    await createTable(master);
    await insertRows(master, 2);
    const positionFlag = master.flavor === 'mysql' ? ['--source-data=2', '--set-gtid-purged=OFF'] : ['--master-data=2'];
    const backup = await runOk(await toolOf(kind, 'dump'), [...clientFlags(master, ADMIN), ...positionFlag, '-B', 'd']);
    const [, file, offset] = /_LOG_FILE='(.+)', \w+_LOG_POS=(\d+)/.exec(backup);
    await closeFiles(master, 1);
    await insertRows(master, 2);
    const wanted = await master.checksums();
    const accident = Math.floor(Date.now() / 1000) + 1;
    await until(() => Date.now() > accident * 1000 + 50);
    await master.run('DROP TABLE d.t', 'FLUSH BINARY LOGS');
    const lost = await startRelay({ source: master, config });
    await drained(lost, master);
    await Promise.all([lost.crash(), master.crash()]);

    const relay = await startRelay({ source: master, config });
    const stop = JSON.parse((await relay.cli('seek', '--until', String(accident), '--json')).stdout);
    await runOk(await toolOf(kind, 'client'), clientFlags(restored, ADMIN), { input: backup });
    const binlog = [...clientFlags(relay, REPL), '--read-from-remote-server', file, stop.file];
    if (master.flavor === 'mysql') binlog.push('--get-server-public-key');
    const replay = await runOk(await toolOf(kind, 'binlog'), [
      ...binlog,
      `--start-position=${offset}`,
      `--stop-position=${stop.position}`,
    ]);
    await runOk(await toolOf(kind, 'client'), clientFlags(restored, ADMIN), { input: replay });
    expect(await restored.checksums()).toEqual(wanted);
  });
});

test('a silent store delays no commit or reader and loses no file, and the backlog clears when it is back', async () => {
  const master = await startServer('mariadb');
  const proxy = await startHttpProxy(minio.port);
  await createTable(master);
  const env = { ...minio.variables, AWS_ENDPOINT_URL: proxy.url };
  const relay = await startRelay({
    source: master,
    flags: ['--semi-sync'],
    config: archiving(`s3://${BUCKET}/silent`),
    env,
  });
  proxy.fault = () => 'hang';
  await master.enableSemiSyncMaster();
  await closeFiles(master, 3);
  await relay.catchUpWith(master);
  expect((await dump(relay)).events.filter(isCommit)).toHaveLength(9);
  await until(async () => (await relay.status()).retention.spared);
  expect(await relay.metrics()).toMatchObject({
    binrelay_archive_backlog_files: 3,
    binrelay_retention_purged_files_total: 0,
  });
  proxy.inject();
  proxy.dropConnections();
  await drained(relay, master);
  expect((await dump(relay)).events.filter(isCommit)).toHaveLength(9);
});

test('a replica waits out a store that is down, even if its relay has never seen the archive', async () => {
  const [master, replica] = await startServers('mariadb', 2);
  const proxy = await startHttpProxy(minio.port);
  const options = {
    config: archiving(`s3://${BUCKET}/down`),
    env: { ...minio.variables, AWS_ENDPOINT_URL: proxy.url },
  };
  await createTable(master);
  await closeFiles(master, 2);
  const old = await startRelay({ source: master, ...options });
  await drained(old, master);
  await purgeMaster(master);

  proxy.fault = () => ({ status: 403, code: 'AccessDenied' });
  const fresh = await startRelay({ source: master, ...options });
  await replica.follow(fresh);
  await Promise.all([
    fresh.waitForLog(/reader told to reconnect/),
    expect(dump(old)).resolves.toMatchObject({ error: { errno: 1105, message: expect.stringContaining('403') } }),
  ]);
  proxy.inject();
  await insertRows(master);
  await converge(master, replica);
});

test('damage in the archive is fetched from the source while it can be, and is never served', async () => {
  const master = await startServer('mariadb');
  const directory = scratchDirectory();
  await createTable(master);
  await closeFiles(master, 1);
  const relay = await startRelay({ source: master, config: archiving(pathToFileURL(directory).href) });
  await drained(relay, master);
  const object = join(directory, 'data', readdirSync(join(directory, 'data'))[0]);
  writeFileSync(object, readFileSync(object).fill(7, 100, 110));
  const verified = await runCli(['verify', '--config', relay.configFile, '--data-dir', relay.dataDir]);
  expect(verified).toMatchObject({ code: 1, stdout: expect.stringContaining('damaged') });
  expect((await dump(relay)).events.filter(isCommit)).toHaveLength(3);
  await purgeMaster(master);
  await master.stop();
  await relay.restart();
  expect((await dump(relay)).error).toMatchObject({ errno: 1105, message: expect.stringContaining('damaged') });
  await master.start();
  const { events, error } = await dump(relay);
  expect(events.filter(isCommit)).toEqual([]);
  expect(error).toMatchObject({ errno: 1236, message: expect.stringContaining('damaged') });
});

test('an archive of another cluster is refused, although server ids, names and GTIDs are the same', async () => {
  const directory = scratchDirectory();
  const config = archiving(pathToFileURL(directory).href);
  const ours = await startServer('mariadb', { serverId: 1 });
  const started = Math.floor(Date.now() / 1000);
  await createTable(ours);
  await closeFiles(ours, 1);
  const relay = await startRelay({ source: ours, config });
  await drained(relay, ours);
  await relay.stop();
  const objects = readdirSync(directory, { recursive: true });

  await until(() => Date.now() > (started + 1) * 1000);
  const theirs = await startServer('mariadb', { serverId: 1 });
  await createTable(theirs);
  await closeFiles(theirs, 2);
  await expect(startRelay({ source: theirs, config })).rejects.toThrow('belongs to another cluster');
  const stranger = await startRelay({ source: theirs });
  await stranger.catchUpWith(theirs);
  await stranger.restart({ config });
  await until(async () => (await stranger.status()).archive.error?.code === 'ARCHIVE_FOREIGN');
  expect(readdirSync(directory, { recursive: true })).toEqual(objects);
});
