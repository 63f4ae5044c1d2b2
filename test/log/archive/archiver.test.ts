import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test, vi } from 'vitest';
import { checkedBytes } from '../../../src/log/archive/archive-file.ts';
import { Archiver } from '../../../src/log/archive/archiver.ts';
import { exportFiles } from '../../../src/log/archive/export.ts';
import {
  adoptArchivedLog,
  discardPartialAdoption,
  isBlank,
  readArchivedLog,
} from '../../../src/log/archive/restore.ts';
import { openStore } from '../../../src/log/archive/stores/open-store.ts';
import { rewrapArchive, verifyArchive } from '../../../src/log/archive/upkeep.ts';
import { Keyring } from '../../../src/log/encryption/keyring.ts';
import { Retention } from '../../../src/log/retention/retention.ts';
import { onCleanup, scratchDirectory } from '../../support/cleanup.ts';
import { addFiles, bin, filledLog, HOUR, surroundings } from '../retention/filled-log.ts';
import { openLog } from '../seek/made-up-log.ts';
import { startHttpProxy } from './http-proxy.ts';
import { BUCKET, startMinio } from './minio.ts';

const minio = await startMinio();
const proxy = await startHttpProxy(minio.port);
const s3Url = () => `s3://${BUCKET}/${randomUUID()}`;

/** Archives a log, and drops every local copy that it may. Nothing runs until `work` is called. */
async function relayOf(log, url, { policy = {}, keyring = new Keyring() } = {}) {
  const { clock, errors, ...around } = surroundings();
  const store = openStore(url, { ...minio.variables, AWS_ENDPOINT_URL: proxy.url }, { firstRetryMs: 1 });
  onCleanup(() => store.close());
  const access = { store, keyring };
  const readers = [];
  const archiver = new Archiver({ log, access, ...around, policy, oldestNeeded: () => retention.oldestNeeded() });
  const retention = await Retention.open({
    log,
    ...around,
    archive: archiver,
    readers: () => readers,
    policy: { maxSizeBytes: 1, readerGraceMs: 0 },
  });
  return {
    ...{ log, store, access, archiver, retention, clock, errors, readers, logger: around.logger },
    work: () => archiver.step().then(() => retention.enforce()),
    keys: async (folder) => (await store.list(folder)).map(({ key }) => key),
    local: () => log.files.filter(({ isLocal }) => isLocal).map(({ name }) => name),
  };
}

async function newRelay(url, options) {
  const relay = await relayOf(await openLog(scratchDirectory()), url, options);
  await adoptArchivedLog(relay.log, await readArchivedLog(relay.access, relay.logger));
  return relay;
}

async function contents(log) {
  const closed = log.files.filter(({ sealed }) => sealed);
  return Promise.all(
    closed.map(async (file) => [
      file.timeline.number,
      file.name,
      (await checkedBytes(file).read(0, file.size)).toString('latin1'),
    ]),
  );
}

async function spoil(store, key) {
  const bytes = await store.get(key);
  bytes[bytes.length >> 1] ^= 1;
  await store.replace(key, bytes);
}

describe.each([
  ['s3', s3Url],
  ['file', () => pathToFileURL(scratchDirectory()).href],
])('%s', (_name, newUrl) => {
  test('a file is dropped only once archived, and reads the same afterwards and after a restart', async () => {
    const url = newUrl();
    const { log } = await filledLog(2, 600_000);
    const before = await contents(log);
    const relay = await relayOf(log, url);
    await relay.retention.enforce();
    expect(relay.local()).toHaveLength(3);
    expect(relay.archiver.status()).toMatchObject({ files: 0, backlogFiles: 2 });
    await relay.work();
    expect(relay.local()).toEqual([bin(3)]);
    expect(existsSync(log.files[0].path)).toBe(false);
    expect(await contents(log)).toEqual(before);

    const restarted = await relayOf(await openLog(log.dataDir, { readOnly: true }), url);
    await restarted.archiver.step();
    expect(restarted.archiver.status()).toMatchObject({ files: 2, backlogFiles: 0, uploadedBytes: 0 });
    expect(await contents(restarted.log)).toEqual(before);
  });

  test('a new relay gets every timeline, though their files share names, and writes nothing', async () => {
    const url = newUrl();
    const made = await filledLog(2);
    made.commit(1000);
    await made.failOver(1);
    await addFiles(made, 2);
    await (await relayOf(made.log, url)).archiver.step();
    const relay = await newRelay(url);
    await relay.work();
    expect(await contents(relay.log)).toEqual(await contents(made.log));
    expect(relay.log.current.handover).toEqual(made.log.current.handover);
    expect(await relay.keys('relays')).toHaveLength(1);

    const exported = await exportFiles(relay.log, {}, scratchDirectory());
    expect(exported.map(({ path }) => readFileSync(path))).toEqual(
      made.log.files.slice(0, -1).map(({ path }) => readFileSync(path)),
    );
    expect(exported[3].startPosition).toBe(made.written[3].position);
  });

  test('siblings that race store each file once', async () => {
    const url = newUrl();
    const relays = await Promise.all([3, 3, 2].map(async (count) => relayOf((await filledLog(count)).log, url)));
    await Promise.all(relays.map((relay) => relay.work()));
    expect(relays.map((relay) => relay.local())).toEqual([[bin(4)], [bin(4)], [bin(3)]]);
    expect(await relays[0].keys('data')).toHaveLength(6);
    expect((await newRelay(url)).log.files).toHaveLength(3);
  });

  test("a new relay joins a dead sibling's early files to a later one's", async () => {
    const url = newUrl();
    await (await relayOf((await filledLog(2)).log, url)).work();
    const { log } = await filledLog(5);
    const whole = await contents(log);
    await log.purgeThrough(log.files[1]);
    await (await relayOf(log, url)).work();
    expect(await contents((await newRelay(url)).log)).toEqual(whole);
  });

  test('a shorter prefix of a file is no conflict', async () => {
    const url = newUrl();
    for (const commits of [2, 1, 3]) {
      const made = await filledLog(0);
      for (let n = 0; n < commits; n++) made.commit(1000);
      await made.rotate();
      const relay = await relayOf(made.log, url);
      await relay.work();
      expect(relay.local()).toEqual([bin(2)]);
    }
  });

  test.each([10_000, 9000, 11_000])(
    'other bytes for one file are a loud conflict, and both are kept (%i)',
    async (size) => {
      const url = newUrl();
      const first = await relayOf((await filledLog(1)).log, url);
      await first.work();
      const original = await contents(first.log);
      const made = await filledLog(0);
      made.commit(2000, [size]);
      await made.rotate();
      await addFiles(made, 1);
      const second = await relayOf(made.log, url);
      await second.work();
      expect(second.archiver.status()).toMatchObject({
        conflicts: 1,
        backlogFiles: 1,
        error: { code: 'ARCHIVE_CONFLICT' },
      });
      expect(second.errors).toEqual([expect.stringContaining('other bytes for bin.000001')]);
      expect(second.local()).toEqual([bin(1), bin(3)]);
      expect(await verifyArchive(first.access)).toMatchObject({ files: 2, problems: [] });
      expect(await contents(first.log)).toEqual(original);
    },
  );

  test.each(['.gz', '.index', '.json'])(
    'damage to a %s object is found, and mended from the local copy',
    async (ending) => {
      const url = newUrl();
      const relay = await relayOf((await filledLog(1)).log, url);
      await relay.archiver.step();
      await spoil(
        relay.store,
        [...(await relay.keys('data')), ...(await relay.keys('files'))].find((key) => key.endsWith(ending)),
      );
      expect((await verifyArchive(relay.access)).problems).toEqual([expect.stringContaining('damaged')]);
      await relay.retention.enforce();
      expect(relay.local()).toHaveLength(2);
      await relay.work();
      expect(relay.local()).toEqual([bin(2)]);
      expect(await verifyArchive(relay.access)).toMatchObject({ files: 1, problems: [] });
    },
  );

  test('damage to the only copy is an error, and a lost file is a hole that no relay crosses', async () => {
    const url = newUrl();
    const relay = await relayOf((await filledLog(3)).log, url);
    await relay.work();
    await spoil(relay.store, (await relay.keys('data'))[0]);
    await expect(contents(relay.log)).rejects.toMatchObject({ code: 'DAMAGED_BLOCK', mayHeal: false });
    await relay.store.delete((await relay.keys('files'))[1]);
    expect((await verifyArchive(relay.access)).problems).toHaveLength(2);
    const { log } = await newRelay(url);
    expect(log.files.map(({ name }) => name)).toEqual([bin(3)]);
    expect(log.current.isPurged(bin(2))).toBe(true);
  });

  test('a damaged local file is not archived, and does not hold up the others', async () => {
    const relay = await relayOf((await filledLog(2)).log, newUrl());
    const { path } = relay.log.files[0];
    writeFileSync(path, readFileSync(path).fill(0, 5000, 5001));
    await relay.work();
    expect(relay.archiver.status()).toMatchObject({ files: 1, error: { code: 'DAMAGED_BLOCK' } });
    expect(relay.local()).toEqual([bin(1), bin(3)]);
  });

  test('archive retention spares readers, and a sibling does not upload again what has expired', async () => {
    const url = newUrl();
    const sibling = await relayOf((await filledLog(4)).log, url);
    const relay = await relayOf((await filledLog(4)).log, url, { policy: { maxAgeMs: HOUR } });
    await relay.work();
    expect(relay.log.files).toHaveLength(5);
    relay.readers.push({
      user: 'repl',
      serverId: 7,
      state: 'live',
      timeline: 1,
      position: { file: bin(3), offset: 4 },
    });
    relay.clock.ahead = 2 * HOUR;
    await relay.work();
    await sibling.work();
    for (const { log } of [relay, sibling, await newRelay(url)]) expect(log.files[0].name).toBe(bin(3));
    expect(await relay.keys('data')).toHaveLength(4);
    expect(await verifyArchive(relay.access)).toMatchObject({ files: 2, problems: [] });
  });

  test('archive retention by size keeps the newest file', async () => {
    const relay = await relayOf((await filledLog(3)).log, newUrl(), { policy: { maxSizeBytes: 1 } });
    await relay.work();
    expect(await relay.keys('files')).toEqual([expect.stringContaining(bin(3))]);
  });

  test('what a crashed upload left is removed after a day, and nothing else is', async () => {
    const relay = await relayOf((await filledLog(1)).log, newUrl());
    await relay.work();
    const sound = await relay.keys('data');
    for (const key of [
      sound[0].replace(/\w{16}\.gz$/, '0'.repeat(16) + '.gz'),
      `data/1-1-1.bin.9.9.${'0'.repeat(16)}.gz`,
    ]) {
      await relay.store.replace(key, Buffer.from('x'));
    }
    relay.clock.ahead = 2 * HOUR;
    await relay.work();
    expect(await relay.keys('data')).toHaveLength(4);
    relay.clock.ahead = 25 * HOUR;
    await relay.work();
    expect(await relay.keys('data')).toEqual(sound);
  });

  test('an archive is encrypted after the fact, and its key rotated without touching the data', async () => {
    const url = newUrl();
    const [key, next] = [randomBytes(32), randomBytes(32)];
    const plain = await relayOf((await filledLog(2)).log, url);
    const original = await contents(plain.log);
    await plain.work();
    const relay = await relayOf(plain.log, url, { keyring: new Keyring(key) });
    await relay.work();
    const objects = await relay.store.list('data');
    expect(objects).toHaveLength(4);
    await expect(newRelay(url)).rejects.toMatchObject({ code: 'KEY_MISSING' });
    await expect((await relayOf((await filledLog(3)).log, url)).work()).rejects.toMatchObject({ code: 'KEY_MISSING' });

    await expect(rewrapArchive({ ...relay.access, keyring: new Keyring(next) })).rejects.toMatchObject({
      code: 'KEY_WRONG',
    });
    expect(await rewrapArchive({ ...relay.access, keyring: new Keyring(next, [key]) })).toEqual({
      rewrapped: 2,
      plain: 0,
    });
    expect(await relay.store.list('data')).toEqual(objects);
    expect(await contents((await newRelay(url, { keyring: new Keyring(next) })).log)).toEqual(original);
    await expect(newRelay(url, { keyring: new Keyring(key) })).rejects.toMatchObject({ code: 'KEY_WRONG' });
  });
});

test('nothing is dropped while the store fails, even what it once had', async () => {
  const made = await filledLog(1);
  const relay = await relayOf(made.log, s3Url());
  await relay.archiver.step();
  await addFiles(made, 1);
  proxy.fault = () => ({ status: 503 });
  onCleanup(() => proxy.inject());
  await expect(relay.archiver.step()).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
  expect(await relay.retention.purge({ to: bin(3) })).toMatchObject({ purged: [], spared: { file: bin(1) } });
  proxy.inject();
  await relay.work();
  expect(relay.local()).toEqual([bin(3)]);
});

test('whichever answer of the store is lost, the archive ends up sound', async () => {
  onCleanup(() => proxy.inject());
  for (let lost = 0, requests = Infinity; lost < requests; lost++) {
    const relay = await relayOf((await filledLog(1)).log, s3Url());
    requests = 0;
    proxy.fault = ({ method }) => (method === 'PUT' && requests++ === lost ? 'lose-answer' : undefined);
    await relay.work();
    expect(relay.local()).toEqual([bin(2)]);
    expect(await verifyArchive(relay.access)).toMatchObject({ files: 1, problems: [] });
  }
});

test('a reader in log order is fetched for ahead, and a lone look-up is not', async () => {
  const relay = await relayOf((await filledLog(1, 12e6)).log, s3Url());
  await relay.work();
  const get = vi.spyOn(relay.store, 'get');
  const ranged = () => get.mock.calls.filter(([, range]) => range).length;
  await relay.log.files[0].read(Buffer.alloc(1000), 0);
  expect(ranged()).toBe(1);
  await relay.log.files[0].read(Buffer.alloc(300_000), 1000);
  expect(ranged()).toBe(6);
});

test('an adoption that a crash cut short is undone', async () => {
  const url = s3Url();
  await (await relayOf((await filledLog(2)).log, url)).work();
  const { disk, dataDir } = (await newRelay(url)).log;
  expect(await isBlank(disk, dataDir)).toBe(false);
  writeFileSync(join(dataDir, 'adopting'), '');
  expect(await isBlank(disk, dataDir)).toBe(true);
  await discardPartialAdoption(disk, dataDir);
  expect((await openLog(dataDir, { readOnly: true })).timelines).toEqual([]);
});
