import { AccessSettingsError } from './access-error.ts';
import { type Account, Accounts, needsCertificate } from './accounts.ts';
import { AddressRanges } from './address-ranges.ts';
import { selfSignedCertificate } from './self-signed.ts';
import { ServerTls, type TlsMaterial } from './server-tls.ts';

/** What a reload may change. */
export interface AccessOptions {
  accounts: readonly Account[];
  /** Without `cert` and `key`, the self-signed pair in the data directory is used. */
  tls?: Partial<TlsMaterial> & {
    /** Refuse logins without TLS. When left out, the relay follows the source's `require_secure_transport`. */
    require?: boolean;
  };
  /** Address ranges of load balancers. Connections from these, and no others, may begin with a PROXY header. */
  proxyProtocolFrom?: readonly string[];
}

/** Everything that decides who gets in. A reload swaps it whole, or not at all. */
export interface Access {
  accounts: Accounts;
  tls: ServerTls;
  requireTls: boolean | undefined;
  proxies: AddressRanges;
}

export async function loadAccess(
  { accounts, tls = {}, proxyProtocolFrom = [] }: AccessOptions,
  dataDir: string,
): Promise<Access> {
  const { cert, key, ca } = tls;
  if (!cert !== !key) throw new AccessSettingsError('tls.cert and tls.key must be given together.');
  const certified = accounts.find(needsCertificate);
  if (certified && !ca) {
    throw new AccessSettingsError(
      `The account "${certified.user}" demands a client certificate: set tls.ca to the CA that signs it.`,
    );
  }
  const pair = cert && key ? { cert, key } : await selfSignedCertificate(dataDir);
  return {
    accounts: new Accounts(accounts),
    tls: new ServerTls({ ...pair, ca }),
    requireTls: tls.require,
    proxies: new AddressRanges(proxyProtocolFrom),
  };
}
