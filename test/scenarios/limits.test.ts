import { connect } from 'node:net';
import { deflateSync } from 'node:zlib';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { cliPath } from '../support/build.ts';
import {
  availableServers,
  createTable,
  freePort,
  HOST,
  littleEndian,
  RawConnection,
  REPL,
  type Relay,
  type Server,
  scratchDirectory,
  startProgram,
  startRelay,
  startServer,
  until,
} from '../support/index.ts';
import { MARIADB_LOGIN } from '../wire/real-logins.ts';
import { from, heardAfter, logIn, whileReading } from './logins.ts';

const BALANCER = '127.0.0.3';

const packet = (payload: Buffer, sequence: number) =>
  Buffer.concat([littleEndian(payload.length, 3), Buffer.of(sequence), payload]);

/** Opens connections until one is refused. */
async function fillUp(target: { port: number }): Promise<{ held: RawConnection[]; refusal: unknown }> {
  const held: RawConnection[] = [];
  try {
    for (;;) held.push(await RawConnection.open(target));
  } catch (refusal) {
    return { held, refusal };
  }
}

describe.each(await availableServers('mariadb'))('the limits of a relay of %s', (kind) => {
  let master: Server;
  let limited: Relay;
  beforeAll(async () => {
    master = await startServer(kind);
    await createTable(master);
    const limits = {
      max_connections: 12,
      max_pending_logins: 3,
      login_timeout: '2s',
      max_failed_logins: 3,
      max_packet: '100KB',
    };
    limited = await startRelay({ source: master, config: { limits, proxy_protocol_from: [BALANCER] } });
  });

  test('silent connections time out, and cannot keep another address from logging in', async () => {
    await whileReading(master, limited, REPL, async () => {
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
    await whileReading(master, limited, REPL, async () => {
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
    raw.checkSequence = false; // The frame goes past the client, and so past its count.
    raw.socket.write(Buffer.concat([littleEndian(body.length, 3), Buffer.of(0), littleEndian(100, 3), body]));
    await expect(raw.read()).rejects.toThrow(/does not inflate to the 100 bytes/);
  });

  test('behind a balancer, the places and failures of one client are not those of the others', async () => {
    const header = (address: string) => `PROXY TCP4 ${address} ${HOST} 40000 3307\r\n`;
    const behind = (address: string, password = REPL.password) =>
      logIn(limited, { password, ...from(limited, BALANCER, header(address)) });
    const silent = Array.from({ length: 4 }, () => heardAfter(limited, header('192.0.2.1'), BALANCER));
    expect(await Promise.race(silent)).toMatch(/Too many logins in progress/);
    expect(await behind('192.0.2.2')).toBe('repl@192.0.2.2');
    expect((await Promise.all(silent)).filter((heard) => /No login within/.test(heard))).toHaveLength(2);

    for (const guess of ['a', 'b', 'c'])
      await expect(behind('192.0.2.1', guess)).rejects.toMatchObject({ errno: 1045 });
    await expect(behind('192.0.2.1')).rejects.toMatchObject({ errno: 1129 });
    expect(await behind('192.0.2.2')).toBe('repl@192.0.2.2');
  });

  test('past the last connection the answer is 1040, until one closes', async () => {
    const { held, refusal } = await fillUp(limited);
    expect(refusal).toMatchObject({ errno: 1040, message: expect.stringMatching(/max_connections = 12/) });
    held[0]?.close();
    expect(await until(() => logIn(limited, {}))).toBe('repl@127.0.0.1');
  });

  test('clients cannot take the descriptors that the next binlog file needs', async () => {
    const port = await freePort();
    const serve = [
      cliPath(),
      'serve',
      '--source',
      master.url,
      '--data-dir',
      scratchDirectory(),
      '--listen',
      `${port}`,
      '--admin',
      '0',
    ];
    const relay = startProgram('sh', ['-c', 'ulimit -n 300 && exec "$@"', 'sh', process.execPath, ...serve]);
    const first = await until(() => RawConnection.open({ port }));
    expect((await fillUp({ port })).refusal).toMatchObject({ errno: 1040 });
    expect(relay.output()).toMatch(/max_connections is lowered to 150.*ulimit -n/);

    await master.query('FLUSH BINARY LOGS');
    const { file } = await master.position();
    await until(async () => {
      first.send(Buffer.from('\x03SHOW MASTER STATUS'));
      let reply = '';
      for (let ends = 0; ends < 2; ) {
        const payload = await first.read();
        if (payload[0] === 0xfe) ends++;
        reply += payload.toString('latin1');
      }
      return reply.includes(file);
    });
  });

  test('damaged handshakes and random commands are refused, and leave nothing behind', async () => {
    const relay = await startRelay({
      source: master,
      config: { limits: { max_failed_logins: 100_000 }, proxy_protocol_from: [HOST] },
    });
    const junk = fc.uint8Array({ maxLength: 60, size: 'max' }).map((bytes) => Buffer.from(bytes));
    const askingForTls = Buffer.from(MARIADB_LOGIN.subarray(0, 32));
    askingForTls[1]! |= 0x08;
    const openings = [
      packet(MARIADB_LOGIN, 1),
      packet(askingForTls, 1),
      Buffer.from('PROXY TCP4 192.0.2.7 127.0.0.1 1 2\r\n'),
    ];
    const handshakes = fc.tuple(
      fc.constantFrom(...openings),
      fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 }),
      junk,
    );
    const commands = fc.tuple(
      fc.constantFrom(undefined, 'zlib' as const),
      fc.boolean(),
      fc.array(fc.tuple(fc.nat(0x20), junk), { minLength: 1 }),
    );

    await whileReading(master, relay, REPL, async () => {
      const before = (await relay.status()).downstream;
      for (const [opening, changes, rest] of fc.sample(handshakes, { seed: 1, numRuns: 400 })) {
        const bytes = Buffer.concat([opening, rest]);
        for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
        await connect({ host: HOST, port: relay.port })
          .end(bytes)
          .toArray()
          .catch(() => {});
      }
      const { logins, loginFailures, refusals } = (await relay.status()).downstream;
      expect(logins).toBe(before.logins);
      expect(Math.min(loginFailures.password, refusals.protocol, refusals.max_login_packet)).toBeGreaterThan(0);

      for (const [compress, isFramed, list] of fc.sample(commands, { seed: 1, numRuns: 200 })) {
        const raw = await RawConnection.open(relay, { compress });
        // KILL is left out: with luck it would name the reader.
        for (const [command, rest] of list.filter(([command]) => command !== 0x0c)) {
          if (isFramed) raw.send(Buffer.of(command), rest);
          else raw.socket.write(rest);
        }
        await raw.socket
          .end()
          .toArray()
          .catch(() => {});
      }
      await until(async () => (await relay.status()).downstream.connections === before.connections);
    });
    expect(relay.logs).not.toMatch(/"level":"(error|fatal)"/);
  });
});
