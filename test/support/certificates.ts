import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generate } from 'selfsigned';
import { scratchDirectory } from './cleanup.ts';

export interface Certificate {
  cert: string;
  key: string;
  certFile: string;
  keyFile: string;
}

export interface CertificateOptions {
  /** Signs it. Without one, the result is a CA. */
  ca?: Certificate;
  dns?: string[];
  ip?: string[];
}

export async function makeCertificate(commonName: string, { ca, dns = [], ip = [] }: CertificateOptions = {}) {
  const altNames = [
    ...dns.map((value) => ({ type: 2 as const, value })),
    ...ip.map((ip) => ({ type: 7 as const, ip })),
  ];
  const { cert, private: key } = await generate([{ name: 'commonName', value: commonName }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(Date.now() - 60_000),
    ca: ca && { cert: ca.cert, key: ca.key },
    extensions: [
      { name: 'basicConstraints', cA: !ca },
      ...(altNames.length > 0 ? [{ name: 'subjectAltName' as const, altNames }] : []),
    ],
  });
  const directory = scratchDirectory('certificate');
  const made: Certificate = { cert, key, certFile: join(directory, 'cert.pem'), keyFile: join(directory, 'key.pem') };
  writeFileSync(made.certFile, cert);
  writeFileSync(made.keyFile, key, { mode: 0o600 });
  return made;
}
