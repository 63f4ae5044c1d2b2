import { existsSync } from 'node:fs';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';

const VALID_YEARS = 20;
const DAY_MS = 86_400_000;
const DNS_NAME = 2;
const IP_ADDRESS = 7;

/** The certificate in `<dataDir>/tls`, made at first use. Clients may pin `cert.pem` as their CA. */
export async function selfSignedCertificate(dataDir: string): Promise<{ cert: string; key: string }> {
  const directory = join(dataDir, 'tls');
  const [certPath, keyPath] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
  if (!existsSync(certPath) || !existsSync(keyPath)) {
    const { cert, private: key } = await generate();
    await mkdir(directory, { recursive: true, mode: 0o700 });
    await writeWhole(keyPath, key);
    await writeWhole(certPath, cert);
  }
  return { cert: await readFile(certPath, 'utf8'), key: await readFile(keyPath, 'utf8') };
}

async function writeWhole(path: string, text: string): Promise<void> {
  await writeFile(`${path}.new`, text, { mode: 0o600, flush: true });
  await rename(`${path}.new`, path);
}

async function generate(): Promise<{ cert: string; private: string }> {
  // Loaded only here: it is large, and needed once in the life of a data directory.
  const selfsigned = await import('selfsigned');
  return selfsigned.generate([{ name: 'commonName', value: 'binrelay' }], {
    // An elliptic-curve key signs a handshake many times faster than RSA, which counts when all replicas reconnect.
    keyType: 'ec',
    curve: 'P-256',
    algorithm: 'sha256',
    notBeforeDate: new Date(Date.now() - DAY_MS),
    notAfterDate: new Date(Date.now() + VALID_YEARS * 365 * DAY_MS),
    extensions: [
      { name: 'basicConstraints', cA: false },
      {
        name: 'subjectAltName',
        altNames: [
          { type: DNS_NAME, value: hostname() },
          { type: DNS_NAME, value: 'localhost' },
          { type: IP_ADDRESS, ip: '127.0.0.1' },
          { type: IP_ADDRESS, ip: '::1' },
        ],
      },
    ],
  });
}
