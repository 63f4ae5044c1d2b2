import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Retention } from '../../../src/log/retention/retention.ts';
import { scratchDirectory } from '../../support/cleanup.ts';
import { addFiles, bin, filledLog, HOUR, surroundings } from '../retention/filled-log.ts';
import { openLog } from '../seek/made-up-log.ts';
import { contents, directoryPlace, newRelay, relayOf } from './archiving-relay.ts';

const names = (log) => log.files.map(({ name }) => name);

async function reopened(log) {
  await log.close();
  return openLog(log.dataDir);
}

test('the expiry of a file does not take a longer version of it in a later timeline', async () => {
  const place = directoryPlace();
  const made = await filledLog(0);
  made.commit(1000);
  await made.failOver(1);
  await addFiles(made, 2);
  const relay = await relayOf(made.log, place, { policy: { maxAgeMs: HOUR } });
  await relay.work();
  const later = (await contents(made.log)).slice(1);
  made.log.files[0].summary.sealedAt -= 2 * HOUR;
  await relay.work();
  relay.clock.ahead = HOUR / 2;
  await relay.work();
  expect(await contents(made.log)).toEqual(later);
  expect(await contents((await newRelay(place)).log)).toEqual(later);
});

test('archived files whose index is lost or damaged come back', async () => {
  const place = directoryPlace();
  const { log } = await filledLog(4);
  const whole = await contents(log);
  await (await relayOf(log, place)).work();
  rmSync(log.files[0].indexPath);
  writeFileSync(log.files[2].indexPath, 'noise');
  const relay = await relayOf(await reopened(log), place);
  expect(names(relay.log)).toEqual([bin(2), bin(4), bin(5)]);
  await relay.work();
  expect(await contents(relay.log)).toEqual(whole);
  expect(await contents((await newRelay(place)).log)).toEqual(whole);
});

test('a local file that has gone is read from the archive', async () => {
  const place = directoryPlace();
  const { log } = await filledLog(3);
  const whole = await contents(log);
  await (await relayOf(log, place)).archiver.step();
  rmSync(log.files[1].path);
  const relay = await relayOf(await reopened(log), place);
  await relay.archiver.step();
  expect(await contents(relay.log)).toEqual(whole);
});

test.each([2, 3])('a relay that began at a later file gets the earlier ones (%i archived)', async (archived) => {
  const place = directoryPlace();
  await (await relayOf((await filledLog(archived)).log, place)).work();
  const { log } = await filledLog(4);
  const whole = await contents(log);
  await log.purgeThrough(log.files[1]);
  await log.current.record.update(() => ({ firstFile: bin(3), purgedThrough: null }));
  const relay = await relayOf(log, place);
  expect(log.hooks.awaitsHistory()).toBe(true);
  await relay.work();
  expect(log.hooks.awaitsHistory()).toBe(false);
  expect(await contents(log)).toEqual(whole);
  expect(relay.archiver.status()).toMatchObject({ files: 4, backlogFiles: 0, error: null });
});

test('nothing is archived into an empty mount point, until the files that were there are given up', async () => {
  const made = await filledLog(2);
  const { log } = made;
  await (await relayOf(log, directoryPlace())).work();
  await addFiles(made, 1);
  const mountPoint = scratchDirectory();
  const relay = await relayOf(log, directoryPlace(mountPoint));
  await expect(relay.work()).rejects.toThrow('Mount it');
  await relay.retention.enforce();
  expect(relay.local()).toEqual([bin(3), bin(4)]);
  expect(readdirSync(mountPoint)).toEqual([]);
  await expect(contents(log)).rejects.toMatchObject({ mayHeal: true });

  const alone = await Retention.open({ log, ...surroundings(), readers: () => [], policy: { readerGraceMs: 0 } });
  expect(await alone.purge({ to: bin(3) })).toEqual({ purged: [bin(1), bin(2)], freedBytes: 0 });
  await relay.work();
  expect(relay.local()).toEqual([bin(4)]);
});

test('another upload of a file is not swept away while the one in its manifest is lost', async () => {
  const relay = await relayOf((await filledLog(1)).log, directoryPlace());
  await relay.work();
  const [data, index] = await relay.keys('data');
  for (const key of [data, index]) {
    await relay.store.replace(key.replace(/\w{16}(?=\.\w+$)/, '0'.repeat(16)), await relay.store.get(key));
  }
  await relay.store.delete(data);
  relay.clock.ahead = 25 * HOUR;
  await relay.work();
  expect(await relay.keys('data')).toHaveLength(3);
});

test('the expiry of a file does not take the same file in a later timeline', async () => {
  const place = directoryPlace();
  const made = await filledLog(1, 50);
  made.commit(1000);
  await made.failOver(2, { repeatedInFirstFile: 1 });
  await addFiles(made, 1);
  const relay = await relayOf(made.log, place, { policy: { maxAgeMs: HOUR } });
  await relay.work();
  const [first, ...later] = await contents(made.log);
  expect(later[1][2]).toBe(first[2]);
  made.log.files[0].summary.sealedAt -= 2 * HOUR;
  await relay.work();
  relay.clock.ahead = HOUR / 2;
  await relay.work();
  expect(await contents(made.log)).toEqual(later);
  expect(await contents((await newRelay(place)).log)).toEqual(later);
});

test("a new relay takes the longest copy of a dead master's last file", async () => {
  const place = directoryPlace();
  const logs = [];
  for (const commits of [2, 1]) {
    const made = await filledLog(1);
    for (let n = 0; n < commits; n++) made.commit(1000);
    await made.failOver(0);
    made.log.files[1].summary.sealedAt -= commits * HOUR;
    await (await relayOf(made.log, place)).work();
    logs.push(await contents(made.log));
  }
  expect(await contents((await newRelay(place)).log)).toEqual(logs[0]);
});

test('a file that one relay could not archive is no hole if its sibling could', async () => {
  const place = directoryPlace();
  const sibling = await relayOf((await filledLog(2)).log, place);
  await sibling.work();
  const { log } = await filledLog(3);
  const whole = await contents(log);
  writeFileSync(log.files[1].path, readFileSync(log.files[1].path).fill(0, 5000, 5001));
  await (await relayOf(log, place)).work();
  expect(await contents((await newRelay(place)).log)).toEqual(whole);
});
