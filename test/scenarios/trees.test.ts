import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  assertSameFiles,
  bothFlavors,
  converge,
  insertRows,
  type Relay,
  startForwarder,
  startRelay,
  startServer,
  startServers,
  until,
} from '../support/index.ts';
import { fillFiles, followsMaster, promote, sourceError, switchSource } from './promotion.ts';

function storedFiles(relay: Relay): Record<string, string> {
  const root = join(relay.dataDir, 'timelines');
  const paths = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((path) => /\/bin\.\d+$/.test(path));
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(root, path), 'hex')]));
}

const sourcePort = async (relay: Relay) => {
  const { state, port } = (await relay.status()).source;
  return state === 'streaming' && port;
};

describe.each(await bothFlavors())('%s', (kind) => {
  test('every level of a tree holds the same bytes, through a change of master', async () => {
    const [master, successor, replica] = await startServers(kind, 3);
    await fillFiles(master, 3);
    const root = await startRelay({ source: master });
    const child = await startRelay({ source: root });
    const leaf = await startRelay({ source: child });
    const sleeper = await startRelay({ source: root });
    await successor.follow(root);
    await replica.follow(leaf);
    await assertSameFiles(master, leaf);
    await sleeper.catchUpWith(master);
    await sleeper.stop();
    await master.query('FLUSH BINARY LOGS');
    await insertRows(master, 5);
    await converge(master, successor, replica);
    expect((await leaf.status()).source.chain).toHaveLength(2);

    await master.crash();
    await promote(successor);
    expect(await switchSource(root, successor)).toMatchObject({ applied: true });
    await insertRows(successor, 5);
    await converge(successor, replica);

    await sleeper.start();
    const newcomer = await startRelay({ source: leaf });
    for (const relay of [root, child, leaf, sleeper, newcomer]) await followsMaster(relay, successor, 2);
    for (const relay of [child, leaf, sleeper, newcomer]) expect(storedFiles(relay)).toEqual(storedFiles(root));
  });

  test('of several addresses the next takes over, also when a relay there is behind or cut off', async () => {
    const master = await startServer(kind);
    await fillFiles(master, 2);
    const [firstLink, secondLink] = [await startForwarder(master), await startForwarder(master)];
    const first = await startRelay({ source: firstLink });
    const second = await startRelay({ source: secondLink });
    const child = await startRelay({ config: { source: { url: [first.url, second.url, master.url] } } });
    await second.catchUpWith(master);
    secondLink.freeze();
    await insertRows(master, 5);
    await child.catchUpWith(master);
    expect(await sourcePort(child)).toBe(first.port);

    await first.crash();
    await insertRows(master, 5);
    await assertSameFiles(master, child);
    expect(await sourcePort(child)).toBe(master.port);

    secondLink.thaw();
    await first.start();
    await child.restart();
    await until(async () => (await sourcePort(child)) === first.port);
    firstLink.refusing = true;
    firstLink.cut();
    await insertRows(master, 5);
    await assertSameFiles(master, child);
    expect((await child.status()).log.timelines).toHaveLength(1);
  });
});

test.each((await bothFlavors()).slice(0, 1))('a loop of relays is refused (%s)', async (kind) => {
  const master = await startServer(kind);
  await fillFiles(master, 1);
  const top = await startRelay({ source: master });
  const middle = await startRelay({ source: top });
  const bottom = await startRelay({ source: middle });
  await bottom.catchUpWith(master);

  for (const target of [top, bottom]) {
    const { code, stderr } = await top.cli('switch-source', target.url);
    expect([code, stderr]).toEqual([1, expect.stringContaining('reads from it')]);
  }
  await insertRows(master, 1);
  await bottom.catchUpWith(master);

  await top.restart({ source: bottom });
  await sourceError(top, 'SOURCE_LOOP');
  await top.restart({ source: master });
  await insertRows(master, 1);
  await assertSameFiles(master, bottom);
});
