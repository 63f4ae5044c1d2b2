import { XMLBuilder } from 'fast-xml-parser';
import { ArchiveError, damaged, missing } from '../errors.ts';
import { type ByteRange, type ObjectInfo, type ObjectStore, roomFor } from './object-store.ts';
import { parseXml, type S3Client } from './s3-client.ts';

const MIN_PART_BYTES = 8 * 2 ** 20;
/** S3 allows 10,000 parts; the rest is room for data that grows when it is compressed. */
const PLANNED_PARTS = 9000;

interface ObjectPage {
  Contents?: { Key: string; Size: string; LastModified: string }[];
  IsTruncated?: string;
  NextContinuationToken?: string;
}

interface UploadPage {
  Upload?: { Key: string; UploadId: string; Initiated: string }[];
  IsTruncated?: string;
  NextKeyMarker?: string;
  NextUploadIdMarker?: string;
}

export function partSize(objectSize: number): number {
  return Math.max(MIN_PART_BYTES, Math.ceil(objectSize / PLANNED_PARTS));
}

export class S3Store implements ObjectStore {
  readonly url: string;
  readonly #client: S3Client;
  /** Empty, or ending in a slash. */
  readonly #prefix: string;

  constructor(url: string, client: S3Client, prefix: string) {
    this.url = url;
    this.#client = client;
    this.#prefix = prefix;
  }

  async get(key: string, range?: ByteRange): Promise<Buffer> {
    const { body, error } = await this.#client.send({
      method: 'GET',
      key: this.#prefix + key,
      headers: range && { range: `bytes=${range.offset}-${range.offset + range.length - 1}` },
      into: range && roomFor(range),
      expected: ['NoSuchKey', 'InvalidRange'],
    });
    if (error?.Code === 'NoSuchKey') throw missing(key);
    if (error || (range && body.length < range.length)) throw damaged(key, 'it is cut short');
    if (range && body.length > range.length)
      throw new ArchiveError('ARCHIVE_REFUSED', `${this.url} ignores ranged reads.`);
    return body;
  }

  async create(key: string, body: Buffer): Promise<boolean> {
    const { error } = await this.#client.send({
      method: 'PUT',
      key: this.#prefix + key,
      headers: { 'if-none-match': '*' },
      body,
      expected: ['PreconditionFailed'],
    });
    return !error;
  }

  async replace(key: string, body: Buffer): Promise<void> {
    await this.#client.send({ method: 'PUT', key: this.#prefix + key, body });
  }

  async upload(key: string, body: AsyncIterable<Buffer>, expectedSize: number): Promise<void> {
    const size = partSize(expectedSize);
    const target = { key: this.#prefix + key };
    const sent: { PartNumber: number; ETag: string | undefined }[] = [];
    let uploadId: string | undefined;
    try {
      for await (const part of inParts(body, size)) {
        if (!uploadId && part.length < size) return await this.replace(key, part);
        uploadId ??= await this.#beginUpload(target.key);
        const PartNumber = sent.length + 1;
        const query = { partNumber: String(PartNumber), uploadId };
        sent.push({
          PartNumber,
          ETag: (await this.#client.send({ ...target, method: 'PUT', query, body: part })).etag,
        });
      }
      if (!uploadId) return await this.replace(key, Buffer.alloc(0));
      const parts = Buffer.from(new XMLBuilder().build({ CompleteMultipartUpload: { Part: sent } }));
      await this.#client.send({ ...target, method: 'POST', query: { uploadId }, body: parts });
    } catch (error) {
      // If this fails too, discardUploads finds the parts later.
      if (uploadId) await this.#abortUpload(target.key, uploadId).catch(() => {});
      throw error;
    }
  }

  async version(key: string): Promise<string | undefined> {
    // Unlike HEAD, a GET of one byte tells a missing object from a missing bucket.
    const { etag, error } = await this.#client.send({
      method: 'GET',
      key: this.#prefix + key,
      headers: { range: 'bytes=0-0' },
      expected: ['NoSuchKey', 'InvalidRange'],
    });
    return error?.Code === 'NoSuchKey' ? undefined : (etag ?? 'empty');
  }

  async list(folder: string): Promise<ObjectInfo[]> {
    const objects: ObjectInfo[] = [];
    let token: string | undefined;
    do {
      const query = {
        'list-type': '2',
        prefix: `${this.#prefix}${folder}/`,
        delimiter: '/',
        'continuation-token': token,
      };
      const page = parseXml<ObjectPage>((await this.#client.send({ method: 'GET', query })).body, 'ListBucketResult');
      for (const { Key, Size, LastModified } of page.Contents ?? []) {
        objects.push({ key: Key.slice(this.#prefix.length), size: Number(Size), modified: new Date(LastModified) });
      }
      token = page.IsTruncated === 'true' ? page.NextContinuationToken : undefined;
    } while (token);
    return objects;
  }

  async delete(key: string): Promise<void> {
    await this.#client.send({ method: 'DELETE', key: this.#prefix + key, expected: ['NoSuchKey'] });
  }

  async discardUploads(before: Date): Promise<number> {
    let discarded = 0;
    let page: UploadPage = {};
    do {
      // MinIO takes a prefix here for a whole key, so the filtering is done on this side.
      const query = { uploads: '', 'key-marker': page.NextKeyMarker, 'upload-id-marker': page.NextUploadIdMarker };
      page = parseXml<UploadPage>(
        (await this.#client.send({ method: 'GET', query })).body,
        'ListMultipartUploadsResult',
      );
      for (const { Key, UploadId, Initiated } of page.Upload ?? []) {
        if (!Key.startsWith(`${this.#prefix}data/`) || !(new Date(Initiated) < before)) continue;
        await this.#abortUpload(Key, UploadId);
        discarded++;
      }
    } while (page.IsTruncated === 'true');
    return discarded;
  }

  close(): void {
    this.#client.close();
  }

  async #beginUpload(key: string): Promise<string> {
    const { body } = await this.#client.send({ method: 'POST', key, query: { uploads: '' } });
    return parseXml<{ UploadId: string }>(body, 'InitiateMultipartUploadResult').UploadId;
  }

  async #abortUpload(key: string, uploadId: string): Promise<void> {
    await this.#client.send({ method: 'DELETE', key, query: { uploadId }, expected: ['NoSuchUpload'] });
  }
}

/** Parts of exactly `size` bytes but for the last, as some stores demand. Each is valid until the next is asked for. */
async function* inParts(chunks: AsyncIterable<Buffer>, size: number): AsyncGenerator<Buffer> {
  const part = Buffer.allocUnsafe(size);
  let filled = 0;
  for await (const chunk of chunks) {
    for (let taken = 0; taken < chunk.length; ) {
      const copied = chunk.copy(part, filled, taken);
      taken += copied;
      filled = (filled + copied) % size;
      if (filled === 0) yield part;
    }
  }
  if (filled > 0) yield part.subarray(0, filled);
}
