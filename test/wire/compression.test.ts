import { randomBytes } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { inflateSync } from 'node:zlib';
import fc from 'fast-check';
import { decompress as unzstd } from 'fzstd';
import { describe, expect, test } from 'vitest';
import {
  BadFrame,
  compressFrame,
  encodeFrameHeader,
  type FrameBody,
  FrameReader,
  inflateFrame,
} from '../../src/wire/compression.ts';

const TEXT = Buffer.from(Array.from({ length: 300 }, (_, row) => `row ${row} of ${row % 7};`).join(''));

const onWire = (frame: FrameBody, sequence = 0) => Buffer.concat([encodeFrameHeader(frame, sequence), frame.bytes]);

describe.each([
  ['zlib', inflateSync],
  ['zstd', unzstd],
] as const)('%s', (algorithm, independentInflate) => {
  test('another decoder reads a frame, and what would not shrink is stored', async () => {
    const { bytes, originalLength } = await compressFrame(TEXT, algorithm);
    expect(bytes.length).toBeLessThan(TEXT.length / 2);
    expect([Buffer.from(independentInflate(bytes)), originalLength]).toEqual([TEXT, TEXT.length]);
    for (const packets of [TEXT.subarray(0, 50), randomBytes(1000)]) {
      expect(await compressFrame(packets, algorithm)).toEqual({ bytes: packets, originalLength: 0 });
    }
  });

  test('frames made together come out the same, wherever TCP splits them', async () => {
    const check = fc.asyncProperty(
      fc.array(fc.nat(TEXT.length)),
      fc.integer({ min: 1, max: 999 }),
      async (lengths, size) => {
        const contents = lengths.map((length) => TEXT.subarray(0, length));
        const frames = await Promise.all(contents.map((content) => compressFrame(content, algorithm)));
        const wire = Buffer.concat(frames.map(onWire));
        const reader = new FrameReader();
        const read: [sequence: number, content: string][] = [];
        for (let at = 0; at < wire.length; at += size) {
          reader.push(wire.subarray(at, at + size));
          for (let frame = reader.nextFrame(); frame; frame = reader.nextFrame()) {
            read.push([reader.sequence, (await inflateFrame(frame, algorithm)).toString()]);
          }
        }
        expect(read).toEqual(contents.map((content, sequence) => [sequence, content.toString()]));
      },
    );
    await fc.assert(check, { seed: 1, numRuns: 50 });
  });

  test('a frame that inflates to more or less than it announces is refused', async () => {
    const { bytes } = await compressFrame(TEXT, algorithm);
    for (const originalLength of [1, TEXT.length - 1, TEXT.length + 1]) {
      await expect(inflateFrame({ bytes, originalLength }, algorithm)).rejects.toThrow(BadFrame);
    }
  });

  test('a damaged frame gives the announced length or a clean refusal', async () => {
    const good = await compressFrame(TEXT, algorithm);
    const edits = fc.array(fc.tuple(fc.oneof(fc.nat(12), fc.nat()), fc.nat(255)), { minLength: 1, maxLength: 4 });
    const outcomes = new Set<unknown>();
    for (const changes of fc.sample(edits, { seed: 1, numRuns: 500 })) {
      const bytes = Buffer.from(good.bytes);
      for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
      outcomes.add(
        await inflateFrame({ ...good, bytes }, algorithm).then(
          ({ length }) => length,
          ({ code }) => code,
        ),
      );
    }
    outcomes.delete(TEXT.length);
    expect([...outcomes]).toEqual(['BAD_FRAME']);
    expect(await inflateFrame(good, algorithm)).toEqual(TEXT);
  });
});

test('no zstd header, first or later, gets more room than the frame announces', async () => {
  const good = await compressFrame(TEXT, 'zstd');
  // Each has one block, which repeats a byte 128 Ki times.
  const statingOneGiB = Buffer.from('28b52ffda00000004003001078', 'hex');
  const withWindowOfOneGiB = Buffer.from('28b52ffd00a003001078', 'hex');
  for (const extra of [good.bytes, statingOneGiB, withWindowOfOneGiB]) {
    const bytes = Buffer.concat([good.bytes, extra]);
    await expect(inflateFrame({ ...good, bytes }, 'zstd')).rejects.toThrow(BadFrame);
  }
  await expect(inflateFrame({ bytes: statingOneGiB, originalLength: 100 }, 'zstd')).rejects.toThrow(BadFrame);
  const inflated = await inflateFrame({ bytes: withWindowOfOneGiB, originalLength: 128 * 1024 }, 'zstd');
  expect(inflated.toString()).toBe('x'.repeat(128 * 1024));
});

test.each([
  ['stored', '65000000000000'],
  ['inflated', '01000000650000'],
])('a frame whose %s length is past the limit is refused on its header', (_, header) => {
  const reader = new FrameReader(100);
  reader.push(Buffer.from(header, 'hex'));
  expect(() => reader.nextFrame()).toThrow(/limit of 100 bytes/);
});

test("a source's frames are inflated at once, under the same check", async () => {
  const good = await compressFrame(TEXT, 'zlib');
  const reader = new FrameReader();
  for (const frame of [good, { bytes: TEXT, originalLength: 0 }, { ...good, originalLength: 10 }])
    reader.push(onWire(frame));
  expect([reader.next(), reader.next()]).toEqual([TEXT, TEXT]);
  expect(() => reader.next()).toThrow(BadFrame);
});

test('the disk does not wait behind a crowd of compressions', async () => {
  const block = Buffer.from(randomBytes(128 * 1024).toString('hex'));
  let done = 0;
  const crowd = Array.from({ length: 100 }, () => compressFrame(block, 'zlib').then(() => done++));
  await crowd[0];
  await stat(import.meta.filename);
  expect(done).toBeLessThan(50);
  await Promise.all(crowd);
});
