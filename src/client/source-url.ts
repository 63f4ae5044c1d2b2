import { SourceError } from './source-error.ts';

const SSL_MODES = ['disabled', 'preferred', 'required', 'verify_ca', 'verify_identity'] as const;
export type SslMode = (typeof SSL_MODES)[number];

export interface SourceAddress {
  host: string;
  port: number;
  user: string;
  password: string;
  database?: string;
  sslMode: SslMode;
  /** Paths of PEM files. They are read at each connect, so a renewed certificate needs no restart. */
  sslCa?: string;
  sslCert?: string;
  sslKey?: string;
  /** Demand MariaDB 11.4's proof that the certificate is from a server that knows the password. Needs no CA. */
  sslVerifyServerCert?: boolean;
}

const OPTIONS = ['ssl-mode', 'ssl-ca', 'ssl-cert', 'ssl-key', 'ssl-verify-server-cert'] as const;
type OptionName = (typeof OPTIONS)[number];

const FORM =
  'Write it as mysql://user:password@host:3306, with @ / ? # % in the user or password as %40 %2F %3F %23 %25.';

// The URL itself is never quoted: a mistyped one may have its password anywhere.
function invalid(problem: string): SourceError {
  return new SourceError('SOURCE_URL_INVALID', `The server URL ${problem}`);
}

export function parseSourceUrl(text: string): SourceAddress {
  const trimmed = text.trim();
  if (!/^(mysql|mariadb):\/\//i.test(trimmed)) throw invalid(`must begin with mysql:// or mariadb://. ${FORM}`);
  const url = URL.canParse(trimmed) ? new URL(trimmed) : undefined;
  if (!url?.hostname || url.port === '0' || trimmed.includes('#') || `${url.pathname}${url.search}`.includes('@')) {
    throw invalid(`has no valid host and port. ${FORM}`);
  }
  if (!url.username) throw invalid(`names no user. ${FORM}`);
  return {
    host: decode(url.hostname).replace(/^\[(.*)\]$/, '$1'),
    port: Number(url.port || 3306),
    user: decode(url.username),
    password: decode(url.password),
    database: decode(url.pathname.slice(1)) || undefined,
    ...tlsSettings(readOptions(url)),
  };
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw invalid(`has a % that begins no escape. ${FORM}`);
  }
}

function readOptions(url: URL): Map<OptionName, string> {
  const options = new Map<OptionName, string>();
  // In a path, + is a plus and not a space.
  for (const [spelling, value] of new URLSearchParams(url.search.replaceAll('+', '%2B'))) {
    const name = OPTIONS.find((known) => known.replaceAll('-', '') === spelling.toLowerCase().replaceAll(/[-_]/g, ''));
    if (!name) throw invalid(`has the unknown option "${spelling}"; the options are ${OPTIONS.join(', ')}.`);
    if (options.has(name)) throw invalid(`gives ${name} twice.`);
    if (value === '' && name !== 'ssl-verify-server-cert') throw invalid(`gives ${name} no value.`);
    options.set(name, value);
  }
  return options;
}

type TlsSettings = Pick<SourceAddress, 'sslMode' | 'sslCa' | 'sslCert' | 'sslKey' | 'sslVerifyServerCert'>;

function tlsSettings(options: Map<OptionName, string>): TlsSettings {
  const [sslCa, sslCert, sslKey] = [options.get('ssl-ca'), options.get('ssl-cert'), options.get('ssl-key')];
  const verify = options.get('ssl-verify-server-cert') ?? 'false';
  if (!/^(|1|0|on|off|true|false)$/i.test(verify)) throw invalid('must give ssl-verify-server-cert as true or false.');
  const verifies = /^(|1|on|true)$/i.test(verify);

  // As in the servers' own clients, naming a CA asks for it to be checked.
  let implied: SslMode = verifies || sslCert ? 'required' : 'preferred';
  if (sslCa) implied = verifies ? 'verify_identity' : 'verify_ca';
  const spelt = options.get('ssl-mode')?.toLowerCase().replaceAll('-', '_') ?? implied;
  const sslMode = SSL_MODES.find((mode) => mode === spelt);

  if (!sslMode) throw invalid(`has the unknown ssl-mode "${spelt}"; use one of ${SSL_MODES.join(', ')}.`);
  if (!sslCert !== !sslKey) throw invalid('must give ssl-cert and ssl-key together.');
  if (sslMode === 'disabled' && (sslCa || sslCert || verifies)) {
    throw invalid('has ssl-mode=disabled beside other ssl options; remove one or the other.');
  }
  if (sslCa && !checksChain(sslMode)) {
    throw invalid(`has ssl-ca, which ssl-mode=${sslMode} would not check; use verify_ca or verify_identity.`);
  }
  if (sslMode === 'verify_ca' && !sslCa) throw invalid('has ssl-mode=verify_ca but no ssl-ca to verify against.');
  if (verifies && sslMode === 'verify_ca') return { sslMode: 'verify_identity', sslCa, sslCert, sslKey };
  return { sslMode, sslCa, sslCert, sslKey, sslVerifyServerCert: (verifies && !checksChain(sslMode)) || undefined };
}

export function checksChain(mode: SslMode): boolean {
  return mode === 'verify_ca' || mode === 'verify_identity';
}

export function hostAndPort({ host, port }: { host: string; port: number }): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/** `user@host:port`, fit for logs and status. */
export function describeAddress(address: SourceAddress): string {
  return `${address.user}@${hostAndPort(address)}`;
}
