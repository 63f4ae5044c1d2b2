import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect as connectToSource, parseSourceUrl } from '../../src/client/connect.ts';
import { type Certificate, makeCertificate } from '../support/certificates.ts';
import {
  ADMIN,
  availableServers,
  createTable,
  HOST,
  onCleanup,
  RawConnection,
  REPL,
  type Relay,
  type Server,
  startForwarder,
  startRelay,
  startServer,
  until,
  urlOf,
} from '../support/index.ts';
import { from, heardAfter, logIn, whileReading } from './logins.ts';

const PASSWORD = 'pässword-never-shown';
const UNVERIFIED = { rejectUnauthorized: false };
const as = (user: string) => ({ user, password: PASSWORD });

describe.each(await availableServers('mariadb'))('%s', (kind) => {
  let master: Server;
  let ca: Certificate;
  let relay: Relay;

  beforeAll(async () => {
    master = await startServer(kind, { tls: true });
    await createTable(master);
    ca = await makeCertificate('test CA');
    const account = [
      as('reader'),
      as('other'),
      { ...as('boss'), role: 'admin' },
      { ...as('near'), hosts: ['127.0.0.2', '192.0.2.0/24'] },
      { ...as('secure'), tls: 'required' },
      { ...as('certified'), tls: 'certificate' },
      { ...as('named'), certificate_name: 'replica-1' },
    ];
    const config = { account, tls: { ca: ca.certFile }, proxy_protocol_from: ['127.0.0.3'] };
    relay = await startRelay({ source: master, config, login: as('reader') });
  });

  test('only defined accounts get in, and the refusals do not tell users apart', async () => {
    expect(await logIn(relay, as('reader'))).toBe('reader@127.0.0.1');
    for (const login of [REPL, { user: 'reader', password: 'wrong' }, as('near'), as('READER')]) {
      await expect(logIn(relay, login)).rejects.toMatchObject({
        errno: 1045,
        message: `Access denied for user '${login.user}'@'127.0.0.1' (using password: YES)`,
      });
    }
    await expect(logIn(relay, { user: 'reader', password: '' })).rejects.toThrow(/using password: NO/);
  });

  test('a timeline suffix logs in as the account before it', async () => {
    expect(await logIn(relay, as('reader#1'))).toBe('reader@127.0.0.1');
    await expect(logIn(relay, { user: 'reader#1', password: 'wrong' })).rejects.toMatchObject({ errno: 1045 });
  });

  test('host ranges see the true client, through a PROXY header from a trusted address only', async () => {
    const header = 'PROXY TCP4 192.0.2.7 127.0.0.1 40000 3307\r\n';
    expect(await logIn(relay, { ...as('near'), ...from(relay, '127.0.0.2') })).toBe('near@127.0.0.2');
    expect(await logIn(relay, { ...as('near'), ...from(relay, '127.0.0.3', header) })).toBe('near@192.0.2.7');
    expect(await logIn(relay, { ...as('near'), ssl: UNVERIFIED, ...from(relay, '127.0.0.3', header) })).toBe(
      'near@192.0.2.7',
    );
    expect(await logIn(relay, from(relay, '127.0.0.3'))).toBe('reader@127.0.0.3');
    expect(await heardAfter(relay, header, '127.0.0.4')).toMatch(/bigger than the limit/);
  });

  test('an account may demand TLS, a client certificate, or one with a given name', async () => {
    const showing = ({ cert, key }: Certificate) => ({ ssl: { ...UNVERIFIED, cert, key } });
    const right = showing(await makeCertificate('replica-1', { ca }));
    const otherName = showing(await makeCertificate('replica-2', { ca }));
    const otherCa = showing(await makeCertificate('replica-1', { ca: await makeCertificate('test CA') }));
    const admitted = async (user: string) => {
      const attempts = [{}, { ssl: UNVERIFIED }, otherCa, otherName, right];
      // Twice each: the second login resumes the TLS session of the first.
      const outcomes: string[] = [];
      for (const options of attempts.flatMap((attempt) => [attempt, attempt])) {
        outcomes.push(
          await logIn(relay, { ...as(user), ...options }).then(
            () => 'y',
            (error) => (error.errno === 1045 ? 'n' : error.message),
          ),
        );
      }
      return outcomes.join('');
    };
    expect(await admitted('secure')).toBe('nnyyyyyyyy');
    expect(await admitted('certified')).toBe('nnnnnnyyyy');
    expect(await admitted('named')).toBe('nnnnnnnnyy');
  });

  test('the self-signed certificate can be pinned, or proved by the password', async () => {
    const url = urlOf(relay.port, as('reader'));
    for (const options of [
      `ssl-mode=verify_identity&ssl-ca=${join(relay.dataDir, 'tls/cert.pem')}`,
      'ssl-verify-server-cert',
    ]) {
      const connection = await connectToSource(parseSourceUrl(`${url}?${options}`));
      expect(connection.tls).toBe(true);
      await connection.close();
    }
  });

  test('everything in the data directory is private to the user', async () => {
    await relay.catchUpWith(master);
    const names = ['.', ...readdirSync(relay.dataDir, { recursive: true, encoding: 'utf8' })];
    expect(names).toEqual(expect.arrayContaining(['tls/key.pem', 'timelines/1/bin.000001']));
    const modeOf = (name: string) => statSync(join(relay.dataDir, name), { throwIfNoEntry: false })?.mode ?? 0;
    expect(names.filter((name) => modeOf(name) & 0o077)).toEqual([]);
  });

  test("KILL reaches the account's own connections, and for an admin any", async () => {
    const [own, foreign] = [await relay.connect(), await relay.connect(as('other'))];
    await relay.query(`KILL ${own.threadId}`);
    await expect(own.query('SELECT 1')).rejects.toMatchObject({ fatal: true });
    await expect(relay.query(`KILL ${foreign.threadId}`)).rejects.toMatchObject({ errno: 1095 });
    await foreign.ping();
    await (await relay.connect(as('boss'))).query(`KILL ${foreign.threadId}`);
    await expect(foreign.query('SELECT 1')).rejects.toMatchObject({ fatal: true });
  });

  test('unknown and cut-off commands get an error, and the connection lives on', async () => {
    const raw = await RawConnection.open(relay, { login: as('reader') });
    for (const [command, errno] of [
      [[0x08], 1047],
      [[], 1835],
      [[0x15, 1], 1835],
      [[0x16, 0x31], 1295],
      [[0x11], 1235],
    ] as const) {
      raw.send(Buffer.from(command));
      await expect(raw.read()).rejects.toMatchObject({ errno });
    }
    await raw.execute('SET @alive = 1');
  });

  test('no password shows in logs, status or metrics, not even one typed as the user', async () => {
    await expect(logIn(relay, { user: PASSWORD, password: 'x' })).rejects.toMatchObject({ errno: 1045 });
    const shown = relay.logs + JSON.stringify([await relay.status(), await relay.metrics()]);
    expect(shown).toMatch(/login denied/);
    expect(shown).not.toMatch(/never-shown|secret/);
  });

  test('a thousand clients log in at once', async () => {
    await whileReading(master, relay, as('reader'), async () => {
      const open = (index: number) => RawConnection.open(relay, { login: as('reader'), tls: index % 10 === 0 });
      const clients = await Promise.all(Array.from({ length: 1000 }, (_, index) => open(index)));
      expect(new Set(clients.map((client) => client.connectionId)).size).toBe(1000);
    });
  });

  test('SIGHUP takes away the rights that an open connection has lost', async () => {
    const account = [REPL, { ...ADMIN, role: 'admin', passthrough: true }];
    const reloading = await startRelay({ source: master, config: { account } });
    const [idle, passing, victim] = [
      await reloading.connect(ADMIN),
      await reloading.connect(ADMIN),
      await reloading.connect(),
    ];
    await passing.query('SELECT * FROM d.t');

    reloading.writeConfig({ account: [REPL, ADMIN] });
    reloading.child?.kill('SIGHUP');
    await reloading.waitForLog(/reloaded/);
    await expect(idle.query(`KILL ${victim.threadId}`)).rejects.toMatchObject({ errno: 1095 });
    await expect(idle.query('SELECT * FROM d.t')).rejects.toThrow(/passthrough/);
    await expect(passing.ping()).rejects.toMatchObject({ fatal: true });
    await victim.ping();
  });

  test('SIGHUP swaps accounts and the certificate without dropping anyone, and a bad file changes nothing', async () => {
    const renewed = await makeCertificate('relay', { ca, ip: [HOST] });
    const verified = { ...as('newcomer'), ssl: { ca: ca.cert } };
    await whileReading(master, relay, as('other'), async () => {
      const account = [as('reader'), as('newcomer')];
      relay.writeConfig({ account, tls: { cert: renewed.certFile, key: renewed.keyFile } });
      relay.child?.kill('SIGHUP');
      await until(() => logIn(relay, verified));
      await expect(logIn(relay, as('other'))).rejects.toMatchObject({ errno: 1045 });

      relay.writeConfig({ account: [as('other')], tls: { cert: renewed.certFile, key: ca.keyFile } });
      relay.child?.kill('SIGHUP');
      await relay.waitForLog(/the key is not that of the certificate/);
      expect(await logIn(relay, verified)).toBe('newcomer@127.0.0.1');
    });
  });

  test('tls.require refuses plain logins, and so do the relays below', async () => {
    const parent = await startRelay({ source: master, config: { tls: { require: true } } });
    const child = await startRelay({ source: parent });
    for (const strict of [parent, child]) {
      await expect(logIn(strict, {})).rejects.toMatchObject({ errno: 3159 });
      expect(await logIn(strict, { ssl: UNVERIFIED })).toBe('repl@127.0.0.1');
    }
  });

  test('before its source was ever reached the relay says so, and later it demands TLS as the source does', async () => {
    await master.query('SET GLOBAL require_secure_transport = ON');
    onCleanup(() => master.query('SET GLOBAL require_secure_transport = OFF'));
    const link = await startForwarder(master);
    link.refusing = true;
    const strict = await startRelay({ source: link, waitFor: 'healthy' });
    await expect(logIn(strict, {})).rejects.toMatchObject({
      errno: 1053,
      message: expect.stringMatching(/not reached its source/),
    });
    link.refusing = false;
    await until(() => logIn(strict, { ssl: UNVERIFIED }));
    await expect(logIn(strict, {})).rejects.toMatchObject({ errno: 3159 });

    const certificate = readFileSync(join(strict.dataDir, 'tls/cert.pem'));
    link.refusing = true;
    await strict.restart({ waitFor: 'ready' });
    await expect(logIn(strict, {})).rejects.toMatchObject({ errno: 3159 });
    expect(await logIn(strict, { ssl: { ca: certificate } })).toBe('repl@127.0.0.1');
  });
});
