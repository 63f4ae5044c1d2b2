import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import type { SslOptions } from 'mysql2';
import { Capability, type Greeting } from '../wire/handshake.ts';
import { SourceError } from './source-error.ts';
import { checksChain, hostAndPort, type SourceAddress } from './source-url.ts';

/** Reads the address's PEM files and checks that they fit together. */
export async function loadTlsOptions(address: SourceAddress): Promise<SslOptions> {
  try {
    const [ca, cert, key] = await Promise.all(
      [address.sslCa, address.sslCert, address.sslKey].map(async (path) => (path ? readFile(path) : undefined)),
    );
    if (ca && !ca.includes('-----BEGIN ')) throw new Error(`${address.sslCa} holds no PEM certificate`);
    if (cert) createSecureContext({ cert, key });
    const verifyIdentity = address.sslMode === 'verify_identity';
    return { ca, cert, key, rejectUnauthorized: checksChain(address.sslMode), verifyIdentity };
  } catch (error) {
    const files = `the ssl-ca, ssl-cert and ssl-key files for ${hostAndPort(address)}`;
    throw new SourceError('SOURCE_TLS_FAILED', `Cannot use ${files}: ${(error as Error).message}.`);
  }
}

/** Decides whether to start TLS, and refuses to go on in plain text where that was not allowed. */
export function shouldUseTls(address: SourceAddress, greeting: Greeting, offeredBefore: boolean): boolean {
  if (address.sslMode === 'disabled') return false;
  if (greeting.capabilities & Capability.SSL) return true;
  const demanded = address.sslMode !== 'preferred' || address.sslVerifyServerCert;
  if (!demanded && !offeredBefore) return false;
  const why = demanded ? 'which the URL demands' : 'though the source did before';
  throw new SourceError(
    'SOURCE_TLS_FAILED',
    `${hostAndPort(address)} does not offer TLS, ${why}. Turn TLS on there, or accept plain text with ssl-mode=disabled.`,
  );
}
