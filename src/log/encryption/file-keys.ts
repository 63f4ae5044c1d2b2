import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { z } from 'zod';
import { type Disk, replaceFile, unlessMissing } from '../disk.ts';
import { readVersioned } from '../formats.ts';
import { decodeJson, encodeJson } from '../json-file.ts';
import { Slots } from '../slots.ts';
import { type Segment, withNewSegment } from './key-stream.ts';
import { EncryptionError, type Keyring, type WrappedKey, wrappedKeySchema } from './keyring.ts';

const recordSchema = z.object({
  format: z.literal(1),
  key: wrappedKeySchema,
  segments: z
    .array(z.object({ start: z.number().int(), nonce: z.string().regex(/^[0-9a-f]{16}$/) }))
    .refine((segments) => segments[0]?.start === 0),
});
type KeyRecord = z.infer<typeof recordSchema>;

/** One file's key, shared by all its open handles. */
export interface FileKey {
  readonly id: string;
  readonly key: Buffer;
  wrapped: WrappedKey;
  segments: Segment[];
  /** Whether bytes past the end of the file may once have existed, so that their key stream is spent. */
  tailSpent: boolean;
}

/** The records in `<data-dir>/keys`. A file names its record by id, so the two stay paired through any rename. */
export class FileKeys {
  readonly #disk: Disk;
  readonly #dataDir: string;
  readonly #directory: string;
  readonly #keyring: Keyring;
  readonly #loaded = new Map<string, FileKey>();
  readonly #writing = new Slots(1);

  constructor(disk: Disk, dataDir: string, keyring: Keyring) {
    this.#disk = disk;
    this.#dataDir = dataDir;
    this.#directory = join(dataDir, 'keys');
    this.#keyring = keyring;
  }

  /** Throws unless the keyring has the master key of every record. Changes nothing. */
  async check(): Promise<void> {
    for (const id of await this.#ids()) {
      const record = await this.#read(id);
      if (record) this.#keyring.require(record.key.master, `The log in ${this.#dataDir}`);
    }
  }

  async create(): Promise<FileKey> {
    const key = this.#keyring.newKey();
    const id = randomBytes(16).toString('hex');
    const fileKey = { id, key, wrapped: this.#keyring.wrap(key), segments: withNewSegment([], 0), tailSpent: false };
    await this.#disk.makeDirectory(this.#directory);
    await this.#disk.syncDirectory(this.#dataDir);
    await this.#update(fileKey, () => ({}));
    this.#loaded.set(id, fileKey);
    return fileKey;
  }

  async get(id: string, what: string): Promise<FileKey> {
    const known = this.#loaded.get(id);
    if (known) return known;
    const record = await this.#read(id);
    if (!record) {
      throw new EncryptionError(
        'KEY_RECORD_DAMAGED',
        `${what} cannot be decrypted: its key record ${this.#path(id)} is missing or damaged; restore it from a backup.`,
      );
    }
    const key = this.#keyring.unwrap(record.key, what);
    const fileKey = this.#loaded.get(id) ?? {
      id,
      key,
      wrapped: record.key,
      segments: record.segments,
      tailSpent: true,
    };
    this.#loaded.set(id, fileKey);
    return fileKey;
  }

  /** Durable on return, so before any byte that depends on it. */
  async renewTail(fileKey: FileKey, start: number): Promise<void> {
    await this.#update(fileKey, () => ({ segments: withNewSegment(fileKey.segments, start) }));
    fileKey.tailSpent = false;
  }

  async remove(id: string): Promise<void> {
    await this.#writing.run(async () => {
      await this.#disk.remove(this.#path(id));
      this.#loaded.delete(id);
    });
  }

  /** The records that another master key than the current one wraps. */
  async stale(): Promise<string[]> {
    const ids: string[] = [];
    for (const id of await this.#ids()) {
      const record = await this.#read(id);
      if (record && record.key.master !== this.#keyring.currentId) ids.push(id);
    }
    return ids;
  }

  /** Wraps every key with the current master key, and returns how many needed it. */
  async rewrap(): Promise<number> {
    const ids = await this.stale();
    for (const id of ids) {
      const fileKey = await this.get(id, `The file with key record ${id}`);
      await this.#update(fileKey, () => ({ wrapped: this.#keyring.wrap(fileKey.key) }));
    }
    return ids.length;
  }

  #update(fileKey: FileKey, change: () => Partial<FileKey>): Promise<void> {
    return this.#writing.run(async () => {
      const { wrapped, segments } = { ...fileKey, ...change() };
      await replaceFile(this.#disk, this.#path(fileKey.id), encodeJson({ format: 1, key: wrapped, segments }));
      Object.assign(fileKey, { wrapped, segments });
    });
  }

  async #ids(): Promise<string[]> {
    const names = (await unlessMissing(this.#disk.list(this.#directory))) ?? [];
    return names.filter((name) => name.endsWith('.json')).map((name) => name.slice(0, -'.json'.length));
  }

  async #read(id: string): Promise<KeyRecord | undefined> {
    return decodeJson(recordSchema, await readVersioned(this.#disk, this.#path(id)));
  }

  #path(id: string): string {
    return join(this.#directory, `${id}.json`);
  }
}
