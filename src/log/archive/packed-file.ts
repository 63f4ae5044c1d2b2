import { createHash, randomBytes } from 'node:crypto';
import { z } from 'zod';
import { type Keyring, wrappedKeySchema } from '../encryption/keyring.ts';
import { damaged } from './errors.ts';
import { FRAME_BYTES, FrameCodec } from './frames.ts';
import type { ObjectStore } from './stores/object-store.ts';

/** Where one upload of a file lies in the store, and how to read and check it. */
export const packedFileSchema = z.object({
  /** The objects are this name plus `.gz` and `.index`. */
  name: z.string().regex(/^data\/[\w.~-]+$/),
  size: z.number().int().positive(),
  sha256: z.string(),
  storedBytes: z.number().int().positive(),
  /** The length of the table of contents once unpacked. */
  contentsBytes: z
    .number()
    .int()
    .positive()
    .max(2 ** 30),
  key: wrappedKeySchema.optional(),
});
export type PackedFile = z.infer<typeof packedFileSchema>;

export interface Bytes {
  readonly size: number;
  read(offset: number, length: number): Promise<Buffer>;
}

export const dataKey = (file: Pick<PackedFile, 'name'>): string => `${file.name}.gz`;
export const indexKey = (file: Pick<PackedFile, 'name'>): string => `${file.name}.index`;
const VERIFY_FRAMES = 32;
const frameCount = (size: number): number => Math.ceil(size / FRAME_BYTES);

export async function* framesOf(bytes: Bytes): AsyncGenerator<Buffer> {
  for (let offset = 0; offset < bytes.size; offset += FRAME_BYTES) {
    yield await bytes.read(offset, Math.min(FRAME_BYTES, bytes.size - offset));
  }
}

export async function sha256Of(chunks: AsyncIterable<Buffer>): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of chunks) hash.update(chunk);
  return hash.digest('hex');
}

/**
 * Uploads under a name of its own, so that relays that race for one file never mix their objects.
 * CONTENTS, packed as the frame after the last: the stored length of each frame (4 each) | the file's index (rest)
 */
export async function uploadPacked(
  store: ObjectStore,
  keyring: Keyring,
  id: string,
  bytes: Bytes,
  index: Buffer,
): Promise<PackedFile> {
  const name = `data/${id}.${randomBytes(8).toString('hex')}`;
  const key = keyring.encrypts ? keyring.newKey() : undefined;
  const codec = new FrameCodec(name, key);
  const hash = createHash('sha256');
  const lengths = Buffer.alloc(4 * frameCount(bytes.size));
  let count = 0;
  let storedBytes = 0;
  async function* packedFrames(): AsyncGenerator<Buffer> {
    for await (const plain of framesOf(bytes)) {
      hash.update(plain);
      const frame = await codec.pack(count, plain);
      lengths.writeUInt32LE(frame.length, 4 * count++);
      storedBytes += frame.length;
      yield frame;
    }
  }
  await store.upload(dataKey({ name }), packedFrames(), bytes.size);
  const contents = Buffer.concat([lengths, index]);
  await store.replace(indexKey({ name }), await codec.pack(count, contents));
  const sha256 = hash.digest('hex');
  return { name, size: bytes.size, sha256, storedBytes, contentsBytes: contents.length, key: key && keyring.wrap(key) };
}

export async function deletePacked(store: ObjectStore, file: PackedFile): Promise<void> {
  await store.delete(dataKey(file));
  await store.delete(indexKey(file));
}

/** A packed file with its table of contents loaded. */
export class PackedReader {
  readonly file: PackedFile;
  readonly index: Buffer;
  readonly frameCount: number;
  readonly #store: ObjectStore;
  readonly #codec: FrameCodec;
  /** Where each frame starts in the object, and lastly where the object ends. */
  readonly #starts: Float64Array;

  static async open(store: ObjectStore, keyring: Keyring, file: PackedFile): Promise<PackedReader> {
    const codec = new FrameCodec(file.name, file.key && keyring.unwrap(file.key, `The archived object ${file.name}`));
    const contents = await codec.unpack(frameCount(file.size), await store.get(indexKey(file)), file.contentsBytes);
    if (contents.length < 4 * frameCount(file.size)) throw damaged(file.name, 'it is shorter than its manifest says');
    return new PackedReader(store, file, codec, contents);
  }

  private constructor(store: ObjectStore, file: PackedFile, codec: FrameCodec, contents: Buffer) {
    this.#store = store;
    this.#codec = codec;
    this.file = file;
    this.frameCount = frameCount(file.size);
    this.index = contents.subarray(4 * this.frameCount);
    this.#starts = new Float64Array(this.frameCount + 1);
    for (let frame = 0; frame < this.frameCount; frame++) {
      this.#starts[frame + 1] = this.#start(frame) + contents.readUInt32LE(4 * frame);
    }
  }

  /** Up to `count` frames, still packed, in one ranged request. */
  async fetch(first: number, count: number, into?: Buffer): Promise<Buffer[]> {
    const end = Math.min(first + count, this.frameCount);
    const offset = this.#start(first);
    const body = await this.#store.get(dataKey(this.file), { offset, length: this.#start(end) - offset, into });
    return Array.from({ length: end - first }, (_, n) =>
      body.subarray(this.#start(first + n) - offset, this.#start(first + n + 1) - offset),
    );
  }

  unpack(number: number, frame: Buffer): Promise<Buffer> {
    return this.#codec.unpack(number, frame, Math.min(FRAME_BYTES, this.file.size - number * FRAME_BYTES));
  }

  /** Reads every byte from the store, past all caches, and compares the digest. */
  async verify(): Promise<void> {
    if ((await sha256Of(this.chunks())) !== this.file.sha256) throw damaged(this.file.name, 'its SHA-256 differs');
  }

  /** The first `size` bytes, in order. */
  async *chunks(size: number = this.file.size): AsyncGenerator<Buffer> {
    const count = frameCount(size);
    const room = Buffer.allocUnsafe(Math.min(size, VERIFY_FRAMES * FRAME_BYTES));
    for (let number = 0; number < count; ) {
      for (const frame of await this.fetch(number, Math.min(VERIFY_FRAMES, count - number), room)) {
        yield (await this.unpack(number, frame)).subarray(0, size - number++ * FRAME_BYTES);
      }
    }
  }

  #start(frame: number): number {
    return this.#starts[frame] as number;
  }
}
