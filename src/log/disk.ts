import { constants } from 'node:fs';
import { type FileHandle, mkdir, open, readdir, rename, rm, statfs } from 'node:fs/promises';
import { dirname } from 'node:path';

/** Power loss leaves zeros in whole sectors; a shorter run at the end of a file is taken to be data. */
export const MIN_ZERO_FILL = 16;

export interface DiskFile {
  size(): Promise<number>;
  /** Fills `into` unless the file ends first, and gives the number of bytes read. */
  read(into: Buffer, position: number): Promise<number>;
  /** Writes all of `chunks`, back to back, and leaves them unchanged. Bytes may be written again, but only the same. */
  write(chunks: readonly Buffer[], position: number): Promise<void>;
  /** What is written past `length` afterwards may differ from what stood there before. */
  truncate(length: number): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

/** `write` opens a file that exists; `create` makes an empty one, replacing any other. */
export type OpenMode = 'read' | 'write' | 'create';
/** Only `binlog` files hold users' data. */
export type FileKind = 'binlog' | 'metadata';

/** All the file I/O of the store. Nothing is durable until its file, and for names its directory, is synced. */
export interface Disk {
  open(path: string, mode: OpenMode, kind: FileKind): Promise<DiskFile>;
  list(directory: string): Promise<string[]>;
  makeDirectory(path: string): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** Succeeds when there is no such file. */
  remove(path: string): Promise<void>;
  syncDirectory(path: string): Promise<void>;
  space(path: string): Promise<{ freeBytes: number; totalBytes: number }>;
}

const OPEN_FLAGS: Record<OpenMode, number> = {
  read: constants.O_RDONLY,
  write: constants.O_RDWR,
  create: constants.O_RDWR | constants.O_CREAT | constants.O_TRUNC,
};

function localFile(handle: FileHandle): DiskFile {
  return {
    size: async () => (await handle.stat()).size,
    async read(into, position) {
      let filled = 0;
      while (filled < into.length) {
        const { bytesRead } = await handle.read(into, filled, into.length - filled, position + filled);
        if (bytesRead === 0) break;
        filled += bytesRead;
      }
      return filled;
    },
    async write(chunks, position) {
      const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
      const { bytesWritten } = await handle.writev(chunks, position);
      // A short write means a full disk or the like; writing the rest brings out the real error.
      if (bytesWritten < length)
        await this.write([Buffer.concat(chunks).subarray(bytesWritten)], position + bytesWritten);
    },
    truncate: (length) => handle.truncate(length),
    sync: () => handle.datasync(),
    close: () => handle.close(),
  };
}

/** The real disk. What it creates is private to the user. */
export const localDisk: Disk = {
  open: async (path, mode) => localFile(await open(path, OPEN_FLAGS[mode], 0o600)),
  list: (directory) => readdir(directory),
  async makeDirectory(path) {
    await mkdir(path, { recursive: true, mode: 0o700 });
  },
  rename,
  remove: (path) => rm(path, { force: true }),
  async syncDirectory(path) {
    const directory = await open(path, 'r');
    await directory.sync().finally(() => directory.close());
  },
  async space(path) {
    const { bavail, blocks, bsize } = await statfs(path);
    return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
  },
};

export async function withFile<T>(opening: Promise<DiskFile>, use: (file: DiskFile) => Promise<T>): Promise<T> {
  const file = await opening;
  return use(file).finally(() => file.close());
}

/** Turns "no such file" into undefined. */
export function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') return undefined;
    throw error;
  });
}

export function readWhole(disk: Disk, path: string): Promise<Buffer | undefined> {
  return unlessMissing(
    withFile(disk.open(path, 'read', 'metadata'), async (file) => {
      const bytes = Buffer.alloc(await file.size());
      return bytes.subarray(0, await file.read(bytes, 0));
    }),
  );
}

/** Replaces a small file, so that a crash leaves either the old content or the new. One caller per path at a time. */
export async function replaceFile(disk: Disk, path: string, content: Buffer): Promise<void> {
  const draft = `${path}.draft`;
  await withFile(disk.open(draft, 'create', 'metadata'), async (file) => {
    await file.write([content], 0);
    await file.sync();
  });
  await disk.rename(draft, path);
  await disk.syncDirectory(dirname(path));
}
