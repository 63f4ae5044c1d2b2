import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { forecastDisk } from '../../../src/log/retention/forecast.ts';
import { Retention } from '../../../src/log/retention/retention.ts';
import { onCleanup } from '../../support/cleanup.ts';
import { addFiles, bin, filledLog, HOUR, surroundings } from './filled-log.ts';

const reader = (file, more = {}) => ({
  user: 'repl',
  serverId: 7,
  state: 'live',
  timeline: 1,
  position: { file: bin(file), offset: 4 },
  ...more,
});

async function setUp(policy = {}) {
  const made = await filledLog(5);
  const { log } = made;
  const { clock, errors, ...around } = surroundings();
  const readers = [];
  const open = () =>
    Retention.open({ log, ...around, readers: () => readers, policy: { readerGraceMs: 24 * HOUR, ...policy } });
  const retention = await open();
  async function oldestAfterPass(of = retention) {
    await of.enforce();
    return log.files[0].name;
  }
  return { made, log, clock, errors, readers, open, retention, oldestAfterPass };
}

function pretendSpace(log, space) {
  const spy = vi.spyOn(log.disk, 'space').mockImplementation(space);
  onCleanup(() => spy.mockRestore());
}

test('without a limit nothing is deleted, and a full disk is announced', async () => {
  const { log, clock, retention, oldestAfterPass } = await setUp();
  pretendSpace(log, async () => ({ freeBytes: 5e9, totalBytes: 100e9 }));
  clock.ahead = 100_000 * HOUR;
  expect(await oldestAfterPass()).toBe(bin(1));
  expect(retention.status().diskWarning).toContain('5% free');
});

test("age goes by the relay's clock, and the newest file stays", async () => {
  const { log, clock, oldestAfterPass } = await setUp({ maxAgeMs: HOUR });
  const { path } = log.files[0];
  expect(await oldestAfterPass()).toBe(bin(1));
  clock.ahead = HOUR;
  expect(await oldestAfterPass()).toBe(bin(6));
  expect(existsSync(path)).toBe(false);
});

test('size and free space delete no more than they must', async () => {
  expect(await (await setUp({ maxSizeBytes: 25_000 })).oldestAfterPass()).toBe(bin(4));
  const { log, oldestAfterPass } = await setUp({ minFreeBytes: 1_015_000 });
  pretendSpace(log, () => Promise.reject(new Error('EIO')));
  expect(await oldestAfterPass()).toBe(bin(1));
  pretendSpace(log, async () => ({ freeBytes: 1_000_000, totalBytes: 1e9 }));
  expect(await oldestAfterPass()).toBe(bin(3));
});

test('a reader is spared while connected and for its grace, across a restart', async () => {
  const { clock, readers, open, retention, oldestAfterPass } = await setUp({ maxSizeBytes: 1 });
  readers.push(reader(3));
  clock.ahead = 100 * HOUR;
  expect(await oldestAfterPass()).toBe(bin(3));
  expect(retention.status().spared).toMatchObject({ file: bin(3), reason: expect.stringContaining('server id 7') });

  readers.pop();
  await retention.stop();
  clock.ahead += 23 * HOUR;
  const restarted = await open();
  expect(await oldestAfterPass(restarted)).toBe(bin(3));
  expect(restarted.status().readers).toMatchObject([
    { connected: false, strandedInSeconds: expect.closeTo(3600, -2.5) },
  ]);
  clock.ahead += HOUR;
  expect(await oldestAfterPass(restarted)).toBe(bin(6));
});

test("the time for which a crashed relay was down does not use up its readers' grace", async () => {
  const { clock, readers, open, oldestAfterPass } = await setUp({ maxSizeBytes: 1 });
  readers.push(reader(2));
  await oldestAfterPass();
  readers.pop();
  clock.ahead = 100 * HOUR;
  expect(await oldestAfterPass(await open())).toBe(bin(2));
});

test('a lagging reader keeps the files that may still be in its socket', async () => {
  const { readers, oldestAfterPass } = await setUp({ maxSizeBytes: 1 });
  readers[0] = reader(2, { state: 'catching-up' });
  await oldestAfterPass();
  readers[0] = reader(4, { state: 'catching-up' });
  expect(await oldestAfterPass()).toBe(bin(2));
  readers[0] = reader(6);
  expect(await oldestAfterPass()).toBe(bin(6));
});

test('a tool with server id 0 is spared only while it reads', async () => {
  const { readers, oldestAfterPass } = await setUp({ maxSizeBytes: 1 });
  readers.push(reader(2, { serverId: 0 }), reader(4, { serverId: 0 }));
  expect(await oldestAfterPass()).toBe(bin(2));
  readers.length = 0;
  expect(await oldestAfterPass()).toBe(bin(6));
});

test('only the hard cap overrides a reader, loudly and no further than the cap', async () => {
  const { readers, errors, retention, oldestAfterPass } = await setUp({ maxSizeBytes: 1, hardMaxSizeBytes: 35_000 });
  readers.push(reader(2), reader(3, { serverId: 8 }));
  expect(await oldestAfterPass()).toBe(bin(3));
  expect(retention.status()).toMatchObject({ purgedFiles: 2, forcedPurges: 1 });
  expect(errors).toEqual([expect.stringContaining('repl/7')]);
});

test('the time until a reader is stranded follows age, growth and grace', async () => {
  const outlook = async (policy) => {
    const { made, clock, readers, retention } = await setUp(policy);
    readers.push(reader(6));
    await addFiles(made, 1, 100_000);
    clock.ahead = 100_000;
    await retention.enforce();
    return retention.status().readers[0].strandedInSeconds;
  };
  expect(await outlook({})).toBeNull();
  expect(await outlook({ maxAgeMs: 48 * HOUR })).toBeCloseTo(48 * 3600 - 100, -2);
  expect(await outlook({ maxAgeMs: HOUR })).toBe(24 * 3600);
  expect(await outlook({ hardMaxSizeBytes: 200_000 })).toBeCloseTo(100, -2);
});

test('a purge keeps its target, stops at a reader, and refuses an unknown file', async () => {
  const { readers, retention } = await setUp();
  expect((await retention.purge({ to: bin(2) })).purged).toEqual([bin(1)]);
  expect((await retention.purge({ before: new Date(Date.now() - HOUR) })).purged).toEqual([]);
  readers.push(reader(4));
  expect(await retention.purge({ before: new Date(Date.now() + HOUR) })).toMatchObject({
    purged: [bin(2), bin(3)],
    spared: { file: bin(4) },
  });
  await expect(retention.purge({ to: bin(1) })).rejects.toMatchObject({ errno: 1373 });
});

test('a reader on an old timeline holds the newer ones too', async () => {
  const { made, log, readers, retention } = await setUp({ maxSizeBytes: 1 });
  await made.failOver(0);
  await addFiles(made, 2);
  readers.push(reader(6));
  await retention.enforce();
  expect(log.timelines.map(({ files }) => files.length)).toEqual([1, 3]);
});

test('a damaged record of readers does not stop a start', async () => {
  const { log, open } = await setUp();
  writeFileSync(join(log.dataDir, 'readers.json'), '{"form');
  expect((await open()).status().readers).toEqual([]);
});

test('a disk that fills fast is announced while it is still half empty, unless a limit contains the log', () => {
  const disk = { localBytes: 50e9, freeBytes: 50e9, totalBytes: 100e9, bytesPerSecond: 10e6 };
  expect(forecastDisk({}, disk)).toEqual({ fullInSeconds: 5000, warning: expect.stringContaining('84 min') });
  expect(forecastDisk({ maxSizeBytes: 60e9 }, disk).warning).toBeNull();
  expect(forecastDisk({ maxSizeBytes: 600e9 }, disk).warning).not.toBeNull();
  expect(forecastDisk({ maxSizeBytes: 40e9 }, disk, 'of a reader').warning).toContain('because of a reader');
});

test('of two connected readers with one account and server id, the slower is spared too', async () => {
  const { readers, retention, oldestAfterPass } = await setUp({ maxSizeBytes: 1 });
  readers.push(reader(2), reader(5));
  expect(await oldestAfterPass()).toBe(bin(2));
  expect(retention.status().readers).toHaveLength(1);
});
