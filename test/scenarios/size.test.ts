import { describe, expect, test } from 'vitest';
import {
  assertPassesInFlatMemory,
  availableServers,
  createTable,
  dump,
  insertRows,
  isCommit,
  MIB,
  openDump,
  residentMemory,
  startRelay,
  startServer,
  until,
} from '../support/index.ts';

// `npm run soak -- --large` runs these at 2 GB and 500 MB on both flavours, and adds a file past 4 GiB.
describe.each(await availableServers('mariadb'))('a relay of %s', (kind) => {
  test('passes a transaction of 150 MiB in flat memory', () => assertPassesInFlatMemory(kind, 150, MIB));

  test('passes an event of 100 MiB in flat memory', () => assertPassesInFlatMemory(kind, 1, 100 * MIB));

  async function startWithBacklog() {
    const master = await startServer(kind);
    await createTable(master);
    await insertRows(master, 400, 100_000);
    const relay = await startRelay({ source: master, flags: ['--cache-size', '4MiB'] });
    await relay.catchUpWith(master);
    return { master, relay };
  }

  test('spends under 1 MB on each reader that has stopped reading, which later gets everything', async () => {
    const { master, relay } = await startWithBacklog();
    await dump(relay);
    const before = residentMemory(relay);
    const stalled = await Promise.all(
      Array.from({ length: 100 }, () => openDump(relay, { follow: true, setup: ['SET net_write_timeout = 1800'] })),
    );

    await insertRows(master, 100, 100_000);
    await relay.catchUpWith(master);
    expect((await dump(relay)).events.filter(isCommit)).toHaveLength(500);
    expect(residentMemory(relay) - before).toBeLessThan(stalled.length * 1e6);

    let commits = 0;
    await stalled[0]!.readUntil((event) => isCommit(event) && ++commits === 500);
  });

  test("drops a stalled reader after the reader's own net_write_timeout", async () => {
    const { relay } = await startWithBacklog();
    const reader = await openDump(relay, { follow: true, setup: ['SET net_write_timeout = 1'] });
    await reader.next();

    await until(async () => (await relay.status()).dumps.readers.length === 0, { timeoutMs: 30_000 });
    expect((await reader.readToEnd()).end).toBe('closed');
  });
});
