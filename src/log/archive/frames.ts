import { createCipheriv, createDecipheriv } from 'node:crypto';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { damaged } from './errors.ts';
import { poolThreads } from './pool-threads.ts';

/** Each frame but a file's last holds this many bytes of the binlog. */
export const FRAME_BYTES = 256 * 1024;
const TAG_BYTES = 16;
const compress = promisify(gzip);
const expand = promisify(gunzip);

/** FRAME: one gzip member; with a key, its AES-256-GCM ciphertext | tag (16) */
export class FrameCodec {
  readonly #object: string;
  readonly #key: Buffer | undefined;

  /** The key must be used for no other object, because a frame's nonce is its number. */
  constructor(object: string, key: Buffer | undefined) {
    this.#object = object;
    this.#key = key;
  }

  async pack(number: number, plain: Buffer): Promise<Buffer> {
    const packed = await poolThreads.run(() => compress(plain, { level: 1, chunkSize: FRAME_BYTES }));
    if (!this.#key) return packed;
    const cipher = createCipheriv('aes-256-gcm', this.#key, nonce(number)).setAAD(Buffer.from(this.#object));
    return Buffer.concat([cipher.update(packed), cipher.final(), cipher.getAuthTag()]);
  }

  async unpack(number: number, frame: Buffer, length: number): Promise<Buffer> {
    // With room to spare, zlib finishes in one call and one buffer.
    const options = { chunkSize: length + 64, maxOutputLength: length + 1 };
    const plain = await poolThreads.run(() => expand(this.#decrypt(number, frame), options)).catch(() => undefined);
    if (plain?.length !== length) throw damaged(this.#object, `frame ${number} fails its check`);
    return plain;
  }

  #decrypt(number: number, frame: Buffer): Buffer {
    if (!this.#key) return frame;
    const decipher = createDecipheriv('aes-256-gcm', this.#key, nonce(number), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(this.#object)).setAuthTag(frame.subarray(-TAG_BYTES));
    const packed = decipher.update(frame.subarray(0, -TAG_BYTES));
    decipher.final();
    return packed;
  }
}

function nonce(number: number): Buffer {
  const bytes = Buffer.alloc(12);
  bytes.writeUIntBE(number, 6, 6);
  return bytes;
}
