import { cpSync, existsSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  bothFlavors,
  converge,
  createTable,
  freePort,
  insertRows,
  PROJECT_ROOT,
  runOk,
  type Server,
  scratchDirectory,
  startProgram,
  startServer,
  until,
} from './support/index.ts';

/** The files of the checkout as they are now, without what git ignores. */
async function copyOfCheckout() {
  const copy = scratchDirectory('checkout');
  const listing = await runOk('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
    cwd: PROJECT_ROOT,
  });
  for (const file of listing.split('\0').filter((name) => name && existsSync(join(PROJECT_ROOT, name)))) {
    cpSync(join(PROJECT_ROOT, file), join(copy, file));
  }
  return copy;
}

async function tarball() {
  const cwd = await copyOfCheckout();
  symlinkSync(join(PROJECT_ROOT, 'node_modules'), join(cwd, 'node_modules'));
  await runOk('npm', ['pack'], { cwd });
  return join(cwd, readdirSync(cwd).find((name) => name.endsWith('.tgz')) ?? '');
}

async function gitUrl() {
  const cwd = await copyOfCheckout();
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@localhost', '-c', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '.'], [...author, 'commit', '-m', 'Snapshot']])
    await runOk('git', args, { cwd });
  return `git+file://${cwd}`;
}

describe.each((await bothFlavors()).slice(0, 1))('installed outside the checkout, with %s', (kind) => {
  let master: Server;
  beforeAll(async () => {
    master = await startServer(kind);
    await createTable(master);
  });

  test.each([
    ['npm pack', tarball],
    ['a git URL', gitUrl],
  ])('binrelay from %s relays', { timeout: 300_000 }, async (_, makePackage) => {
    const cwd = scratchDirectory('install');
    writeFileSync(join(cwd, 'package.json'), '{}');
    await runOk('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', await makePackage()], { cwd });
    expect(existsSync(join(cwd, 'node_modules/typescript'))).toBe(false);

    const [port, adminPort] = [await freePort(), await freePort()];
    const flags = ['--source', master.url, '--listen', `${port}`, '--admin', `${adminPort}`];
    startProgram(join(cwd, 'node_modules/.bin/binrelay'), ['serve', ...flags], { cwd });
    await until(async () => (await fetch(`http://127.0.0.1:${adminPort}/readyz`)).ok, { what: 'the relay' });

    const replica = await startServer(kind);
    await replica.follow({ port }, { by: 'gtid' });
    await insertRows(master, 10);
    await converge(master, replica);
    expect(await (await fetch(`http://127.0.0.1:${adminPort}/`)).text()).toContain('<title>');
  });
});
