import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { Socket } from 'node:net';
import { createSecureContext, type SecureContext, TLSSocket } from 'node:tls';
import { AccessSettingsError } from './access-error.ts';
import { oneLineName, type ShownTls } from './tls-requirement.ts';

/** PEM contents. `ca` signs the client certificates that accounts may demand. */
export interface TlsMaterial {
  cert: string | Buffer;
  key: string | Buffer;
  ca?: string | Buffer;
}

/** One generation of the listener's certificate. A reload makes a new one; open connections keep theirs. */
export class ServerTls {
  readonly certificateDer: Buffer;
  readonly checksClients: boolean;
  readonly #context: SecureContext;

  constructor({ cert, key, ca }: TlsMaterial) {
    try {
      const certificate = new X509Certificate(cert);
      if (!certificate.checkPrivateKey(createPrivateKey(key)))
        throw new Error('the key is not that of the certificate');
      this.certificateDer = certificate.raw;
      // A context accepts any text as its CA, and would then silently trust no one.
      this.checksClients = ca !== undefined && new X509Certificate(ca).raw.length > 0;
      this.#context = createSecureContext({ cert, key, ca, minVersion: 'TLSv1.2', sessionIdContext: 'binrelay' });
    } catch (error) {
      throw new AccessSettingsError(
        `Cannot use tls.cert, tls.key and tls.ca: ${(error as Error).message}. Give PEM files, the key without a passphrase.`,
      );
    }
  }

  wrap(socket: Socket): TLSSocket {
    const options = { secureContext: this.#context, requestCert: this.checksClients, rejectUnauthorized: false };
    const secure = new TLSSocket(socket, { isServer: true, ...options });
    secure.disableRenegotiation();
    return secure;
  }

  shownOn(socket: TLSSocket): ShownTls {
    return { CIPHER: socket.getCipher()?.name ?? '', certificate: this.#clientCertificate(socket) };
  }

  #clientCertificate(socket: TLSSocket): ShownTls['certificate'] {
    if (!this.checksClients) return undefined;
    const { raw, subject } = socket.getPeerCertificate();
    // Node fills in `authorized` only for sockets that a tls.Server accepted; this is the call it makes to do so.
    const problem = (socket as unknown as { ssl: { verifyError(): Error | null } }).ssl.verifyError();
    if (!raw || problem) return undefined;
    const names = new X509Certificate(raw);
    const CN = typeof subject?.CN === 'string' ? subject.CN : undefined;
    return { SUBJECT: oneLineName(names.subject), ISSUER: oneLineName(names.issuer), CN };
  }
}
