import { randomBytes } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { FRAME_BYTES } from '../../../src/log/archive/frames.ts';
import { PackedReader, uploadPacked } from '../../../src/log/archive/packed-file.ts';
import { ReadAhead } from '../../../src/log/archive/read-ahead.ts';
import { DirectoryStore } from '../../../src/log/archive/stores/directory-store.ts';
import { Keyring } from '../../../src/log/encryption/keyring.ts';
import { scratchDirectory } from '../../support/cleanup.ts';

test('a pass in log order fetches each span once, and readers at several places get their own bytes', async () => {
  const spans = 13;
  const plain = Buffer.from(randomBytes(((spans - 1) * 8 * FRAME_BYTES) / 2 + 500).toString('hex'));
  const [store, keyring] = [new DirectoryStore(scratchDirectory()), new Keyring()];
  const bytes = { size: plain.length, read: async (at: number, length: number) => plain.subarray(at, at + length) };
  const packed = await uploadPacked(store, keyring, '1', bytes, Buffer.alloc(1));
  const reader = await PackedReader.open(store, keyring, packed);
  const cache = new ReadAhead();
  async function readsBack(from: number): Promise<boolean> {
    const copy = Buffer.alloc(plain.length - from);
    const step = 250_000;
    for (let at = 0; at < copy.length; at += step) await cache.read(reader, copy.subarray(at, at + step), from + at);
    return copy.equals(plain.subarray(from));
  }

  const get = vi.spyOn(store, 'get');
  expect(await readsBack(0)).toBe(true);
  expect(get).toHaveBeenCalledTimes(spans);
  expect(await Promise.all([12e6, 13e6, 20e6].map(readsBack))).toEqual([true, true, true]);
});
