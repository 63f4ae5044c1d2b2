import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { localDisk } from '../../src/log/disk.ts';
import { decodeIndex, encodeIndex, type FileIndex, readIndex, readSummary } from '../../src/log/index-file.ts';
import { scratchDirectory } from '../support/cleanup.ts';

const offset = fc.maxSafeNat();
const time = fc.option(offset);
// Some states are too long for the first read of a summary.
const state = fc.tuple(fc.string({ unit: 'grapheme' }), fc.nat(400)).map(([text, times]) => text.repeat(times));
const block = fc.record({
  offset,
  length: fc.nat(),
  crc: fc.option(fc.nat(0xffffffff)),
  events: fc.nat(),
  minTime: time,
  maxTime: time,
  storedAt: offset,
  state: fc.string(),
});
const indexes: fc.Arbitrary<FileIndex> = fc.record({
  summary: fc.record({
    name: fc.string({ unit: 'grapheme' }),
    format: fc.base64String(),
    size: offset,
    startState: state,
    endState: state,
    minTime: time,
    maxTime: time,
    sealedAt: time,
    next: fc.option(fc.string()),
  }),
  blocks: fc.array(block),
});

test('an index reads back from its file, whole or its summary alone', async () => {
  const path = join(scratchDirectory(), 'index');
  const check = fc.asyncProperty(indexes, async (index) => {
    writeFileSync(path, encodeIndex(index));
    expect(await readIndex(localDisk, path)).toEqual(index);
    expect(await readSummary(localDisk, path)).toEqual(index.summary);
  });
  await fc.assert(check, { seed: 1, numRuns: 50 });
});

test('an index with any byte changed, or cut anywhere, is taken as absent', () => {
  const check = fc.property(indexes, fc.nat(), fc.integer({ min: 1, max: 255 }), (index, pick, mask) => {
    const bytes = encodeIndex(index);
    const at = pick % bytes.length;
    expect(decodeIndex(bytes.subarray(0, at))).toBeUndefined();
    bytes[at]! ^= mask;
    expect(decodeIndex(bytes)).toBeUndefined();
  });
  fc.assert(check, { seed: 2, numRuns: 300 });
});

test('so is a file of garbage or zeros, whatever length it claims, and a missing one', async () => {
  const path = join(scratchDirectory(), 'index');
  const read = () => Promise.all([readIndex(localDisk, path), readSummary(localDisk, path)]);
  expect(await read()).toEqual([undefined, undefined]);
  const filled = fc.tuple(fc.nat(5000), fc.constantFrom(0, 0xff)).map(([length, byte]) => Buffer.alloc(length, byte));
  const check = fc.asyncProperty(fc.oneof(fc.uint8Array({ maxLength: 64 }), filled), async (garbage) => {
    writeFileSync(path, garbage);
    expect(await read()).toEqual([undefined, undefined]);
  });
  await fc.assert(check, { seed: 3, numRuns: 100 });
});
