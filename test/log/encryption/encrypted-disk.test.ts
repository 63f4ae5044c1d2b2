import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { localDisk, withFile } from '../../../src/log/disk.ts';
import { EncryptedDisk } from '../../../src/log/encryption/encrypted-disk.ts';
import { Keyring, parseMasterKey } from '../../../src/log/encryption/keyring.ts';
import { scratchDirectory } from '../../support/cleanup.ts';

const KEY = randomBytes(32);
const HEADER_BYTES = 24;

function setUp() {
  const directory = scratchDirectory();
  const diskWith = (key = KEY, ...others) => new EncryptedDisk(localDisk, directory, new Keyring(key, others));
  const records = () => readdirSync(join(directory, 'keys'));
  return { directory, path: join(directory, 'bin.000001'), diskWith, records };
}

async function contents(file) {
  const bytes = Buffer.alloc(await file.size());
  await file.read(bytes, 0);
  return bytes;
}
const read = (disk, path) => withFile(disk.open(path, 'read', 'binlog'), contents);
const write = (disk, path, text) =>
  withFile(disk.open(path, 'create', 'binlog'), (file) => file.write([Buffer.from(text)], 0));

test('through any appends, cuts and lost tails a file reads back, and no key stream is used twice', async () => {
  const step = fc.tuple(
    fc.constantFrom('append', 'append', 'cut', 'lose tail', 'rewrite'),
    fc.integer({ min: 0, max: 90 }),
  );
  const property = fc.asyncProperty(fc.array(step, { maxLength: 20, size: 'max' }), async (steps) => {
    const { path, diskWith } = setUp();
    let disk = diskWith();
    let writer = await disk.open(path, 'create', 'binlog');
    let reader = await disk.open(path, 'read', 'binlog');
    let plain = Buffer.alloc(0);
    const streams = new Set();
    for (const [action, count] of steps) {
      const kept = Math.max(0, plain.length - count);
      if (action === 'append') {
        const added = randomBytes(count);
        await writer.write([added.subarray(0, 7), added.subarray(7)], plain.length);
        const stream = Buffer.from(
          readFileSync(path)
            .subarray(HEADER_BYTES + plain.length)
            .map((byte, n) => byte ^ added[n]),
        );
        for (let n = 0; n + 8 <= count; n++) {
          expect(streams).not.toContain(stream.toString('hex', n, n + 8));
          streams.add(stream.toString('hex', n, n + 8));
        }
        plain = Buffer.concat([plain, added]);
      } else if (action === 'rewrite') {
        await writer.write([plain.subarray(kept)], kept);
      } else if (action === 'cut') {
        await writer.truncate(kept);
        plain = plain.subarray(0, kept);
      } else {
        await Promise.all([writer.close(), reader.close()]);
        truncateSync(path, HEADER_BYTES + kept);
        plain = plain.subarray(0, kept);
        disk = diskWith();
        [writer, reader] = await Promise.all([disk.open(path, 'write', 'binlog'), disk.open(path, 'read', 'binlog')]);
      }
      expect(await contents(reader)).toEqual(plain);
    }
    await Promise.all([writer.close(), reader.close()]);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test('offsets past 4 GiB have their own key stream', async () => {
  const { path, diskWith } = setUp();
  const offsets = [0, 2 ** 32, 2 ** 36];
  await withFile(diskWith().open(path, 'create', 'binlog'), async (file) => {
    for (const offset of offsets) await file.write([Buffer.from('same sixteen byt')], offset);
  });
  const at = (disk, skip) =>
    withFile(disk.open(path, 'read', 'binlog'), async (file) => {
      const found = new Set();
      for (const offset of offsets) {
        const bytes = Buffer.alloc(16);
        await file.read(bytes, offset + skip);
        found.add(bytes.toString('latin1'));
      }
      return [...found];
    });
  expect(await at(diskWith(), 0)).toEqual(['same sixteen byt']);
  expect(await at(localDisk, HEADER_BYTES)).toHaveLength(3);
});

test('the zeros that a power loss leaves at the end are read as zeros', async () => {
  const { path, diskWith } = setUp();
  await write(diskWith(), path, 'x'.repeat(100));
  writeFileSync(
    path,
    readFileSync(path)
      .fill(1, HEADER_BYTES + 59, HEADER_BYTES + 60)
      .fill(0, HEADER_BYTES + 60),
  );
  const bytes = await read(diskWith(), path);
  expect([bytes.subarray(0, 59), bytes.subarray(60)]).toEqual([Buffer.alloc(59, 'x'), Buffer.alloc(40)]);
});

test('a plain file is readable, and is encrypted before it is written to', async () => {
  const { path, diskWith } = setUp();
  const text = 'a readable row '.repeat(100_000);
  writeFileSync(path, text);
  expect(String(await read(diskWith(), path))).toBe(text);
  await withFile(diskWith().open(path, 'write', 'binlog'), (file) => file.write([Buffer.from('more')], text.length));
  expect(readFileSync(path).includes('readable')).toBe(false);
  expect(String(await read(diskWith(), path))).toBe(`${text}more`);
});

test('a key record goes when its file does', async () => {
  const { path, diskWith, records } = setUp();
  const disk = diskWith();
  await write(disk, path, 'first');
  await write(disk, path, 'second');
  await write(disk, `${path}.new`, 'third');
  await disk.rename(`${path}.new`, path);
  expect(records()).toHaveLength(1);
  expect(String(await read(diskWith(), path))).toBe('third');
  await disk.remove(path);
  expect(records()).toEqual([]);
});

test('rotation leaves the data alone and retires the old key', async () => {
  const { path, diskWith } = setUp();
  await write(diskWith(), path, 'row');
  const stored = readFileSync(path);
  const next = randomBytes(32);
  await expect(diskWith(next).keys.check()).rejects.toMatchObject({ code: 'KEY_WRONG' });
  expect(await diskWith(next, KEY).keys.rewrap()).toBe(1);
  expect(String(await read(diskWith(next), path))).toBe('row');
  expect(readFileSync(path)).toEqual(stored);
  await expect(diskWith(KEY).keys.check()).rejects.toMatchObject({ code: 'KEY_WRONG' });
});

test('a key file may be saved in any usual way, and a bad one is not quoted', () => {
  expect(parseMasterKey(`\ufeff${KEY.toString('hex').toUpperCase()} \r\n`, 'k')).toEqual(KEY);
  expect(() => parseMasterKey(KEY.toString('hex').slice(1), 'k')).toThrow(/^k must hold 64 hex digits[^0-9]*32"\.$/);
});
