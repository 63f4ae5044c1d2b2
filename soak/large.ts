import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import {
  assertPassesInFlatMemory,
  assertSameFiles,
  commitLarge,
  converge,
  createTable,
  dump,
  insertRows,
  isCommit,
  MIB,
  type Server,
  type ServerKind,
  scoped,
  startForwarder,
  startRelay,
  startServers,
  until,
} from '../test/support/index.ts';

const FOUR_GIB = 2 ** 32;
const timeoutMs = 30 * 60_000;

async function filePastFourGib(kind: ServerKind): Promise<void> {
  const [master, replica] = (await startServers(kind, 2)) as [Server, Server];
  await createTable(master);
  // Rewriting one row logs 2 MiB each time and keeps the tables small.
  await commitLarge(master, 1, MIB);
  await master.query('BEGIN');
  for (let update = 0; update < 2100; update++)
    await master.query('UPDATE d.t SET v = REPEAT(?, ?)', [String(update % 10), MIB]);
  await master.query('COMMIT');
  const after = await master.gtidState();
  await insertRows(master);

  const link = await startForwarder(master);
  link.cutAfter(FOUR_GIB + 50 * MIB);
  const relay = await startRelay({ source: `${link.url}?ssl-mode=disabled` });
  await until(() => link.cuts === 1, { timeoutMs });
  await relay.catchUpWith(master, timeoutMs);
  await relay.crash();
  await relay.start();
  await assertSameFiles(master, relay);
  const { name, size } = (await relay.binaryLogs()).find((file) => file.size > FOUR_GIB)!;

  const wrapped = await dump(relay, { from: { file: name, offset: size % FOUR_GIB } });
  assert.deepEqual([wrapped.events, wrapped.error?.errno], [[], 1236]);
  assert.match(wrapped.error!.message, /4 GiB/);
  assert.equal((await dump(relay, { gtids: after })).events.filter(isCommit).length, 1);

  // A child relay loses the end of the file, and has a block past 4 GiB damaged. Both come again from its parent.
  const child = await startRelay({ source: relay });
  await child.catchUpWith(master, timeoutMs);
  await child.crash();
  for (const later of (await master.binaryLogs()).filter((file) => file.name > name)) rmSync(child.pathOf(later.name));
  const damaged = await open(child.pathOf(name), 'r+');
  await damaged.truncate(size - 10);
  await child.start();
  await child.catchUpWith(master, timeoutMs);
  await damaged.write('damage', FOUR_GIB + MIB);
  await damaged.close();
  await child.restart();

  await replica.follow(child);
  await replica.catchUpWith(master, timeoutMs);
  await converge(master, replica);
  await assertSameFiles(master, child);
}

/** The sizes that take too long for `npm test`. They need about 30 GB of disk. */
export async function runLargeCases(kind: ServerKind): Promise<void> {
  const peak = async (rows: number, rowBytes: number) =>
    `passed, with the relay's memory at most ${Math.round((await assertPassesInFlatMemory(kind, rows, rowBytes)) / MIB)} MiB`;
  const cases = {
    'a transaction of 2 GB': () => peak(2000, MIB),
    'an event of 500 MB': () => peak(1, 500 * MIB),
    'a file past 4 GiB': () => filePastFourGib(kind).then(() => 'passed'),
  };
  for (const [name, run] of Object.entries(cases)) console.log(`${kind}: ${name}: ${await scoped(run)}`);
}
