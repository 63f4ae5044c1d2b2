import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { bothFlavors, dump, scratchDirectory, startRelay, startServer, until } from '../support/index.ts';
import { followsMaster, promote, switchSource } from './promotion.ts';
import { configWith, EU, TARGET, textOf } from './view-site.ts';

// MySQL where it is available: only there does the end of an XA transaction depend on an earlier file.
const kinds = (await bothFlavors()).slice(-1);

test.each(kinds)('a view of %s spans encrypted, archived files and a switch of master', async (kind) => {
  const logsText = kind === 'mariadb' ? 'binlog-annotate-row-events' : 'binlog-rows-query-log-events';
  const flags = ['--binlog-row-metadata=FULL', `--${logsText}`];
  const [a, b, replica] = await Promise.all([
    startServer(kind, { flags }),
    startServer(kind, { flags }),
    startServer(kind),
  ]);
  const keyFile = join(scratchDirectory(), 'key');
  writeFileSync(keyFile, randomBytes(32).toString('hex'), { mode: 0o600 });
  const relay = await startRelay({
    source: a,
    config: {
      ...configWith(),
      encryption: { key_file: keyFile },
      archive: { url: pathToFileURL(scratchDirectory('archive')).href },
      retention: { max_size: '1B' },
    },
  });
  const person = (id: number) =>
    `INSERT INTO shop.people VALUES (${id}, 'secret', 'secret', REPEAT('n', ${id === 2 ? 600_000 : 1}))`;
  await b.follow(a);
  await a.run(
    'CREATE DATABASE shop',
    'CREATE TABLE shop.people (id INT PRIMARY KEY, secret_ssn TEXT, email TEXT, nick LONGTEXT)',
    'CREATE TABLE shop.secret_audit (v LONGTEXT)',
    person(1),
    person(2),
    "INSERT INTO shop.secret_audit VALUES (REPEAT('secret', 100000))",
  );
  const prepared = { kept: person(3), dropped: "INSERT INTO shop.secret_audit VALUES ('secret')" };
  for (const [id, work] of Object.entries(prepared)) {
    const session = await a.connect();
    await session.query(`XA START '${id}'; ${work}; XA END '${id}'; XA PREPARE '${id}'`);
    await session.end();
  }
  await a.run('FLUSH BINARY LOGS', person(4));
  await until(async () => (await relay.status()).retention.purgedFiles > 0);
  await replica.follow(relay, { login: EU });
  await Promise.all([replica.catchUpWith(a), b.catchUpWith(a)]);

  await promote(b);
  expect(await switchSource(relay, b)).toMatchObject({ applied: true });
  await b.run("XA COMMIT 'kept'", "XA COMMIT 'dropped'", person(5));
  await followsMaster(relay, b, 2);
  await replica.catchUpWith(b);

  expect(await replica.query(`SELECT id, email, MD5(alias) AS nick FROM ${TARGET}.people`)).toEqual(
    await b.query('SELECT id, NULL AS email, MD5(nick) AS nick FROM shop.people'),
  );
  expect(await replica.query('XA RECOVER')).toEqual([]);
  const sent = await dump(relay, { login: EU, gtids: '' });
  expect(sent.error).toBeUndefined();
  expect(textOf(sent)).toContain('n'.repeat(600_000));
  expect(textOf(sent).includes('secret')).toBe(false);
});
