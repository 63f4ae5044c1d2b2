import { describe, expect, test } from 'vitest';
import {
  ADMIN,
  bothFlavors,
  converge,
  createTable,
  dump,
  insertRows,
  REPL,
  startRelay,
  startServers,
  until,
} from '../support/index.ts';

const account = [REPL, { ...ADMIN, role: 'admin' }];

describe.each(await bothFlavors())('%s', (kind) => {
  test('a stopped replica is spared by purges and limits across a restart, and loses nothing', async () => {
    const [master, replica] = await startServers(kind, 2);
    const oldest = async () => (await relay.binaryLogs())[0].name;
    async function nextFile() {
      await insertRows(master, 2, 1000);
      await master.query('FLUSH BINARY LOGS');
      await relay.catchUpWith(master);
      return (await master.position()).file;
    }
    await createTable(master);
    const relay = await startRelay({ source: master, config: { account }, login: ADMIN });
    await relay.catchUpWith(master);
    const first = await oldest();
    const second = await nextFile();
    const needed = await nextFile();
    await insertRows(master);
    await replica.follow(relay);
    await converge(master, replica);
    await replica.stopReplica();
    await until(async () => (await relay.status()).retention.readers[0]?.connected === false);
    await nextFile();
    const newest = await nextFile();

    expect(await relay.cli('purge', '--to', second)).toMatchObject({ code: 0 });
    expect(await oldest()).toBe(second);
    expect((await dump(relay, { from: { file: first, offset: 4 } })).error).toMatchObject({ errno: 1236 });
    await relay.query('PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY');
    expect(await relay.query('SHOW WARNINGS')).toMatchObject([
      { Message: expect.stringContaining(`still needs ${needed}`) },
    ]);

    await relay.restart({ config: { account, retention: { max_size: '1KB' } } });
    await until(async () => (await relay.status()).retention.spared);
    await relay.query('PURGE BINARY LOGS TO ?', [newest]);
    expect(await oldest()).toBe(needed);
    await replica.startReplica();
    await converge(master, replica);
    await until(async () => (await oldest()) === newest);
  });
});
