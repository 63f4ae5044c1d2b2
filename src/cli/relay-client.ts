import { AdminClient } from '../admin/client.ts';
import { readToken, tokenPath } from '../admin/token.ts';
import { hostAndPort } from '../client/source-url.ts';
import type { Config } from '../config/schema.ts';
import { readText } from '../config/toml-file.ts';

const LOOPBACK_FOR_ANY: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '::1' };

/** A client for the admin port of the process that runs with these settings. */
export async function adminClient({ admin, data_dir }: Config): Promise<AdminClient> {
  const { host, port, scheme = admin.tls_cert || admin.tls_ca ? 'https' : 'http' } = admin.listen;
  const trusted = admin.tls_ca ?? admin.tls_cert;
  return new AdminClient({
    url: `${scheme}://${hostAndPort({ host: LOOPBACK_FOR_ANY[host] ?? host, port })}`,
    // A user who may not read the token may still read the status on loopback.
    token: admin.token ?? (await readToken(tokenPath(data_dir)).catch(() => undefined)),
    ca: trusted && readText(trusted, 'admin.tls_ca'),
  });
}
