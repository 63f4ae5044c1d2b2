import type { Config } from '../config/schema.ts';
import { readText } from '../config/toml-file.ts';
import type { SourceAddress } from '../client/source-url.ts';
import type { Account } from '../downstream/access/accounts.ts';
import type { ConnectionLimits } from '../downstream/limits.ts';
import type { AccessOptions } from '../downstream/options.ts';

/** With no account defined, replicas log in as the relay does at its source, and get no admin rights. */
function sourceLogins(sources: SourceAddress[]): Account[] {
  const firstOfEachName = sources.filter(
    ({ user }, index) => sources.findIndex((other) => other.user === user) === index,
  );
  // A login with no password is guarded at the source by its host, which the relay cannot copy.
  return firstOfEachName.map(({ user, password }) => ({
    user,
    password,
    likeSource: true,
    hosts: password ? undefined : ['localhost'],
  }));
}

/** Reads the certificates anew at each call. */
export function accessSettings({ account, source, tls, proxy_protocol_from }: Config): AccessOptions {
  const pem = (name: 'cert' | 'key' | 'ca'): string | undefined => tls[name] && readText(tls[name], `tls.${name}`);
  const accounts = account.map(({ certificate_name, ...rest }) => ({ ...rest, certificateName: certificate_name }));
  return {
    accounts: accounts.length > 0 ? accounts : sourceLogins(source.url),
    tls: { cert: pem('cert'), key: pem('key'), ca: pem('ca'), require: tls.require },
    proxyProtocolFrom: proxy_protocol_from,
  };
}

export function connectionLimits({ limits }: Config): ConnectionLimits {
  return {
    maxConnections: limits.max_connections,
    maxPendingLogins: limits.max_pending_logins,
    loginTimeout: limits.login_timeout,
    maxFailedLogins: limits.max_failed_logins,
    failedLoginWindow: limits.failed_login_window,
    maxLoginPacket: limits.max_login_packet,
    maxPacket: limits.max_packet,
  };
}
