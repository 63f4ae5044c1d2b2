import { randomBytes, randomUUID } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { FRAME_BYTES } from '../../../src/log/archive/frames.ts';
import { dataKey, indexKey, PackedReader, uploadPacked } from '../../../src/log/archive/packed-file.ts';
import { ReadAhead } from '../../../src/log/archive/read-ahead.ts';
import { Slots } from '../../../src/log/slots.ts';
import { openStore, s3Settings } from '../../../src/log/archive/stores/open-store.ts';
import { partSize } from '../../../src/log/archive/stores/s3-store.ts';
import { Keyring } from '../../../src/log/encryption/keyring.ts';
import { scratchDirectory } from '../../support/index.ts';
import { startHttpProxy } from './http-proxy.ts';
import { BUCKET, startMinio } from './minio.ts';

const minio = await startMinio();
const proxy = await startHttpProxy(minio.port);
beforeEach(() => proxy.inject());

function s3Store({ url = `s3://${BUCKET}/a b+c%20&é/${randomUUID()}`, variables = {}, tuning = {} } = {}) {
  const store = openStore(
    url,
    { ...minio.variables, AWS_ENDPOINT_URL: proxy.url, ...variables },
    { firstRetryMs: 1, ...tuning },
  );
  onTestFinished(() => store.close());
  return store;
}

const bytesOf = (buffer) => ({ size: buffer.length, read: async (at, length) => buffer.subarray(at, at + length) });
const rows = (size) =>
  Buffer.from(
    randomBytes(size / 2)
      .toString('hex')
      .replace(/ff../g, 'ROW!'),
  );
async function readRange(cache, reader, offset, length) {
  const into = Buffer.alloc(Math.min(length, reader.file.size - offset));
  await cache.read(reader, into, offset);
  return into;
}
async function* chunks(...buffers) {
  yield* buffers;
}

describe.each([
  ['s3', () => s3Store()],
  ['file', () => openStore(pathToFileURL(scratchDirectory('an archive')).href, {})],
])('%s', (_name, newStore) => {
  test('of racing writers exactly one creates the object', async () => {
    const store = newStore();
    const won = await Promise.all([0, 1, 2, 3, 4].map((n) => store.create('files/x', Buffer.from([n]))));
    expect(won.filter(Boolean)).toHaveLength(1);
    expect([...(await store.get('files/x'))]).toEqual([won.indexOf(true)]);
  });

  test('a missing or short object is told apart from an absent store', async () => {
    const store = newStore();
    await expect(store.get('data/x')).rejects.toMatchObject({ code: 'ARCHIVE_OBJECT_MISSING' });
    expect(await store.version('data/x')).toBeUndefined();
    expect(await store.list('data')).toEqual([]);
    await store.delete('data/x');
    await store.replace('data/x', Buffer.from('abcdef'));
    expect(String(await store.get('data/x', { offset: 2, length: 3 }))).toBe('cde');
    for (const offset of [4, 9]) {
      await expect(store.get('data/x', { offset, length: 3 })).rejects.toMatchObject({ code: 'ARCHIVE_DAMAGED' });
    }
    const version = await store.version('data/x');
    await store.replace('data/x', Buffer.from('abc'));
    expect(await store.version('data/x')).not.toBe(version);
  });

  test('an upload of several parts arrives whole, and a failed one leaves nothing', async () => {
    const store = newStore();
    const body = randomBytes(partSize(0) + 5);
    await store.upload('data/x', chunks(body.subarray(0, 77), body.subarray(77)), body.length);
    expect((await store.get('data/x')).equals(body)).toBe(true);

    async function* failing() {
      yield body;
      throw new Error('disk failed');
    }
    await expect(store.upload('data/y', failing(), body.length)).rejects.toThrow('disk failed');
    expect(await store.list('data')).toMatchObject([{ key: 'data/x', size: body.length }]);
    expect(await store.discardUploads(new Date(Date.now() + 60_000))).toBe(0);
  });

  test('an abandoned upload is discarded once it is old', async () => {
    const store = newStore();
    let finish;
    async function* stalled() {
      yield Buffer.alloc(partSize(0));
      await new Promise((resolve) => (finish = resolve));
    }
    const upload = store.upload('data/x', stalled(), 0);
    await vi.waitUntil(() => finish, 20_000);
    expect(await store.discardUploads(new Date(Date.now() - 60_000))).toBe(0);
    expect(await store.discardUploads(new Date(Date.now() + 60_000))).toBe(1);
    finish();
    await expect(upload).rejects.toThrow(/NoSuchUpload|ENOENT/);
  });

  test('a listing goes past 1,000 objects', async () => {
    const store = newStore();
    const keys = Array.from({ length: 1003 }, (_, n) => `files/${1000 + n}`);
    const slots = new Slots(16);
    await Promise.all(keys.map((key) => slots.run(() => store.replace(key, Buffer.from('x')))));
    expect((await store.list('files')).map(({ key }) => key)).toEqual(keys);
  });

  test.each([false, true])('any range of a packed file reads back (encrypted: %s)', async (encrypted) => {
    const store = newStore();
    const keyring = new Keyring(encrypted ? randomBytes(32) : undefined);
    const plain = rows(20 * FRAME_BYTES + 1234);
    const file = await uploadPacked(store, keyring, 'f', bytesOf(plain), Buffer.from('index'));
    const reader = await PackedReader.open(store, keyring, file);
    await reader.verify();
    expect(String(reader.index)).toBe('index');
    const cache = new ReadAhead();
    for (const offset of [0, FRAME_BYTES - 1, 8 * FRAME_BYTES - 3, plain.length - 1, plain.length]) {
      for (const length of [1, FRAME_BYTES, 9 * FRAME_BYTES]) {
        expect((await readRange(cache, reader, offset, length)).equals(plain.subarray(offset, offset + length))).toBe(
          true,
        );
      }
    }
    const stored = await store.get(dataKey(file));
    if (encrypted) expect(() => gunzipSync(stored)).toThrow('incorrect header');
    else expect(gunzipSync(stored).equals(plain)).toBe(true);
  });

  test.each([false, true])('damage is never read, and a repair is seen at once (encrypted: %s)', async (encrypted) => {
    const store = newStore();
    const keyring = new Keyring(encrypted ? randomBytes(32) : undefined);
    const plain = rows(2 * FRAME_BYTES);
    const file = await uploadPacked(store, keyring, 'f', bytesOf(plain), Buffer.from('index'));
    for (const key of [dataKey(file), indexKey(file)]) {
      const cache = new ReadAhead();
      const read = async () => readRange(cache, await PackedReader.open(store, keyring, file), 0, plain.length);
      const good = await store.get(key);
      const bad = Buffer.from(good);
      // The gzip CRC: a bit among the compressed bytes can flip and still inflate to the same.
      bad[bad.length - 8] ^= 1;
      await store.replace(key, bad);
      await expect(read()).rejects.toMatchObject({ code: 'ARCHIVE_DAMAGED' });
      await store.replace(key, good);
      expect((await read()).equals(plain)).toBe(true);
    }
  });
});

describe('S3 faults', () => {
  test('throttling, resets and cut answers are retried', async () => {
    const store = s3Store();
    proxy.inject({ status: 503, code: 'SlowDown' }, { status: 429 }, 'reset', 'lose-answer');
    await store.replace('data/x', Buffer.from('body'));
    proxy.inject('cut-body', { status: 500 });
    expect(String(await store.get('data/x'))).toBe('body');
  });

  test('a store that stays silent is given up on', async () => {
    proxy.fault = () => 'hang';
    await expect(s3Store({ tuning: { idleTimeoutMs: 20 } }).list('files')).rejects.toMatchObject({
      code: 'ARCHIVE_UNAVAILABLE',
      message: expect.stringContaining('no answer'),
    });
  });

  test('an error inside "200 OK" does not complete an upload', async () => {
    const store = s3Store();
    proxy.fault = ({ method, url }) =>
      method === 'POST' && url.includes('uploadId') ? { status: 200, code: 'InternalError' } : undefined;
    await expect(store.upload('data/x', chunks(Buffer.alloc(partSize(0) + 1)), 0)).rejects.toThrow('InternalError');
  });

  test('a redirect is not followed', async () => {
    const elsewhere = await startHttpProxy(minio.port);
    proxy.inject({ status: 307, headers: { location: elsewhere.url } });
    await expect(s3Store().get('data/x')).rejects.toMatchObject({ code: 'ARCHIVE_REFUSED' });
    expect(elsewhere.requests).toEqual([]);
  });

  test('a wrong secret or bucket is named, and the secret is not', async () => {
    const error = await s3Store({ variables: { AWS_SECRET_ACCESS_KEY: 'mistyped' } })
      .list('files')
      .catch((e) => e);
    expect(error.message).toContain('SignatureDoesNotMatch');
    expect(error.message).not.toContain('mistyped');
    await expect(s3Store({ url: 's3://absent' }).version('data/x')).rejects.toThrow('NoSuchBucket');
  });

  test('the largest object fits in the 10,000 parts allowed', () => {
    for (const size of [1, 80e9, 5e12]) expect((size * 1.01) / partSize(size)).toBeLessThan(10_000);
  });
});

describe('settings', () => {
  test.each(['bucket/prefix', 's3://', 's3://key:secret@bucket/x', 's3://bucket/../other', 'file://relative'])(
    '%s is refused',
    (url) => {
      expect(() => openStore(url, minio.variables)).toThrow('must be s3://bucket/prefix or file:///path');
    },
  );

  test('credentials come from the variables alone', () => {
    expect(() => s3Settings(BUCKET, { AWS_ENDPOINT_URL: proxy.url })).toThrow('AWS_ACCESS_KEY_ID');
  });

  test('a directory that is not mounted is not created', async () => {
    const parent = scratchDirectory('an archive');
    const store = openStore(pathToFileURL(join(parent, 'mount')).href, {});
    await expect(store.create('files/x', Buffer.from('x'))).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
    await expect(store.list('files')).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
    expect(readdirSync(parent)).toEqual([]);
  });
});
