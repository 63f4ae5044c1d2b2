/** What `check` finds out about this machine: the data directory, the ports and the certificates. */
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { statfsSync } from 'node:fs';
import { createServer } from 'node:net';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { hostAndPort } from '../../client/source-url.ts';
import type { Endpoint } from '../../config/endpoint.ts';
import type { Config } from '../../config/schema.ts';
import { ServerTls } from '../../downstream/access/server-tls.ts';
import { accessSettings } from '../access-settings.ts';
import { adminSettings } from '../admin-settings.ts';
import { dataDirProblem, nearestExisting } from '../data-dir.ts';
import { type Finding, failure } from '../findings.ts';
import { formatBytes } from '../output.ts';
import { adminClient } from '../relay-client.ts';

/** Two binlog files of the servers' default size. */
const LITTLE_SPACE = 2 * 2 ** 30;
const EXPIRY_WARNING_MS = 30 * 86_400_000;

export function checkDisk({ data_dir, retention }: Config): Finding[] {
  const problem = dataDirProblem(data_dir);
  if (problem) return [{ name: 'data directory', status: 'fail', ...problem }];
  const { bavail, bsize, blocks } = statfsSync(nearestExisting(data_dir));
  const free = `${formatBytes(bavail * bsize)} free for ${resolve(data_dir)}`;
  const findings: Finding[] = [
    bavail * bsize < LITTLE_SPACE
      ? { name: 'disk', status: 'warn', detail: `only ${free}`, fix: 'Free some space, or choose another --data-dir' }
      : { name: 'disk', status: 'ok', detail: free },
  ];
  const { max_age, max_size, min_free, hard_max_size } = retention;
  const name = 'retention';
  if (!(max_age || max_size || min_free || hard_max_size)) {
    const fix = 'Set retention.max_age, max_size or min_free, or run binrelay purge from time to time';
    findings.push({ name, status: 'warn', detail: 'nothing is ever deleted, so the disk will fill', fix });
  } else if (Math.max(max_size ?? 0, min_free ?? 0) > blocks * bsize) {
    const detail = `max_size or min_free is more than the whole disk (${formatBytes(blocks * bsize)})`;
    findings.push({ name, status: 'warn', detail, fix: 'Lower it' });
  }
  return findings;
}

async function checkPort(name: string, flag: string, { host, port }: Endpoint): Promise<Finding> {
  const server = createServer();
  try {
    await once(server.listen({ host, port }), 'listening');
    await once(server.close(), 'close');
    return { name, status: 'ok', detail: `${hostAndPort({ host, port })} is free` };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE')
      return failure(name, error, `Choose another address with ${flag}`);
    const fix = `Stop the program that holds it, or choose another address with ${flag}`;
    return { name, status: 'fail', detail: `${hostAndPort({ host, port })} is in use`, fix };
  }
}

/** The ports may rightly be in use, by the very process that these settings describe. */
export async function checkPorts(config: Config, isRelay: boolean): Promise<Finding[]> {
  const admin = await checkPort('admin port', '--admin', config.admin.listen);
  const running =
    admin.status === 'fail' &&
    (await adminClient(config)
      .then((client) => client.status())
      .catch(() => undefined));
  const isOurs = running && (running.role === 'relay' ? running.log.dataDir === resolve(config.data_dir) : !isRelay);
  if (isOurs) return [{ name: 'ports', status: 'ok', detail: 'binrelay is running with them' }];
  return isRelay ? [await checkPort('replica port', '--listen', config.listen), admin] : [admin];
}

function checkCertificate(name: string, load: () => string | Buffer | undefined): Finding[] {
  const fix = 'Renew it, then send the relay SIGHUP';
  try {
    const pem = load();
    if (!pem) return [];
    const expiry = new Date(new X509Certificate(pem).validTo);
    const left = expiry.getTime() - Date.now();
    const detail = `the certificate ${left < 0 ? 'expired' : 'expires'} on ${expiry.toISOString().slice(0, 10)}`;
    return [
      left > EXPIRY_WARNING_MS
        ? { name, status: 'ok', detail }
        : { name, status: left < 0 ? 'fail' : 'warn', detail, fix },
    ];
  } catch (error) {
    return [failure(name, error, 'Give a certificate and its key as PEM files that this user can read')];
  }
}

export function checkCertificates(config: Config): Finding[] {
  return [
    ...checkCertificate('replica TLS', () => {
      const { cert, key, ca } = accessSettings(config).tls ?? {};
      return cert && key && new ServerTls({ cert, key, ca }).certificateDer;
    }),
    ...checkCertificate('admin TLS', () => {
      const { tls } = adminSettings(config);
      return tls && createSecureContext(tls) && tls.cert;
    }),
  ];
}
