import { AdminClient } from '../admin/client.ts';
import { readToken, tokenPath } from '../admin/token.ts';
import { formatEndpoint } from '../config/endpoint.ts';
import type { Config } from '../config/schema.ts';
import { readText } from '../config/toml-file.ts';

const LOOPBACK_FOR_ANY: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '::1' };

/** A client for the admin port of the process that runs with these settings. */
export async function adminClient({ admin, data_dir }: Config): Promise<AdminClient> {
  const { host, port, scheme = admin.tls_cert || admin.tls_ca ? 'https' : 'http' } = admin.listen;
  const trusted = admin.tls_ca ?? admin.tls_cert;
  return new AdminClient({
    url: `${scheme}://${formatEndpoint({ host: LOOPBACK_FOR_ANY[host] ?? host, port })}`,
    token: admin.token ?? (await readToken(tokenPath(data_dir))),
    ca: trusted && readText(trusted, 'admin.tls_ca'),
  });
}
