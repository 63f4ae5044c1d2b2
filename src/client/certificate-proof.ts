import type { TLSSocket } from 'node:tls';
import type { Connection, ConnectionOptions } from 'mysql2';
import { certificateProof, nativePasswordHash, sameSecret } from '../wire/auth.ts';
import { PACKET_HEADER_LENGTH } from '../wire/packets.ts';
import { decodeOk, OK_MARKER } from '../wire/replies.ts';
import { ed25519PublicKey } from './ed25519.ts';
import { SourceError } from './source-error.ts';
import { hostAndPort, type SourceAddress } from './source-url.ts';

function refuse(): never {
  throw new Error('it asks for the password itself, which ssl-verify-server-cert cannot protect; give ssl-ca instead');
}

/** The proof comes after the login, so no plugin may run that would hand an unproven server the password. */
export const PLUGINS_BEFORE_PROOF: ConnectionOptions['authPlugins'] = {
  caching_sha2_password: () => refuse,
  sha256_password: () => refuse,
};

interface DriverInternals {
  stream: TLSSocket;
  handlePacket(packet?: { slice(): Buffer }): void;
}

/** Watches a login for MariaDB 11.4's certificate proof. Call the result once logged in: it throws without one. */
export function expectCertificateProof(driver: Connection, address: SourceAddress, nonce: Buffer): () => void {
  // mysql2 drops the text of the login's OK packet, where the proof is.
  const internals = driver as unknown as DriverInternals;
  const handlePacket = internals.handlePacket.bind(internals);
  let ok: Buffer | undefined;
  internals.handlePacket = (packet) => {
    const payload = packet?.slice().subarray(PACKET_HEADER_LENGTH);
    if (payload?.[0] === OK_MARKER) ok ??= payload;
    handlePacket(packet);
  };

  return () => {
    internals.handlePacket = handlePacket;
    const { password } = address;
    const received = ok ? decodeOk(ok).info.toUpperCase() : '';
    const certificate = internals.stream.getPeerCertificate().raw;
    const hashes = password === '' ? [] : [nativePasswordHash(password), ed25519PublicKey(password)];
    if (hashes.some((hash) => sameSecret(certificateProof(hash, nonce, certificate), received))) return;
    throw new SourceError(
      'SOURCE_TLS_FAILED',
      `${hostAndPort(address)} did not prove that its certificate is its own. ssl-verify-server-cert without ssl-ca ` +
        'needs MariaDB 11.4 or a relay, an account with a password, and nothing between that ends TLS.',
    );
  };
}
