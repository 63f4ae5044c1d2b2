import { readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { decodeIndex, encodeIndex, type FileIndex } from '../../src/log/index-file.ts';
import type { LogFile } from '../../src/log/log-file.ts';
import { type VerifyOptions, verifyLog } from '../../src/log/verify.ts';
import { onCleanup } from '../support/cleanup.ts';
import { MadeUpLog, openLog } from './seek/made-up-log.ts';

/** Three files of several blocks each, the last one open, in a log that stays open for writing. */
async function servingLog(checksumLength: 0 | 4 = 4) {
  const made = await MadeUpLog.create(checksumLength);
  onCleanup(() => made.log.close());
  for (let file = 0; file < 3; file++) {
    if (file > 0) await made.rotate();
    for (const sizes of [[100], [200_000], [100_000, 300_000], [100]]) made.commit(1000 + made.written.length, sizes);
  }
  await made.log.current!.writer!.settle();
  const verify = async (options?: VerifyOptions) =>
    verifyLog(await openLog(made.log.dataDir, { readOnly: true }), options);
  const problems = async () => (await verify()).problems.map(({ file, check, offset }) => [file, check, offset]);
  return { made, files: made.log.files as [LogFile, LogFile, LogFile], verify, problems };
}

function flipByte(path: string, offset: number) {
  const bytes = readFileSync(path);
  bytes[offset]! ^= 1;
  writeFileSync(path, bytes);
}

function changeIndex(file: LogFile, change: (index: FileIndex) => unknown) {
  const index = decodeIndex(readFileSync(file.indexPath))!;
  change(index);
  writeFileSync(file.indexPath, encodeIndex(index));
}

test('a sound log passes beside its writer, with progress up to its size', async () => {
  const { made, verify } = await servingLog();
  const progress: number[] = [];
  const report = await verify({ onProgress: (done, total) => progress.push(done / total) });
  expect(report).toMatchObject({
    files: 3,
    transactions: 12,
    events: 45,
    bytes: made.log.status().bytes,
    problems: [],
  });
  expect(progress).toEqual(progress.toSorted((a, b) => a - b));
  expect(progress.at(-1)).toBe(1);
});

test('a changed bit is found in closed and open files, at its event', async () => {
  const { made, files, problems } = await servingLog();
  const [early, late] = [made.written[3]!, made.written[11]!];
  flipByte(files[0].path, early.position + 25);
  flipByte(files[2].path, late.position + 25);
  expect(await problems()).toEqual([
    ['bin.000001', 'checksum', early.position],
    ['bin.000003', 'checksum', late.position],
  ]);
});

test('without event checksums, the index still shows the damage', async () => {
  const { files, problems } = await servingLog(0);
  flipByte(files[1].path, 100_000);
  expect(await problems()).toEqual([['bin.000002', 'checksum', 4]]);
});

test('a file that was cut short, even between transactions, is found', async () => {
  const { made, files, problems } = await servingLog();
  truncateSync(files[0].path, made.written[2]!.end);
  expect(await problems()).toEqual([['bin.000001', 'checksum', made.written[2]!.end]]);
});

test('a missing file is found, with its index or without', async () => {
  const { files, problems } = await servingLog();
  rmSync(files[1].path);
  expect(await problems()).toEqual([['bin.000002', 'read', 0]]);
  rmSync(files[1].indexPath);
  expect(await problems()).toEqual([['bin.000003', 'continuity', 4]]);
});

test('a gap in the GTIDs between two files is found', async () => {
  const { made, problems } = await servingLog();
  await made.rotate('0-1-99');
  await made.log.current!.writer!.settle();
  expect(await problems()).toEqual([['bin.000004', 'continuity', 4]]);
});

test.each<[string, (file: LogFile) => void]>([
  ['is missing', (file) => rmSync(file.indexPath)],
  ['is damaged', (file) => flipByte(file.indexPath, 600)],
  ['has a wrong time', (file) => changeIndex(file, ({ blocks }) => (blocks[1]!.maxTime = 5))],
  ['has a wrong state', (file) => changeIndex(file, ({ blocks }) => (blocks[1]!.state = '0-1-1'))],
  ['has a wrong summary', (file) => changeIndex(file, ({ summary }) => (summary.minTime = 5))],
  ['lacks a block', (file) => changeIndex(file, ({ blocks }) => blocks.pop())],
])('an index that %s is found, and left as it is', async (_, harm) => {
  const { files, problems } = await servingLog();
  harm(files[1]);
  for (let run = 0; run < 2; run++) expect(await problems()).toEqual([['bin.000002', 'index', expect.any(Number)]]);
});

test('a file that is purged meanwhile is no problem', async () => {
  const { made, files } = await servingLog();
  const readOnly = await openLog(made.log.dataDir, { readOnly: true });
  await made.log.purgeThrough(files[0]);
  expect((await verifyLog(readOnly)).problems).toEqual([]);
});

test('it can be stopped', async () => {
  const { verify } = await servingLog();
  await expect(verify({ signal: AbortSignal.abort() })).rejects.toThrow(/aborted/);
});
