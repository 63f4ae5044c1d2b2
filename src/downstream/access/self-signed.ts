import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { localDisk, replaceFile } from '../../log/disk.ts';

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
    await localDisk.makeDirectory(directory);
    await localDisk.syncDirectory(dataDir);
    // A crash between the two writes must not leave the new key beside an old certificate.
    await localDisk.remove(certPath);
    await replaceFile(localDisk, keyPath, Buffer.from(key));
    await replaceFile(localDisk, certPath, Buffer.from(cert));
  }
  return { cert: await readFile(certPath, 'utf8'), key: await readFile(keyPath, 'utf8') };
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
