/** Every setting, once. Sizes come out in bytes, durations in milliseconds, paths absolute, secrets as text. */
import { z } from 'zod';
import { parseSourceUrl } from '../client/source-url.ts';
import { AddressRanges } from '../downstream/access/address-ranges.ts';
import { DEFAULT_LIMITS } from '../downstream/limits.ts';
import { DEFAULT_READER_GRACE_MS } from '../log/retention/types.ts';
import { parseEndpoint } from './endpoint.ts';
import * as is from './fields.ts';

const serverUrl = is.field('url', parseSourceUrl);

const addressRange = is.field('range', (value) => {
  new AddressRanges([value]); // Throws if it is none.
  return value;
});

const start = is.field('oldest|current|FILE', (value) => {
  const word = (['oldest', 'current'] as const).find((known) => known === value.toLowerCase());
  if (word) return word;
  if (/^[^/\\]+\.\d+$/.test(value)) return value;
  throw new is.InvalidValue(`"${value}" is not oldest, current, or the name of a binlog file such as binlog.000042`);
});

/** Commands may give the scheme too, as it is in the URL that the relay prints. */
const adminAddress = is.field('host:port', (value) => {
  const [, scheme, address = value] = /^(https?):\/\/(.*?)\/?$/i.exec(value) ?? [];
  return { ...parseEndpoint(address, 9307), scheme: scheme?.toLowerCase() };
});

const source = z.object({
  url: is
    .list(serverUrl)
    .prefault([])
    .describe('The master, as mysql://user:password@host:3306; or several addresses of one history, tried in turn'),
  password: is.secret.optional().describe('The password for URLs that have none'),
});

const admin = z
  .object({
    listen: adminAddress.prefault('127.0.0.1:9307').describe('The admin port: metrics, status page and API'),
    token: is.token.optional().describe('The admin token, in place of the one made in the data directory'),
    tls_cert: is.path.optional().describe('PEM certificate that makes the admin port HTTPS'),
    tls_key: is.path.optional().describe('Its PEM key'),
    tls_ca: is.path.optional().describe('PEM certificates that commands trust for the admin port'),
  })
  .superRefine(is.together('tls_cert', 'tls_key'));

const tls = z
  .object({
    cert: is.path.optional().describe('PEM certificate shown to replicas; without it a self-signed one is made once'),
    key: is.path.optional().describe('Its PEM key'),
    ca: is.path.optional().describe('PEM certificates that client certificates are checked against'),
    require: is.toggle
      .optional()
      .describe('Refuse logins without TLS; without it, the relay does so where the source does'),
  })
  .superRefine(is.together('cert', 'key'));

const account = z.object({
  user: is.text.describe('The user name'),
  password: is.secret.describe('The password'),
  role: is.choice('replica', 'admin').prefault('replica').describe('An admin may also purge, and kill any connection'),
  hosts: is.list(addressRange).optional().describe('Address ranges that it may log in from; without it, any'),
  tls: is
    .choice('optional', 'required', 'certificate')
    .prefault('optional')
    .describe('certificate demands a client certificate signed by tls.ca'),
  certificate_name: is.text.optional().describe('The common name that its client certificate must have'),
  rules: is.text.optional().describe('The rule set through which it sees the binlog'),
  passthrough: is.toggle.prefault(false).describe('Send queries that need a real server to the source, as this user'),
});

const count = is.integer(1, 1_000_000);

const limits = z.object({
  max_connections: count.prefault(DEFAULT_LIMITS.maxConnections).describe('Connections in all'),
  max_pending_logins: count.prefault(DEFAULT_LIMITS.maxPendingLogins).describe('Connections not yet logged in'),
  login_timeout: is.timeout.prefault(`${DEFAULT_LIMITS.loginTimeout / 1000}s`).describe('Time to log in, TLS included'),
  max_failed_logins: count
    .prefault(DEFAULT_LIMITS.maxFailedLogins)
    .describe('Failed logins from one address, which is then refused until the window ends'),
  failed_login_window: is.timeout
    .prefault(`${DEFAULT_LIMITS.failedLoginWindow / 1000}s`)
    .describe('The time in which failed logins are counted'),
  max_login_packet: is.size.prefault(`${DEFAULT_LIMITS.maxLoginPacket / 1024}KiB`).describe('One packet before login'),
  max_packet: is.size
    .prefault(`${DEFAULT_LIMITS.maxPacket / 1024 ** 2}MiB`)
    .describe('One command after login, and what one compressed frame may inflate to'),
});

const retention = z.object({
  max_age: is.ageLimit.optional().describe('Delete files this long after the relay closed them'),
  max_size: is.sizeLimit.optional().describe('Delete the oldest files while the local files together are larger'),
  min_free: is.sizeLimit.optional().describe('Delete the oldest files while the disk has less room'),
  hard_max_size: is.sizeLimit.optional().describe('Like max_size, but also deletes what readers still need'),
  reader_grace: is.duration
    .prefault(`${DEFAULT_READER_GRACE_MS / 3_600_000}h`)
    .describe('How long the files that a disconnected reader needs are spared'),
});

const archive = z.object({
  url: is.text.optional().describe('Where closed files are archived: s3://bucket/prefix or file:///path'),
  max_age: is.ageLimit.optional().describe('Delete archived files this long after they were closed'),
  max_size: is.sizeLimit.optional().describe('Delete the oldest archived files while the archive is larger'),
});

const encryption = z.object({
  key_file: is.path.optional().describe('File with the master key, 64 hex digits; switches encryption at rest on'),
  previous_key_files: is.list(is.path).prefault([]).describe('Earlier master keys that stored files may still need'),
  allow_plaintext: is.toggle.prefault(false).describe('Store the binlog in the clear although the source encrypts it'),
});

const rules = z.object({
  include: is.list(is.text).optional().describe('Databases, tables or columns that pass; without it, all do'),
  exclude: is.list(is.text).optional().describe('Databases, tables or columns that do not pass'),
  rename: is.names.optional().describe('New names for databases, tables or columns'),
  mask: is.list(is.text).optional().describe('Columns that arrive as NULL'),
  skip_markers: is.list(is.text).optional().describe('Loop markers whose transactions a view leaves out'),
});

const syncJob = z.object({
  name: is.text.describe("The job's name in logs, metrics and commands"),
  from: serverUrl.describe('The relay or server whose binlog is read'),
  from_password: is.secret.optional().describe('The password, if the URL has none'),
  copy_from: serverUrl.optional().describe('The server to copy the tables from first; without it the job starts now'),
  copy_from_password: is.secret.optional().describe('The password, if the URL has none'),
  to: serverUrl.describe('The server that is written to'),
  to_password: is.secret.optional().describe('The password, if the URL has none'),
  marker: is
    .matching(/^[\w-]{1,32}$/, '1 to 32 letters, digits, _ or -')
    .describe('The loop marker: the same in both directions, one per pair of sites'),
  rules: is.text.optional().describe('The name of a rule set'),
  transform: is.path.optional().describe('A JavaScript module that may change or drop each row'),
  ddl: is.toggle.prefault(true).describe('Apply schema changes too'),
  on_conflict: is
    .choice('stop', 'source', 'target', 'newest')
    .prefault('stop')
    .describe('Whose row stays in a conflict'),
  newest_column: is.text.optional().describe('The column that on_conflict = "newest" compares'),
  state_database: is.text.prefault('binrelay').describe("The database on the target for the job's own records"),
});

export const configSchema = z.object({
  data_dir: is.path.prefault('./binrelay-data').describe('Where the relay keeps the binlog and its own state'),
  listen: is.endpoint(3307).prefault('127.0.0.1:3307').describe('Where replicas connect'),
  server_id: is
    .integer(1, 2 ** 32 - 1)
    .optional()
    .describe("The relay's server id; without it one is made once and kept"),
  start: start.prefault('oldest').describe('The file at which an empty relay begins'),
  semi_sync: is.toggle.prefault(false).describe("Acknowledge the master's commits once they are on the relay's disk"),
  compress: is.toggle.prefault(false).describe('Use the compressed protocol to the source'),
  rate_limit: is.rateLimit.optional().describe('The most that the link to the source may carry, such as 20MB/s'),
  cache_size: is.size.prefault('128MB').describe('Memory for the blocks that readers share'),
  proxy_protocol_from: is.list(addressRange).prefault([]).describe('Load balancers that send a PROXY protocol header'),
  log_level: is.choice('debug', 'info', 'warn', 'error').prefault('info').describe('The least severe level logged'),
  log_format: is.choice('auto', 'json', 'pretty').prefault('auto').describe('auto is pretty on a terminal, else json'),
  source: source.prefault({}),
  admin: admin.prefault({}),
  tls: tls.prefault({}),
  limits: limits.prefault({}),
  retention: retention.prefault({}),
  archive: archive.prefault({}),
  encryption: encryption.prefault({}),
  account: z.array(account).prefault([]),
  rules: z.record(z.string(), rules).prefault({}),
  sync: z.array(syncJob).prefault([]),
});

export type Config = z.output<typeof configSchema>;
