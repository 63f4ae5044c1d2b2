import type { ConnectionOptions } from 'mysql2/promise';
import { beforeAll, describe, expect, test } from 'vitest';
import { type Certificate, makeCertificate } from '../support/certificates.ts';
import { bothFlavors, type Server, startForwarder, startRelay, startServer, until, urlOf } from '../support/index.ts';
import { startAcknowledging } from '../support/semi-sync.ts';

const ANY = { rejectUnauthorized: false };
/** The tests wait by trying to log in. */
const limits = { max_failed_logins: 100_000 };
const NAME = "Ann O'Neil";

describe.each(await bothFlavors())("%s: the REQUIRE clause of the source's account", (kind) => {
  let master: Server;
  let ca: Certificate;
  let own: Certificate;
  let ways: ConnectionOptions[];

  /** Who gets in: plain, TLS, with a certificate from another CA, with another name, and with the right one. */
  async function admitted(target: Pick<Server, 'connect'>, login: ConnectionOptions): Promise<string> {
    const outcomes = ways.map((way) =>
      target.connect({ ...login, ...way }).then(
        (connection) => connection.end().then(() => 'y'),
        () => 'n',
      ),
    );
    return (await Promise.all(outcomes)).join('');
  }

  async function createUser(user: string, clause: string) {
    await master.run(
      `CREATE USER ${user} IDENTIFIED BY 'secret' REQUIRE ${clause}`,
      `GRANT REPLICATION SLAVE ON *.* TO ${user}`,
    );
    return { user, password: 'secret' };
  }

  beforeAll(async () => {
    ca = await makeCertificate('test CA');
    own = await makeCertificate(NAME, { ca });
    const foreign = await makeCertificate(NAME, { ca: await makeCertificate('test CA') });
    const shown = [foreign, await makeCertificate('other', { ca }), own];
    ways = [{}, { ssl: ANY }, ...shown.map(({ cert, key }) => ({ ssl: { ...ANY, cert, key } }))];
    const { certFile, keyFile } = await makeCertificate('db', { ca });
    master = await startServer(kind, {
      flags: [`--ssl-ca=${ca.certFile}`, `--ssl-cert=${certFile}`, `--ssl-key=${keyFile}`],
    });
  });

  test('holds on the relay and the relay below, as it changes, and with the source down', async () => {
    const login = await createUser('strict', 'NONE');
    const url = ({ port }: { port: number }) => `${urlOf(port, login)}?ssl-cert=${own.certFile}&ssl-key=${own.keyFile}`;
    const config = { tls: { ca: ca.certFile }, limits };
    const link = await startForwarder(master);
    const parent = await startRelay({ source: url(link), config });
    const child = await startRelay({ source: url(parent), config });
    expect(await admitted(child, login)).toBe('yyyyy');

    const change = async (clause: string, values: string[], expected: string): Promise<void> => {
      await master.query(`ALTER USER strict REQUIRE ${clause}`, values);
      expect(await admitted(master, login)).toBe(expected);
      link.cut();
      await until(async () => (await admitted(parent, login)) === expected, { what: `the relay to demand ${clause}` });
    };
    await change('X509', [], 'nnnyy');
    await change("SUBJECT ? AND ISSUER '/CN=test CA'", [`/CN=${NAME}`], 'nnnny');
    await until(async () => (await admitted(child, login)) === 'nnnny', { what: 'the relay below to follow' });

    link.refusing = true;
    await parent.restart();
    expect(await admitted(parent, login)).toBe('nnnny');
    await expect(parent.connect(login)).rejects.toThrow(/as on the source.*client certificate.*tls\.ca/);
  });

  test('holds for the first login, and for pass-through', async () => {
    const login = await createUser('secure', 'SSL');
    const free = await createUser('free', 'NONE');
    const account = [login, free].map((each) => ({ ...each, passthrough: true }));
    const [bare, passing] = await Promise.all([
      startRelay({ source: urlOf(master.port, login) }),
      startRelay({ source: master, config: { account } }),
    ]);
    expect(await admitted(bare, login)).toBe('nyyyy');

    const ask = async (options: ConnectionOptions) =>
      (await (await passing.connect(options)).query('SELECT 7 AS n FROM (SELECT 1) t'))[0];
    await expect(ask(login)).rejects.toThrow(/this account requires TLS/);
    expect(await ask({ ...login, ssl: ANY })).toEqual([{ n: 7 }]);
    expect(await ask(free)).toEqual([{ n: 7 }]);
  });

  // MySQL lets no one log in meanwhile.
  test.runIf(kind === 'mariadb')('is not waited for while its change waits for an acknowledgement', async () => {
    const login = await createUser('acknowledger', 'NONE');
    await master.enableSemiSyncMaster();
    const link = await startForwarder(master);
    const relay = await startAcknowledging(master, { source: urlOf(link.port, login), config: { limits } });
    link.refusing = true;
    link.cut();
    const changed = (await master.connect()).query('ALTER USER acknowledger REQUIRE SSL');
    await until(async () => Number((await master.semiSyncStatus()).wait_sessions) === 1);
    link.refusing = false;
    await changed;
    await until(async () => (await admitted(relay, login)) === 'nyyyy');
  });
});
