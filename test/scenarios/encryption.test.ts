import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { FaultyDisk } from '../support/faulty-disk.ts';
import {
  availableServers,
  converge,
  createTable,
  dump,
  isCommit,
  mariadbPluginDirectory,
  runCli,
  scratchDirectory,
  startLoad,
  startRelay,
  startServer,
  startServers,
  until,
} from '../support/index.ts';

const SECRET = 'a-card-number';
const insertSecret = (master) => master.query('INSERT INTO d.t (v) VALUES (?)', [SECRET]);

function fileWith(text) {
  const path = join(scratchDirectory(), 'file');
  writeFileSync(path, text);
  return path;
}
const newKeyFile = () => fileWith(`${randomBytes(32).toString('hex')}\n`);

function snapshot(...directories) {
  const paths = directories.flatMap((directory) =>
    readdirSync(directory, { recursive: true }).map((name) => join(directory, name)),
  );
  return paths.filter((path) => statSync(path).isFile()).map((path) => [path, readFileSync(path)]);
}

const readable = (...directories) =>
  snapshot(...directories).filter(([, bytes]) =>
    (bytes.toString('hex', 0, 3) === '1f8b08' ? gunzipSync(bytes) : bytes).includes(SECRET),
  );

test('encryption is switched on for a store and its archive, and the key is rotated', async () => {
  const [master, replica] = await startServers('mariadb', 2);
  const directory = scratchDirectory();
  const archive = { url: pathToFileURL(directory).href };
  const [key, next] = [newKeyFile(), newKeyFile()];
  await createTable(master);
  await insertSecret(master);
  await master.query('FLUSH BINARY LOGS');
  await insertSecret(master);
  const relay = await startRelay({ source: master, config: { archive } });
  await relay.catchUpWith(master);
  await until(async () => (await relay.status()).archive.files === 1);
  await relay.stop();
  expect(readable(relay.dataDir, directory)).toHaveLength(3);

  await relay.start({ config: { archive, encryption: { key_file: key } } });
  await insertSecret(master);
  await relay.catchUpWith(master);
  await until(() => readable(relay.dataDir, directory).length === 0);
  await relay.crash();

  const before = snapshot(relay.dataDir, directory);
  await expect(relay.start({ config: { archive } })).rejects.toThrow('no key is set');
  await expect(relay.start({ config: { archive, encryption: { key_file: next } } })).rejects.toThrow('the right key');
  expect(snapshot(relay.dataDir, directory)).toEqual(before);

  relay.writeConfig({ archive, encryption: { key_file: next, previous_key_files: [key] } });
  const rotated = await runCli(['rotate-key', '--json', '--config', relay.configFile, '--data-dir', relay.dataDir]);
  expect(JSON.parse(rotated.stdout)).toMatchObject({ local: 2, archived: 1 });
  truncateSync(relay.pathOf('bin.000002'), statSync(relay.pathOf('bin.000002')).size - 10);
  await relay.start({ config: { archive, encryption: { key_file: next }, retention: { max_size: '1B' } } });
  await until(async () => (await relay.status()).retention.purgedFiles === 1);
  await replica.follow(relay);
  await converge(master, replica);
  expect(readable(relay.dataDir, directory)).toEqual([]);
});

test('an encrypted log loses no acknowledged commit when the power fails', async () => {
  const master = await startServer('mariadb', { flags: ['--max-binlog-size=16K'] });
  const disk = new FaultyDisk();
  const config = { encryption: { key_file: newKeyFile() } };
  await createTable(master);
  const relay = await startRelay({ source: master, flags: ['--semi-sync'], config, ...disk.relayOptions });
  await master.enableSemiSyncMaster();
  const load = await startLoad(master, { pauseMs: 0 });
  await load.commits(50);
  await disk.losePower(relay);
  await relay.start();
  await load.commits(50);
  await Promise.all([disk.losePower(relay), master.crash()]);
  await relay.start();
  const { events, end } = await dump(relay);
  expect(end).toBe('eof');
  expect(events.filter(isCommit).length).toBeGreaterThanOrEqual(load.committed.length);
});

/** MariaDB encrypts from its start, and MySQL once it is told to. */
async function startMasterWithKeys(kind) {
  const flags =
    kind === 'mariadb'
      ? [
          `--plugin-dir=${await mariadbPluginDirectory()}`,
          '--plugin-load-add=file_key_management',
          `--file-key-management-filename=${fileWith(`1;${randomBytes(32).toString('hex')}\n`)}`,
          '--encrypt-binlog',
        ]
      : ['--early-plugin-load=keyring_file.so', `--keyring-file-data=${join(scratchDirectory(), 'keyring')}`];
  return startServer(kind, { flags });
}

test.each(await availableServers('mariadb', 'mysql-8.0'))(
  '%s: an encrypted binlog is stored in the clear only on request',
  async (kind) => {
    const master = await startMasterWithKeys(kind);
    await createTable(master);
    const relay = await startRelay({ source: master, waitFor: 'nothing' });
    if (kind !== 'mariadb') {
      await relay.catchUpWith(master);
      await master.query('SET GLOBAL binlog_encryption = ON');
    }
    await insertSecret(master);
    await relay.waitForLog(/would store it in the clear/);
    await relay.stop();
    expect(readable(relay.dataDir)).toEqual([]);

    for (const [encryption, copies] of [
      [{ key_file: newKeyFile() }, 0],
      [{ allow_plaintext: true }, 1],
    ]) {
      const allowed = await startRelay({ source: master, config: { encryption } });
      await until(async () => (await dump(allowed)).events.some(({ bytes }) => bytes.includes(SECRET)));
      await allowed.stop();
      expect(readable(allowed.dataDir)).toHaveLength(copies);
    }
  },
);
