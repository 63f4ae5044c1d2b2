import { bytesToNumberLE, numberToBytesLE } from '@noble/curves/abstract/utils';
import { ed25519 } from '@noble/curves/ed25519';
import { digest } from '../wire/auth.ts';

// MariaDB's variant hashes the password, of any length, where the standard hashes a 32-byte seed.
// No library signs that way, so the signature is assembled from curve operations.

const ORDER = ed25519.CURVE.n;

function toScalar(bytes: Buffer): bigint {
  return bytesToNumberLE(bytes) % ORDER;
}

function timesBase(scalar: bigint): Buffer {
  return Buffer.from(ed25519.ExtendedPoint.BASE.multiply(scalar).toRawBytes());
}

function expand(password: string): { secret: bigint; prefix: Buffer } {
  const hash = digest('sha512', password);
  hash.writeUInt8(hash.readUInt8(0) & 248, 0);
  hash.writeUInt8((hash.readUInt8(31) & 63) | 64, 31);
  return { secret: toScalar(hash.subarray(0, 32)), prefix: hash.subarray(32) };
}

/** What the server stores for the account. */
export function ed25519PublicKey(password: string): Buffer {
  return timesBase(expand(password).secret);
}

export function ed25519Signature(password: string, nonce: Buffer): Buffer {
  const { secret, prefix } = expand(password);
  const ephemeral = toScalar(digest('sha512', prefix, nonce));
  const commitment = timesBase(ephemeral);
  const challenge = toScalar(digest('sha512', commitment, timesBase(secret), nonce));
  return Buffer.concat([commitment, numberToBytesLE((ephemeral + challenge * secret) % ORDER, 32)]);
}
