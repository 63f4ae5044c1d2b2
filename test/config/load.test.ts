import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, expect, test } from 'vitest';
import { ConfigError } from '../../src/config/config-error.ts';
import { type ConfigSources, loadConfig } from '../../src/config/load.ts';
import { scratchDirectory } from '../support/cleanup.ts';

let directory: string;
beforeEach(() => {
  directory = scratchDirectory('config');
});

function write(name: string, content: string | Buffer) {
  writeFileSync(join(directory, name), content);
  return join(directory, name);
}

const load = (toml: string | Buffer, sources: ConfigSources = {}) =>
  loadConfig({ file: write('r.toml', toml), ...sources });

function problems(toml: string | Buffer, sources?: ConfigSources) {
  try {
    load(toml, sources);
    return [];
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return error.problems.map((line) => line.replaceAll(`${directory}/`, ''));
  }
}

test('by default nothing is exposed, acknowledged or deleted', () => {
  const config = loadConfig({});
  expect(config).toMatchObject({
    listen: { host: '127.0.0.1', port: 3307 },
    admin: { listen: { host: '127.0.0.1', port: 9307 } },
    semi_sync: false,
    start: 'oldest',
  });
  expect(config.retention).toEqual({ reader_grace: 86_400_000 });
});

test('flags beat variables, which beat the file', () => {
  const toml = 'server_id = 1\ncompress = true\nsemi_sync = true';
  const env = { BINRELAY_SERVER_ID: '2', BINRELAY_COMPRESS: 'OFF', BINRELAY_SEMI_SYNC: '' };
  expect(load(toml, { env })).toMatchObject({ server_id: 2, compress: false, semi_sync: true });
  expect(load(toml, { env, flags: { server_id: '3' } })).toMatchObject({ server_id: 3, compress: false });
});

test('BINRELAY_CONFIG names the file', () => {
  expect(loadConfig({ env: { BINRELAY_CONFIG: write('other.toml', 'server_id = 9') } }).server_id).toBe(9);
});

test('a file reads the same with a byte order mark, CRLF, hyphens and capitals', () => {
  const clean = load('semi_sync = true\nlog_level = "warn"\n[retention]\nmax_age = "7d"\n');
  expect(load('\ufeffSemi-Sync = "ON"\r\nlog-level = " WARN"\r\n[Retention]\r\nmax-age = "7 days"')).toEqual(clean);
});

test('a retention limit of 0 or "off" is no limit', () => {
  const { retention } = load('[retention]\nmax_age = 0\nmax_size = "0GB"\nmin_free = "1GB"', {
    env: { BINRELAY_RETENTION_MIN_FREE: 'off' },
  });
  expect([retention.max_age, retention.max_size, retention.min_free]).toEqual([undefined, undefined, undefined]);
});

test('paths in the file are relative to the file', () => {
  const config = load('data_dir = "data"\nsource = "mysql://u@db?ssl-ca=ca.pem"');
  expect([config.data_dir, config.source.url[0]?.sslCa]).toEqual([join(directory, 'data'), join(directory, 'ca.pem')]);
});

test('several sources in a variable are told apart from a comma in a password', () => {
  const { url } = loadConfig({ env: { BINRELAY_SOURCE: 'mysql://u:a,b@one, mysql://u:c@two' } }).source;
  expect(url.map(({ host, password }) => `${host} ${password}`)).toEqual(['one a,b', 'two c']);
});

describe('secrets', () => {
  test('come from a file, less its line end, or from a variable', () => {
    write('secret', '\ufeffp@ ss\r\n');
    const config = load(
      '[source]\nurl = "mysql://u@db"\npassword_file = "secret"\n[[account]]\nuser = "a"\npassword_env = "BINRELAY_PW"',
      { env: { BINRELAY_PW: 'other' }, warn: (message) => expect.fail(message) },
    );
    expect([config.source.url[0]?.password, config.account[0]?.password]).toEqual(['p@ ss', 'other']);
  });

  test('from a stronger layer replace a password file and the password of a URL', () => {
    const env = { BINRELAY_SOURCE_PASSWORD: 'new' };
    const config = load('[source]\nurl = "mysql://u:old@db"\npassword_file = "missing"', { env });
    expect(config.source.url[0]?.password).toBe('new');
    expect(load('', { env, flags: { 'source.url': 'mysql://u:own@db' } }).source.url[0]?.password).toBe('own');
  });

  test('are not read for a command that does not need them', () => {
    const toml = 'admin = "[::1]:99"\n[source]\npassword_file = "missing"';
    expect(load(toml, { only: ['admin'] }).admin.listen.port).toBe(99);
    expect(problems(toml)).toEqual(['r.toml:3: source.password_file: cannot read missing: there is no such file']);
  });

  test.each([
    'source = "mysql://u:hunter2@db',
    'source = "mysql://u:hunter2#x@db"',
    'source = "u:hunter2@db"',
    'listen = "mysql://u:hunter2@db"',
    '[source]\npasword = "hunter2"',
    '[source]\npassword = ["hunter2"]',
    '[source]\npassword_env = "hunter2"',
  ])('stay out of the error about %j', (toml) => {
    expect(problems(toml)).toHaveLength(1);
    expect(problems(toml)[0]).not.toContain('hunter2');
  });
});

describe('a wrong setting is reported with its key, line and remedy', () => {
  test.each([
    ['# c\n\n[retention]\nmax_agee = "7d"', 'r.toml:4: retention.max_agee: unknown key; did you mean max_age?'],
    ['[retension]\nmax_age = "7d"', 'r.toml:1: retension: unknown key; did you mean retention?'],
    ['max_age = "7d"', 'r.toml:1: max_age: unknown key; did you mean retention.max_age?'],
    [
      '[source]\nsemi_sync = true',
      'r.toml:2: source.semi_sync: unknown key; semi_sync belongs at the top of the file, before any [section]',
    ],
    [
      '[[account]]\nuser = "a"\npassword = "x"\n[[account]]\nuser = "b"\npassword = "y"\nrole = "root"',
      'r.toml:7: account.role: "root" is not one of replica, admin',
    ],
    ['\n[[account]]\nuser = "a"', 'r.toml:2: account.password: is required'],
    ['\n[[account]]\npassword = "a"', 'r.toml:2: account.user: is required'],
    [
      '[rules.eu]\ninclude = [\n"a",\n]\nexlude = [\n"b",\n]',
      'r.toml:5: rules.eu.exlude: unknown key; did you mean exclude?',
    ],
    ['[tls]\ncert = "c.pem"', 'r.toml:2: tls.cert: needs key too'],
    [
      '[rules.eu]\n[[account]]\nuser = "a"\npassword = "x"\nrules = "ue"',
      'r.toml:5: account.rules: there is no [rules.ue]; did you mean eu?',
    ],
    [
      '[rules.eu]\n[[account]]\nuser = "a"\npassword = "x"\nrules = "eu"\npassthrough = true',
      expect.stringMatching(/^r.toml:2: account: .*both rules and passthrough/),
    ],
    ['\n[rules.eu]\nmask = ["shop.email"]', expect.stringMatching(/^r.toml:2: rules.eu: mask .*database.table.column/)],
    ['retention = "7d"', 'r.toml:1: retention: must be a section: [retention]'],
    [
      '[admin]\ntoken = "a"\ntoken_file = "b"',
      'r.toml:3: admin.token_file: also set by r.toml:2: admin.token; keep one of them',
    ],
  ])('%j', (toml, expected) => {
    expect(problems(toml)).toEqual([expected]);
  });

  test('broken TOML and other encodings', () => {
    expect(problems('\nlisten = 127.0.0.1:3307')[0]).toMatch(/^r.toml:2:\d+: not valid TOML/);
    expect(problems(Buffer.from('\ufeffcompress = true', 'utf16le'))[0]).toContain('save it as UTF-8');
  });

  test('variables and flags', () => {
    expect(problems('', { env: { BINRELAY_SEMISYNC: '1' } })).toEqual([
      'BINRELAY_SEMISYNC: unknown variable; did you mean BINRELAY_SEMI_SYNC?',
    ]);
    expect(problems('', { env: { BINRELAY_CACHE_SIZE: 'big' }, flags: { server_id: '0' } })).toEqual([
      '--server-id: "0" is not a whole number from 1 to 4294967295',
      'BINRELAY_CACHE_SIZE: "big" is not a size; write it like 500GB or 128MiB',
    ]);
  });
});

test("Kubernetes' service variables pass silently, and other strangers with a warning", () => {
  const warnings: string[] = [];
  const env = {
    BINRELAY_PORT: 'x',
    BINRELAY_SERVICE_HOST: 'x',
    BINRELAY_PORT_3307_TCP_ADDR: 'x',
    BINRELAY_IMAGE_TAG: 'x',
  };
  loadConfig({ env, warn: (message) => warnings.push(message) });
  expect(warnings).toEqual([expect.stringContaining('BINRELAY_IMAGE_TAG is no setting')]);
});

describe('a secret from a file', () => {
  test('keeps its spaces, with a warning, but not the blank lines after it', () => {
    const warnings: string[] = [];
    const flags = { 'source.password_file': write('password', 'open sesame \r\n  \r\n') };
    expect(loadConfig({ flags, warn: (warning) => warnings.push(warning) }).source.password).toBe('open sesame ');
    expect(warnings).toEqual([expect.stringContaining('ends with a space')]);
  });

  test('must fit in an HTTP header if it is the token', () => {
    const tokenFrom = (text: string) => loadConfig({ flags: { 'admin.token_file': write('token', text) } }).admin.token;
    expect(tokenFrom('abc123 \n')).toBe('abc123');
    expect(() => tokenFrom('two wörds')).toThrow('--admin-token-file: must be ASCII with no spaces');
  });
});
