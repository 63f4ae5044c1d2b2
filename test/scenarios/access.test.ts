
import { readFileSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { deflateSync } from 'node:zlib';
import type { ConnectionOptions } from 'mysql2/promise';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect as connectToSource, parseSourceUrl } from '../../src/client/connect.ts';
import { type Certificate, makeCertificate } from '../support/certificates.ts';
import {
  availableServers,
  createTable,
  HOST,
  insertRows,
  isCommit,
  littleEndian,
  onCleanup,
  openDump,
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

const PASSWORD = 'pässword-never-shown';
const UNVERIFIED = { rejectUnauthorized: false };
const as = (user: string) => ({ user, password: PASSWORD });

async function logIn(relay: Relay, options: ConnectionOptions): Promise<string> {
  const connection = await relay.connect(options);
  const [rows] = await connection.query({ sql: 'SELECT USER()', rowsAsArray: true });
  await connection.end();
  return (rows as string[][]).join();
}

/** A connection that comes from another loopback address, and may begin with a PROXY header. */
function from(relay: Relay, localAddress: string, header = ''): ConnectionOptions {
  const stream = connect({ host: HOST, port: relay.port, localAddress });
  stream.write(header);
  return { stream };
}

/** Sends bytes and returns all that the relay says until it closes the connection. */
async function heardAfter(relay: Relay, bytes: Buffer | string, localAddress = HOST): Promise<string> {
  const socket = connect({ host: HOST, port: relay.port, localAddress });
  onCleanup(() => void socket.destroy());
  socket.write(bytes);
  return Buffer.concat(await socket.toArray()).toString('latin1');
}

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

  /** Runs the action while a reader follows the relay, and checks that the reader still gets commits afterwards. */
  async function whileReading(target: Relay, login: typeof REPL, action: () => Promise<void>) {
    await target.catchUpWith(master);
    const reader = await openDump(target, { follow: true, login, from: await master.position() });
    await action();
    await insertRows(master, 1);
    expect((await reader.readUntil(isCommit)).length).toBeGreaterThan(2);
  }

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
    expect(await logIn(relay, { ...as('near'), ssl: UNVERIFIED, ...from(relay, '127.0.0.3', header) })).toBe('near@192.0.2.7');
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
      const outcomes = [];
      for (const options of attempts.flatMap((attempt) => [attempt, attempt])) {
        outcomes.push(await logIn(relay, { ...as(user), ...options }).then(() => 'y', (error) => (error.errno === 1045 ? 'n' : error.message)));
      }
      return outcomes.join('');
    };
    expect(await admitted('secure')).toBe('nnyyyyyyyy');
    expect(await admitted('certified')).toBe('nnnnnnyyyy');
    expect(await admitted('named')).toBe('nnnnnnnnyy');
  });

  test('the self-signed certificate can be pinned, or proved by the password, and its key is private', async () => {
    const url = urlOf(relay.port, as('reader'));
    for (const options of [`ssl-mode=verify_identity&ssl-ca=${join(relay.dataDir, 'tls/cert.pem')}`, 'ssl-verify-server-cert']) {
      const connection = await connectToSource(parseSourceUrl(`${url}?${options}`));
      expect(connection.tls).toBe(true);
      await connection.close();
    }
    expect(statSync(join(relay.dataDir, 'tls/key.pem')).mode & 0o777).toBe(0o600);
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
    for (const [command, errno] of [[[0x08], 1047], [[], 1835], [[0x15, 1], 1835], [[0x16, 0x31], 1295], [[0x11], 1235]] as const) {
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
    await whileReading(relay, as('reader'), async () => {
      const open = (index: number) => RawConnection.open(relay, { login: as('reader'), tls: index % 10 === 0 });
      const clients = await Promise.all(Array.from({ length: 1000 }, (_, index) => open(index)));
      expect(new Set(clients.map((client) => client.connectionId)).size).toBe(1000);
    });
  });

  test('SIGHUP swaps accounts and the certificate without dropping anyone, and a bad file changes nothing', async () => {
    const renewed = await makeCertificate('relay', { ca, ip: [HOST] });
    const verified = { ...as('newcomer'), ssl: { ca: ca.cert } };
    await whileReading(relay, as('other'), async () => {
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

  test('before its source was ever reached the relay says so, and later it demands TLS as the source does', async () => {
    await master.query('SET GLOBAL require_secure_transport = ON');
    onCleanup(() => master.query('SET GLOBAL require_secure_transport = OFF'));
    const link = await startForwarder(master);
    link.refusing = true;
    const strict = await startRelay({ source: link, waitFor: 'healthy' });
    await expect(logIn(strict, {})).rejects.toMatchObject({ errno: 1053, message: expect.stringMatching(/not reached its source/) });
    link.refusing = false;
    await until(() => logIn(strict, { ssl: UNVERIFIED }));
    await expect(logIn(strict, {})).rejects.toMatchObject({ errno: 3159 });

    const certificate = readFileSync(join(strict.dataDir, 'tls/cert.pem'));
    link.refusing = true;
    await strict.restart({ waitFor: 'ready' });
    await expect(logIn(strict, {})).rejects.toMatchObject({ errno: 3159 });
    expect(await logIn(strict, { ssl: { ca: certificate } })).toBe('repl@127.0.0.1');
  });

  describe('limits', () => {
    let limited: Relay;
    beforeAll(async () => {
      const limits = { max_connections: 12, max_pending_logins: 3, login_timeout: '2s', max_failed_logins: 3, max_packet: '100KB' };
      limited = await startRelay({ source: master, config: { limits } });
    });

    test('silent connections time out, and cannot keep another address from logging in', async () => {
      await whileReading(limited, REPL, async () => {
        const silent = Array.from({ length: 4 }, () => heardAfter(limited, '', '127.0.0.5'));
        expect(await Promise.race(silent)).toMatch(/Too many logins in progress/);
        expect(await logIn(limited, {})).toBe('repl@127.0.0.1');
        expect((await Promise.all(silent)).filter((heard) => /No login within 2000 ms/.test(heard))).toHaveLength(2);
      });
    });

    test('failed logins block their address alone', async () => {
      const attempt = (password: string) => logIn(limited, { password, ...from(limited, '127.0.0.6') });
      for (const guess of ['a', 'b', 'c']) await expect(attempt(guess)).rejects.toMatchObject({ errno: 1045 });
      await expect(attempt(REPL.password)).rejects.toMatchObject({ errno: 1129 });
      expect(await logIn(limited, {})).toBe('repl@127.0.0.1');
    });

    test('oversized and malformed packets are refused by name', async () => {
      await whileReading(limited, REPL, async () => {
        expect(await heardAfter(limited, Buffer.of(0, 0, 1, 1))).toMatch(/limits\.max_login_packet/);
        expect(await heardAfter(limited, Buffer.of(2, 0, 0, 1, 7, 7))).toMatch(/Bad packet: the login packet ends/);
        for (const compress of [false, true]) {
          const connection = await limited.connect({ compress });
          await connection.query(`SELECT 1 /* ${'x'.repeat(90_000)} */`);
          await expect(connection.query(`SELECT 1 /* ${'x'.repeat(110_000)} */`)).rejects.toThrow(/limits\.max_packet/);
        }
      });
    });

    test('a frame that inflates past its stated size is refused', async () => {
      const raw = await RawConnection.open(limited, { compress: 'zlib' });
      const body = deflateSync(Buffer.alloc(10_000_000));
      raw.socket.write(Buffer.concat([littleEndian(body.length, 3), Buffer.of(0), littleEndian(100, 3), body]));
      await expect(raw.read()).rejects.toThrow(/does not inflate to the 100 bytes/);
    });

    test('past the last connection the answer is 1040, until one closes', async () => {
      const held = [];
      const refusal = await (async () => {
        for (;;) held.push(await RawConnection.open(limited));
      })().catch((error) => error);
      expect(refusal).toMatchObject({ errno: 1040, message: expect.stringMatching(/max_connections = 12/) });
      held[0]?.close();
      expect(await until(() => logIn(limited, {}))).toBe('repl@127.0.0.1');
    });
  });
});
