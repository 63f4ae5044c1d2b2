import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect, type ConnectOptions, parseSourceUrl } from '../../src/client/connect.ts';
import { type Certificate, makeCertificate } from '../support/certificates.ts';
import {
  availableServers,
  freePort,
  mariadbPluginDirectory,
  onCleanup,
  type Server,
  startForwarder,
  startRelay,
  startServer,
  until,
  urlOf,
} from '../support/index.ts';

async function logIn(url: string, options?: ConnectOptions) {
  const connection = await connect(parseSourceUrl(url), options);
  const [row] = await connection.query("SHOW STATUS LIKE 'Ssl_cipher'");
  await connection.close();
  return { ...connection, encrypted: row?.Value !== '' };
}

async function listen(greeting?: string) {
  const server = createServer((socket) => {
    socket.on('error', () => {}).resume();
    if (greeting !== undefined) socket.end(greeting);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => void server.close());
  return urlOf((server.address() as AddressInfo).port);
}

test('a closed port, another service, a silent one and a missing file each give their cause', async () => {
  await expect(logIn(urlOf(await freePort()))).rejects.toThrow(
    /^Cannot reach 127.0.0.1:\d+: connection refused\. Check/,
  );
  await expect(logIn(await listen('220 mail ready\r\n'))).rejects.toMatchObject({ code: 'SOURCE_NOT_MYSQL' });
  await expect(logIn(await listen(''))).rejects.toThrow(/closed before any greeting/);
  await expect(logIn(await listen(), { timeoutMs: 50 })).rejects.toThrow(/no answer in time/);
  await expect(logIn(await listen(), { signal: AbortSignal.timeout(50) })).rejects.toMatchObject({
    name: 'TimeoutError',
  });
  await expect(logIn(`${await listen()}?ssl-ca=missing.pem`)).rejects.toThrow(/no such file.*missing\.pem/);
});

describe.each(await availableServers('mariadb'))('%s', (kind) => {
  let ca: Certificate;
  let plain: Server;
  let named: Record<'ip' | 'localhost', Server>;

  beforeAll(async () => {
    ca = await makeCertificate('test CA');
    const serve = async (names: { ip?: string[]; dns?: string[] }) => {
      const { certFile, keyFile } = await makeCertificate('db', { ca, ...names });
      return startServer(kind, {
        flags: [`--ssl-ca=${ca.certFile}`, `--ssl-cert=${certFile}`, `--ssl-key=${keyFile}`],
      });
    };
    plain = await startServer(kind, { flags: [`--plugin-dir=${await mariadbPluginDirectory()}`] });
    named = { ip: await serve({ ip: ['127.0.0.1'] }), localhost: await serve({ dns: ['localhost'] }) };
  });

  test('a wrong password gives one line without the password', async () => {
    await expect(logIn(urlOf(plain.port, { user: 'repl', password: 'hunter2' }))).rejects.toMatchObject({
      code: 'SOURCE_ACCESS_DENIED',
      message: expect.stringMatching(
        /^(?!.*hunter2).*refused the login: Access denied.*Check the user and password.*$/,
      ),
    });
  });

  test('ed25519 accounts log in', async () => {
    await plain.run(
      "INSTALL SONAME 'auth_ed25519'",
      "CREATE USER ed IDENTIFIED VIA ed25519 USING PASSWORD('pässword')",
    );
    const { serverVersion } = await logIn(urlOf(plain.port, { user: 'ed', password: 'pässword' }));
    expect(serverVersion).toBe(await plain.value('SELECT VERSION()'));
    await expect(logIn(urlOf(plain.port, { user: 'ed', password: 'other' }))).rejects.toMatchObject({ errno: 1045 });
  });

  test('TLS is used when offered, and plain text only when allowed', async () => {
    expect(await logIn(named.ip.url, { compress: true })).toMatchObject({
      tls: true,
      encrypted: true,
      compressed: true,
    });
    expect(await logIn(`${named.ip.url}?ssl-mode=disabled`, { requireTls: true })).toMatchObject({ encrypted: false });
    expect(await logIn(plain.url)).toMatchObject({ tls: false, encrypted: false });
    await expect(logIn(`${plain.url}?ssl-mode=required`)).rejects.toThrow(/does not offer TLS, which the URL demands/);
    await expect(logIn(plain.url, { requireTls: true })).rejects.toThrow(/does not offer TLS, though the source did/);
  });

  test('a relay that was offered TLS once does not fall back, even after a restart, until it is told to', async () => {
    const link = await startForwarder(named.ip);
    const relay = await startRelay({ source: link });
    await relay.catchUpWith(named.ip);
    await relay.crash();
    link.target = plain;
    await relay.start();
    await relay.waitForLog(/does not offer TLS, though the source did before/);
    expect((await relay.status()).source).toMatchObject({ state: 'waiting', counters: { connects: 0 } });

    link.target = named.ip;
    await relay.restart({ source: `${link.url}?ssl-mode=disabled` });
    await until(async () => (await relay.status()).source.state === 'streaming');
    expect((await relay.status()).source.tls).toBe(false);
  });

  test('an IP address is checked against the certificate as an IP address', async () => {
    const verified = `?ssl-mode=verify_identity&ssl-ca=${ca.certFile}`;
    expect(await logIn(named.ip.url + verified)).toMatchObject({ encrypted: true });
    expect(await logIn(named.localhost.url.replace('127.0.0.1', 'localhost') + verified)).toMatchObject({
      encrypted: true,
    });
    await expect(logIn(named.ip.url.replace('127.0.0.1', 'localhost') + verified)).rejects.toThrow(
      /TLS with .* failed/,
    );
    expect(await logIn(`${named.localhost.url}?ssl-ca=${ca.certFile}`)).toMatchObject({ encrypted: true });
  });

  test('a server with the wrong name or CA is sent no credential', async () => {
    const server = named.localhost;
    const denials = () => server.query("SHOW GLOBAL STATUS LIKE 'Access_denied_errors'");
    const before = await denials();
    const wrongPassword = urlOf(server.port, { user: 'repl', password: 'wrong' });
    const stranger = await makeCertificate('another CA');
    for (const options of [
      `ssl-mode=verify_identity&ssl-ca=${ca.certFile}`,
      `ssl-ca=${stranger.certFile}`,
      'ssl-mode=verify_identity',
    ]) {
      await expect(logIn(`${wrongPassword}?${options}`)).rejects.toMatchObject({ code: 'SOURCE_TLS_FAILED' });
    }
    expect(await denials()).toEqual(before);
    await expect(logIn(wrongPassword)).rejects.toMatchObject({ errno: 1045 });
    expect(await denials()).not.toEqual(before);
  });

  test('a client certificate is presented', async () => {
    await named.ip.query("CREATE USER certified IDENTIFIED BY 'x' REQUIRE X509");
    const url = urlOf(named.ip.port, { user: 'certified', password: 'x' });
    const { certFile, keyFile } = await makeCertificate('relay', { ca });
    await expect(logIn(url)).rejects.toMatchObject({ errno: 1045 });
    expect(await logIn(`${url}?ssl-cert=${certFile}&ssl-key=${keyFile}`)).toMatchObject({ encrypted: true });
  });

  test('a server that cannot prove its certificate is refused when the proof is demanded', async () => {
    await expect(logIn(`${named.ip.url}?ssl-verify-server-cert`)).rejects.toThrow(/did not prove/);
  });
});

describe.each(await availableServers('mysql-8.4'))('%s', (kind) => {
  let server: Server;
  beforeAll(async () => {
    server = await startServer(kind, { flags: ['--mysql-native-password=ON'] });
  });

  const plugins = ['caching_sha2_password', 'sha256_password', 'mysql_native_password'];
  test.each(plugins)('%s logs in on a cold cache, with and without TLS', async (plugin) => {
    const login = { user: plugin, password: 'pässword @:/#?% longer than the twenty bytes of a nonce' };
    await server.query(`CREATE USER ? IDENTIFIED WITH ${plugin} BY ?`, [login.user, login.password]);
    for (const mode of ['disabled', 'preferred']) {
      await server.query('FLUSH PRIVILEGES');
      expect(await logIn(`${urlOf(server.port, login)}?ssl-mode=${mode}`)).toMatchObject({
        encrypted: mode === 'preferred',
      });
    }
  });

  test('the password is not handed to a server whose certificate is yet to be proved', async () => {
    await expect(logIn(`${server.url}?ssl-verify-server-cert`)).rejects.toThrow(/asks for the password itself/);
  });
});
