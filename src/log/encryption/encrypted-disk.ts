import { dirname, join } from 'node:path';
import {
  type Disk,
  type DiskFile,
  type FileKind,
  MIN_ZERO_FILL,
  type OpenMode,
  unlessMissing,
  withFile,
} from '../disk.ts';
import { refuseNewerFormat } from '../formats.ts';
import { Slots } from '../slots.ts';
import { type FileKey, FileKeys } from './file-keys.ts';
import { applyKeyStream } from './key-stream.ts';
import type { Keyring } from './keyring.ts';

/** FILE: magic with the format's version (8) | key record id (16) | ciphertext, as long as the binlog */
const MAGIC = Buffer.from('BRCRYPT1');
const HEADER_BYTES = MAGIC.length + 16;
const COPY_BYTES = 2 ** 20;

/** Encrypts the binlog files of another disk. Files from before encryption was switched on stay readable. */
export class EncryptedDisk implements Disk {
  readonly keys: FileKeys;
  readonly #disk: Disk;
  readonly #keyring: Keyring;
  readonly #draft: string;
  readonly #conversions = new Slots(1);
  #converting: { path: string; done: Promise<unknown> } | undefined;

  constructor(disk: Disk, dataDir: string, keyring: Keyring) {
    this.#disk = disk;
    this.#keyring = keyring;
    this.#draft = join(dataDir, 'encrypting.draft');
    this.keys = new FileKeys(disk, dataDir, keyring);
  }

  get encrypts(): boolean {
    return this.#keyring.encrypts;
  }

  async open(path: string, mode: OpenMode, kind: FileKind): Promise<DiskFile> {
    if (kind !== 'binlog') return this.#disk.open(path, mode, kind);
    if (mode === 'create') return this.#replacing(path, () => this.#create(path));
    if (mode === 'write' && this.encrypts) await this.encrypt(path);
    const file = await this.#disk.open(path, mode, kind);
    try {
      const id = await keyIdOf(file, path);
      return id ? this.#decrypted(file, await this.keys.get(id, path)) : file;
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  /** Replaces a plain binlog file by an encrypted copy, atomically. Says whether there was anything to do. */
  async encrypt(path: string, signal?: AbortSignal): Promise<boolean> {
    if (await this.#keyIdAt(path)) return false;
    return this.#conversions.run(async () => {
      const done = this.#convert(path, signal);
      this.#converting = { path, done: done.catch(() => {}) };
      return done;
    });
  }

  rename(from: string, to: string): Promise<void> {
    return this.#replacing(to, () => this.#disk.rename(from, to));
  }

  remove(path: string): Promise<void> {
    return this.#replacing(path, () => this.#disk.remove(path));
  }

  list(directory: string): Promise<string[]> {
    return this.#disk.list(directory);
  }

  makeDirectory(path: string): Promise<void> {
    return this.#disk.makeDirectory(path);
  }

  syncDirectory(path: string): Promise<void> {
    return this.#disk.syncDirectory(path);
  }

  space(path: string): ReturnType<Disk['space']> {
    return this.#disk.space(path);
  }

  /** Runs work that does away with the file at `path`, and then with its key. */
  async #replacing<T>(path: string, work: () => Promise<T>): Promise<T> {
    if (this.#converting?.path === path) await this.#converting.done;
    const id = await this.#keyIdAt(path);
    const result = await work();
    if (id) {
      // Or a power loss could bring the file back without its key.
      await this.#disk.syncDirectory(dirname(path));
      await this.keys.remove(id);
    }
    return result;
  }

  async #create(path: string): Promise<DiskFile> {
    if (!this.encrypts) return this.#disk.open(path, 'create', 'binlog');
    const fileKey = await this.keys.create();
    let file: DiskFile | undefined;
    try {
      file = await this.#disk.open(path, 'create', 'binlog');
      await file.write([MAGIC, Buffer.from(fileKey.id, 'hex')], 0);
      await file.sync();
      return this.#decrypted(file, fileKey);
    } catch (error) {
      await file?.close();
      await this.#disk.remove(path);
      await this.keys.remove(fileKey.id);
      throw error;
    }
  }

  #convert(path: string, signal?: AbortSignal): Promise<boolean> {
    return withFile(this.#disk.open(path, 'read', 'binlog'), async (plain) => {
      if (await keyIdOf(plain, path)) return false;
      try {
        await withFile(this.open(this.#draft, 'create', 'binlog'), (copy) => copyFile(plain, copy, signal));
        await this.#disk.rename(this.#draft, path);
      } catch (error) {
        await this.remove(this.#draft);
        throw error;
      }
      await this.#disk.syncDirectory(dirname(path));
      await this.#disk.syncDirectory(dirname(this.#draft));
      return true;
    });
  }

  #keyIdAt(path: string): Promise<string | undefined> {
    return unlessMissing(withFile(this.#disk.open(path, 'read', 'binlog'), (file) => keyIdOf(file, path)));
  }

  #decrypted(file: DiskFile, fileKey: FileKey): DiskFile {
    const size = async (): Promise<number> => Math.max(0, (await file.size()) - HEADER_BYTES);
    return {
      size,
      async read(into, position) {
        const length = await file.read(into, HEADER_BYTES + position);
        applyKeyStream(fileKey.key, fileKey.segments, withoutZeroFill(into.subarray(0, length)), position);
        return length;
      },
      write: async (chunks, position) => {
        const bytes = Buffer.concat(chunks);
        if (fileKey.tailSpent) {
          // Writing again below the end repeats the same bytes, which reveals nothing.
          const end = await size();
          if (position + bytes.length > end) await this.keys.renewTail(fileKey, end);
        }
        applyKeyStream(fileKey.key, fileKey.segments, bytes, position);
        await file.write([bytes], HEADER_BYTES + position);
      },
      async truncate(length) {
        fileKey.tailSpent = true;
        await file.truncate(HEADER_BYTES + length);
      },
      sync: () => file.sync(),
      close: () => file.close(),
    };
  }
}

/**
 * The zeros that a power loss leaves at the end of a file must stay zeros: decrypted, they would be noise that passes
 * for row data in a binlog without checksums. Ciphertext never ends in so many.
 */
function withoutZeroFill(stored: Buffer): Buffer {
  const end = stored.findLastIndex((byte) => byte !== 0) + 1;
  return stored.length - end >= MIN_ZERO_FILL ? stored.subarray(0, end) : stored;
}

async function keyIdOf(file: DiskFile, path: string): Promise<string | undefined> {
  const header = Buffer.alloc(HEADER_BYTES);
  const whole = (await file.read(header, 0)) === HEADER_BYTES;
  refuseNewerFormat(path, Number(/^BRCRYPT(\d)/.exec(header.toString('latin1'))?.[1] ?? 0));
  return whole && MAGIC.equals(header.subarray(0, MAGIC.length)) ? header.toString('hex', MAGIC.length) : undefined;
}

async function copyFile(from: DiskFile, to: DiskFile, signal?: AbortSignal): Promise<void> {
  const buffer = Buffer.allocUnsafe(COPY_BYTES);
  for (let position = 0, length = COPY_BYTES; length === COPY_BYTES; position += length) {
    signal?.throwIfAborted();
    length = await from.read(buffer, position);
    await to.write([buffer.subarray(0, length)], position);
  }
  await to.sync();
}
