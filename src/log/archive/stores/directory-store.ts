import { randomUUID } from 'node:crypto';
import { type FileHandle, link, mkdir, open, readdir, readFile, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { localDisk } from '../../disk.ts';
import { ArchiveError, damaged, missing } from '../errors.ts';
import { poolThreads } from '../pool-threads.ts';
import { type ByteRange, type ObjectInfo, type ObjectStore, roomFor } from './object-store.ts';

const UPLOADS = 'uploads';

/** An archive in a directory, which several relays may share over a network file system. */
export class DirectoryStore implements ObjectStore {
  readonly url: string;
  readonly #root: string;
  readonly #closed = new AbortController();
  #isInUse = false;

  constructor(root: string) {
    this.#root = root;
    this.url = pathToFileURL(root).href;
  }

  async get(key: string, range?: ByteRange): Promise<Buffer> {
    const path = join(this.#root, key);
    const body = await this.#call(() => (range ? readRange(path, range) : readFile(path)), 'ENOENT');
    if (!body) {
      await this.#requireRoot();
      throw missing(key);
    }
    if (range && body.length < range.length) throw damaged(key, 'it is cut short');
    return body;
  }

  create(key: string, body: Buffer): Promise<boolean> {
    // Unlike rename, link fails if the name is taken, on NFS too.
    return this.#write(key, [body], link);
  }

  async replace(key: string, body: Buffer): Promise<void> {
    await this.#write(key, [body], rename);
  }

  async upload(key: string, body: AsyncIterable<Buffer>): Promise<void> {
    await this.#write(key, body, rename);
  }

  async version(key: string): Promise<string | undefined> {
    const stats = await this.#call(() => stat(join(this.#root, key)), 'ENOENT');
    if (!stats) await this.#requireRoot();
    return stats && `${stats.size} ${stats.mtimeMs}`;
  }

  async list(folder: string): Promise<ObjectInfo[]> {
    const names = await this.#call(() => readdir(join(this.#root, folder)), 'ENOENT');
    if (!names) await this.#requireRoot();
    const objects: ObjectInfo[] = [];
    for (const name of names?.sort() ?? []) {
      const stats = await this.#call(() => stat(join(this.#root, folder, name)), 'ENOENT');
      if (stats?.isFile()) objects.push({ key: `${folder}/${name}`, size: stats.size, modified: stats.mtime });
    }
    return objects;
  }

  async delete(key: string): Promise<void> {
    await this.#call(() => rm(join(this.#root, key), { force: true }));
  }

  async discardUploads(before: Date): Promise<number> {
    const abandoned = (await this.list(UPLOADS)).filter((upload) => upload.modified < before);
    for (const { key } of abandoned) await this.delete(key);
    return abandoned.length;
  }

  close(): void {
    this.#closed.abort();
  }

  async #write(key: string, body: AsyncIterable<Buffer> | Buffer[], publish: typeof link): Promise<boolean> {
    const path = join(this.#root, key);
    const temporary = join(this.#root, UPLOADS, randomUUID());
    // The root is never created: if it is a mount that has gone, files would silently land on the local disk.
    await this.#requireRoot();
    for (const folder of [dirname(temporary), dirname(path)]) {
      await this.#call(() => mkdir(folder, 0o700).then(() => localDisk.syncDirectory(this.#root)), 'EEXIST');
    }
    const file = (await this.#call(() => open(temporary, 'wx', 0o600))) as FileHandle;
    try {
      for await (const chunk of body) await this.#call(() => file.writeFile(chunk));
      await this.#call(() => file.sync());
      const published = await this.#call(() => publish(temporary, path).then(() => true), 'EEXIST');
      await this.#call(() => localDisk.syncDirectory(dirname(path)));
      return published ?? false;
    } finally {
      await poolThreads.run(() => file.close().then(() => rm(temporary, { force: true })));
    }
  }

  /** A mount that has gone leaves an empty directory behind, which must not pass for an empty archive. */
  async #requireRoot(): Promise<void> {
    const wasInUse = this.#isInUse;
    if (await this.#call(() => stat(join(this.#root, UPLOADS)), 'ENOENT')) {
      this.#isInUse = true;
      return;
    }
    if (!wasInUse && (await this.#call(() => stat(this.#root), 'ENOENT'))) return;
    const state = wasInUse ? 'has vanished: mount it again' : 'does not exist: create or mount it';
    throw new ArchiveError('ARCHIVE_UNAVAILABLE', `The archive in ${this.#root} ${state}.`);
  }

  /** Gives undefined where the call fails with the `expected` code. */
  async #call<T>(operation: () => Promise<T>, expected?: string): Promise<T | undefined> {
    try {
      this.#closed.signal.throwIfAborted();
      return await poolThreads.run(operation);
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      if (expected && code === expected) return undefined;
      throw new ArchiveError('ARCHIVE_UNAVAILABLE', `The archive ${this.url} cannot be used: ${message}`);
    }
  }
}

async function readRange(path: string, range: ByteRange): Promise<Buffer> {
  const file = await open(path);
  try {
    const { buffer, bytesRead } = await file.read(roomFor(range), 0, range.length, range.offset);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}
