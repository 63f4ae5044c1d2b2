import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { z } from 'zod';

export type EncryptionErrorCode =
  'KEY_INVALID' | 'KEY_MISSING' | 'KEY_WRONG' | 'KEY_RECORD_DAMAGED' | 'PLAINTEXT_REFUSED';

export class EncryptionError extends Error {
  readonly code: EncryptionErrorCode;
  readonly needsOperator = true;

  constructor(code: EncryptionErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

/** A file's own key, under AES key wrap (RFC 3394) by the master key with that id. */
export const wrappedKeySchema = z.object({ master: z.string(), wrapped: z.string() });
export type WrappedKey = z.infer<typeof wrappedKeySchema>;

const WRAP_CIPHER = 'id-aes256-wrap';
const WRAP_IV = Buffer.alloc(8, 0xa6);

/** `origin` names the file or setting for the error message, which never quotes the text. */
export function parseMasterKey(text: string, origin: string): Buffer {
  const digits = text.trim();
  if (/^[0-9a-f]{64}$/i.test(digits)) return Buffer.from(digits, 'hex');
  throw new EncryptionError(
    'KEY_INVALID',
    `${origin} must hold 64 hex digits and nothing else; make a key with "openssl rand -hex 32".`,
  );
}

/** The master key that wraps new keys, and others that can still unwrap. Empty when encryption is off. */
export class Keyring {
  readonly currentId: string | undefined;
  readonly #masters: Map<string, Buffer>;

  constructor(current?: Buffer, others: Buffer[] = []) {
    this.currentId = current && idOf(current);
    this.#masters = new Map([...(current ? [current] : []), ...others].map((key) => [idOf(key), key]));
  }

  get encrypts(): boolean {
    return this.currentId !== undefined;
  }

  newKey(): Buffer {
    return randomBytes(32);
  }

  wrap(key: Buffer): WrappedKey {
    const master = this.currentId ?? '';
    const cipher = createCipheriv(WRAP_CIPHER, this.require(master, 'The new file'), WRAP_IV);
    return { master, wrapped: Buffer.concat([cipher.update(key), cipher.final()]).toString('base64') };
  }

  unwrap({ master, wrapped }: WrappedKey, what: string): Buffer {
    const decipher = createDecipheriv(WRAP_CIPHER, this.require(master, what), WRAP_IV);
    try {
      return Buffer.concat([decipher.update(wrapped, 'base64'), decipher.final()]);
    } catch {
      throw new EncryptionError('KEY_RECORD_DAMAGED', `${what} has a damaged key record; restore it from a backup.`);
    }
  }

  require(id: string, what: string): Buffer {
    const master = this.#masters.get(id);
    if (master) return master;
    if (!this.encrypts) {
      throw new EncryptionError(
        'KEY_MISSING',
        `${what} is encrypted with key ${id}, but no key is set: set [encryption] key_file.`,
      );
    }
    throw new EncryptionError(
      'KEY_WRONG',
      `${what} is encrypted with key ${id}, but the key given is ${this.currentId}: ` +
        'set [encryption] key_file to the right key, or list it in previous_key_files to rotate.',
    );
  }
}

function idOf(master: Buffer): string {
  return createHmac('sha256', master).update('binrelay key id').digest('hex').slice(0, 16);
}
