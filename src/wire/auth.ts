import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';

export const NATIVE_PASSWORD = 'mysql_native_password';
export const CACHING_SHA2_PASSWORD = 'caching_sha2_password';
export type AuthPlugin = typeof NATIVE_PASSWORD | typeof CACHING_SHA2_PASSWORD;

/** Tells a caching_sha2_password client that its token was enough. An OK follows. */
export const FAST_AUTH_SUCCESS = Buffer.from([0x01, 0x03]);

export function digest(algorithm: string, ...parts: (Buffer | string)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash(algorithm)).digest();
}

/** Twenty printable characters: clients treat the nonce as a C string. */
export function createNonce(): Buffer {
  return Buffer.from(randomBytes(15).toString('base64'));
}

/** What a client that knows the password answers to the nonce. */
function authToken(plugin: AuthPlugin, password: string, nonce: Buffer): Buffer {
  if (password === '') return Buffer.alloc(0);
  const algorithm = plugin === NATIVE_PASSWORD ? 'sha1' : 'sha256';
  const hashed = digest(algorithm, password);
  const stored = digest(algorithm, hashed);
  const mask = plugin === NATIVE_PASSWORD ? digest(algorithm, nonce, stored) : digest(algorithm, stored, nonce);
  return Buffer.from(hashed.map((byte, index) => byte ^ mask.readUInt8(index)));
}

/** Takes the same time wherever the two differ. */
export function sameSecret(a: Buffer | string, b: Buffer | string): boolean {
  return timingSafeEqual(digest('sha256', a), digest('sha256', b));
}

export function verifyToken(plugin: AuthPlugin, password: string, nonce: Buffer, token: Buffer): boolean {
  // Some clients spell the empty token as one NUL.
  const received = token.length === 1 && token[0] === 0 ? '' : token;
  return sameSecret(authToken(plugin, password, nonce), received);
}

/** The hash that a server stores for a mysql_native_password account. */
export function nativePasswordHash(password: string): Buffer {
  return digest('sha1', digest('sha1', password));
}

/**
 * MariaDB 11.4's proof that a self-signed certificate belongs to a server that knows the account's password hash.
 * It travels as the info text of the login's OK packet.
 */
export function certificateProof(passwordHash: Buffer, nonce: Buffer, certificateDer: Buffer): string {
  return `\x01${digest('sha256', passwordHash, nonce, digest('sha256', certificateDer)).toString('hex').toUpperCase()}`;
}
