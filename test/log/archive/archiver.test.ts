import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { exportFiles } from '../../../src/log/archive/export.ts';
import { discardPartialAdoption, isBlank } from '../../../src/log/archive/restore.ts';
import { rewrapArchive, verifyArchive } from '../../../src/log/archive/upkeep.ts';
import { Keyring } from '../../../src/log/encryption/keyring.ts';
import { onCleanup, scratchDirectory } from '../../support/cleanup.ts';
import { addFiles, bin, filledLog, HOUR } from '../retention/filled-log.ts';
import { openLog } from '../seek/made-up-log.ts';
import { contents, directoryPlace, newRelay, relayOf } from './archiving-relay.ts';
import { startHttpProxy } from './http-proxy.ts';
import { BUCKET, startMinio } from './minio.ts';

const minio = await startMinio();
const proxy = await startHttpProxy(minio.port);
const s3Place = () => ({
  url: `s3://${BUCKET}/${randomUUID()}`,
  variables: { ...minio.variables, AWS_ENDPOINT_URL: proxy.url },
});

async function spoil(store, key) {
  const bytes = await store.get(key);
  // One bit is not enough: a match at another distance can inflate to the same bytes.
  for (let at = 0; at < 16; at++) bytes[(bytes.length >> 1) + at] ^= 0x55;
  await store.replace(key, bytes);
}

describe.each([
  ['s3', s3Place],
  ['file', directoryPlace],
])('%s', (_name, newPlace) => {
  test('a file is dropped only once archived, and reads the same afterwards and after a restart', async () => {
    const place = newPlace();
    const { log } = await filledLog(2, 600_000);
    const before = await contents(log);
    const relay = await relayOf(log, place);
    await relay.retention.enforce();
    expect(relay.local()).toHaveLength(3);
    expect(relay.archiver.status()).toMatchObject({ files: 0, backlogFiles: 2 });
    await relay.work();
    expect(relay.local()).toEqual([bin(3)]);
    expect(existsSync(log.files[0].path)).toBe(false);
    expect(await contents(log)).toEqual(before);

    const restarted = await relayOf(await openLog(log.dataDir, { readOnly: true }), place);
    await restarted.archiver.step();
    expect(restarted.archiver.status()).toMatchObject({ files: 2, backlogFiles: 0, uploadedBytes: 0 });
    expect(await contents(restarted.log)).toEqual(before);
  });

  test('a new relay gets every timeline, though their files share names, and writes nothing', async () => {
    const place = newPlace();
    const made = await filledLog(2);
    made.commit(1000);
    await made.failOver(1);
    await addFiles(made, 2);
    await (await relayOf(made.log, place)).archiver.step();
    const relay = await newRelay(place);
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
    const place = newPlace();
    const relays = await Promise.all([3, 3, 2].map(async (count) => relayOf((await filledLog(count)).log, place)));
    await Promise.all(relays.map((relay) => relay.work()));
    expect(relays.map((relay) => relay.local())).toEqual([[bin(4)], [bin(4)], [bin(3)]]);
    expect(await relays[0].keys('data')).toHaveLength(6);
    expect((await newRelay(place)).log.files).toHaveLength(3);
  });

  test("a new relay joins a dead sibling's early files to a later one's", async () => {
    const place = newPlace();
    await (await relayOf((await filledLog(2)).log, place)).work();
    const { log } = await filledLog(5);
    const whole = await contents(log);
    await log.purgeThrough(log.files[1]);
    await (await relayOf(log, place)).work();
    expect(await contents((await newRelay(place)).log)).toEqual(whole);
  });

  test('a shorter prefix of a file is no conflict', async () => {
    const place = newPlace();
    for (const commits of [2, 1, 3]) {
      const made = await filledLog(0);
      for (let n = 0; n < commits; n++) made.commit(1000);
      await made.rotate();
      const relay = await relayOf(made.log, place);
      await relay.work();
      expect(relay.local()).toEqual([bin(2)]);
    }
  });

  test.each([10_000, 9000, 11_000])(
    'other bytes for one file are a loud conflict, and both are kept (%i)',
    async (size) => {
      const place = newPlace();
      const first = await relayOf((await filledLog(1)).log, place);
      await first.work();
      const original = await contents(first.log);
      const made = await filledLog(0);
      made.commit(2000, [size]);
      await made.rotate();
      await addFiles(made, 1);
      const second = await relayOf(made.log, place);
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
      const place = newPlace();
      const relay = await relayOf((await filledLog(1)).log, place);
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
    const place = newPlace();
    const relay = await relayOf((await filledLog(3)).log, place);
    await relay.work();
    await spoil(relay.store, (await relay.keys('data'))[0]);
    await expect(contents(relay.log)).rejects.toMatchObject({ code: 'DAMAGED_BLOCK', mayHeal: false });
    await relay.store.delete((await relay.keys('files'))[1]);
    expect((await verifyArchive(relay.access)).problems).toHaveLength(2);
    const { log } = await newRelay(place);
    expect(log.files.map(({ name }) => name)).toEqual([bin(3)]);
    expect(log.current.isPurged(bin(2))).toBe(true);
  });

  test('a damaged local file is not archived, and does not hold up the others', async () => {
    const relay = await relayOf((await filledLog(2)).log, newPlace());
    const { path } = relay.log.files[0];
    writeFileSync(path, readFileSync(path).fill(0, 5000, 5001));
    await relay.work();
    expect(relay.archiver.status()).toMatchObject({ files: 1, error: { code: 'DAMAGED_BLOCK' } });
    expect(relay.local()).toEqual([bin(1), bin(3)]);
  });

  test('archive retention spares readers, and a sibling does not upload again what has expired', async () => {
    const place = newPlace();
    const sibling = await relayOf((await filledLog(4)).log, place);
    const relay = await relayOf((await filledLog(4)).log, place, { policy: { maxAgeMs: HOUR } });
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
    for (const { log } of [relay, sibling, await newRelay(place)]) expect(log.files[0].name).toBe(bin(3));
    expect(await relay.keys('data')).toHaveLength(4);
    expect(await verifyArchive(relay.access)).toMatchObject({ files: 2, problems: [] });
  });

  test('archive retention by size keeps the newest file', async () => {
    const relay = await relayOf((await filledLog(3)).log, newPlace(), { policy: { maxSizeBytes: 1 } });
    await relay.work();
    expect(await relay.keys('files')).toEqual([expect.stringContaining(bin(3))]);
  });

  test('what a crashed upload left is removed after a day, and nothing else is', async () => {
    const relay = await relayOf((await filledLog(1)).log, newPlace());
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
    const place = newPlace();
    const [key, next] = [randomBytes(32), randomBytes(32)];
    const plain = await relayOf((await filledLog(2)).log, place);
    const original = await contents(plain.log);
    await plain.work();
    const relay = await relayOf(plain.log, place, { keyring: new Keyring(key) });
    await relay.work();
    const objects = await relay.store.list('data');
    expect(objects).toHaveLength(4);
    await expect(newRelay(place)).rejects.toMatchObject({ code: 'KEY_MISSING' });
    await expect((await relayOf((await filledLog(3)).log, place)).work()).rejects.toMatchObject({
      code: 'KEY_MISSING',
    });

    await expect(rewrapArchive({ ...relay.access, keyring: new Keyring(next) })).rejects.toMatchObject({
      code: 'KEY_WRONG',
    });
    expect(await rewrapArchive({ ...relay.access, keyring: new Keyring(next, [key]) })).toEqual({
      rewrapped: 2,
      plain: 0,
    });
    expect(await relay.store.list('data')).toEqual(objects);
    expect(await contents((await newRelay(place, { keyring: new Keyring(next) })).log)).toEqual(original);
    await expect(newRelay(place, { keyring: new Keyring(key) })).rejects.toMatchObject({ code: 'KEY_WRONG' });
  });
});

test('nothing is dropped while the store fails, even what it once had', async () => {
  const made = await filledLog(1);
  const relay = await relayOf(made.log, s3Place());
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
    const relay = await relayOf((await filledLog(1)).log, s3Place());
    requests = 0;
    proxy.fault = ({ method }) => (method === 'PUT' && requests++ === lost ? 'lose-answer' : undefined);
    await relay.work();
    expect(relay.local()).toEqual([bin(2)]);
    expect(await verifyArchive(relay.access)).toMatchObject({ files: 1, problems: [] });
  }
});

test('a reader in log order is fetched for ahead, and a lone look-up is not', async () => {
  const relay = await relayOf((await filledLog(1, 12e6)).log, s3Place());
  await relay.work();
  const get = vi.spyOn(relay.store, 'get');
  const ranged = () => get.mock.calls.filter(([, range]) => range).length;
  await relay.log.files[0].read(Buffer.alloc(1000), 0);
  expect(ranged()).toBe(1);
  for (const offset of [1000, 301_000]) await relay.log.files[0].read(Buffer.alloc(300_000), offset);
  expect(ranged()).toBe(6);
});

test('an adoption that a crash cut short is undone', async () => {
  const place = s3Place();
  await (await relayOf((await filledLog(2)).log, place)).work();
  const { disk, dataDir } = (await newRelay(place)).log;
  expect(await isBlank(disk, dataDir)).toBe(false);
  writeFileSync(join(dataDir, 'adopting'), '');
  expect(await isBlank(disk, dataDir)).toBe(true);
  await discardPartialAdoption(disk, dataDir);
  expect((await openLog(dataDir, { readOnly: true })).timelines).toEqual([]);
});
