import { describe, expect, test } from 'vitest';
import {
  availableServers,
  converge,
  createTable,
  dump,
  insertRows,
  isCommit,
  type Relay,
  type Server,
  startRelay,
  startServers,
  until,
} from '../support/index.ts';
import { followsMaster, promote, switchSource } from './promotion.ts';

/** Domain 5 gets two rows, and is then quiet for some files. */
async function useDomain(master: Server): Promise<void> {
  await createTable(master);
  await master.run('SET gtid_domain_id = 5');
  await insertRows(master, 2);
  await master.run('SET gtid_domain_id = 0');
  for (let file = 0; file < 4; file++) await master.query('FLUSH BINARY LOGS');
  await insertRows(master, 1);
}

/** The master must purge the domain's files first. The relay keeps them. */
async function deleteDomain(master: Server, relay: Relay): Promise<void> {
  await master.query('FLUSH BINARY LOGS');
  await relay.catchUpWith(master);
  const { file } = await master.position();
  await until(async () => {
    await master.query(`PURGE BINARY LOGS TO '${file}'`);
    return (await master.query('SHOW BINARY LOGS')).length === 1;
  });
  await master.query('FLUSH BINARY LOGS DELETE_DOMAIN_ID = (5)');
}

async function assertResumesWithoutDomain(master: Server, relay: Relay, former = master): Promise<void> {
  const gtids = String(await master.value('SELECT @@gtid_binlog_pos'));
  await insertRows(master, 2);
  await relay.catchUpWith(master);
  for (const server of [master, relay]) {
    const { events, error } = await dump(server, { gtids });
    expect([error, events.filter(isCommit).length]).toEqual([undefined, 2]);
  }
  // A reader that does name the domain gets the rest of it, which only the relay still has.
  expect((await dump(relay, { gtids: `${gtids},5-${former.serverId}-1` })).events.filter(isCommit)).toHaveLength(3);
  expect(await relay.query('SELECT @@gtid_binlog_pos')).toEqual(await master.query('SELECT @@gtid_binlog_pos'));
}

describe.each(await availableServers('mariadb'))('a GTID domain that %s has deleted', (kind) => {
  test('is not sent again to a reader that no longer names it', async () => {
    const [master] = await startServers(kind, 1);
    const relay = await startRelay({ source: master });
    await useDomain(master);
    await deleteDomain(master, relay);
    await assertResumesWithoutDomain(master, relay);
  });

  test('is forgotten also when it came from a former master', async () => {
    const [former, master] = await startServers(kind, 2);
    const relay = await startRelay({ source: former });
    await master.follow(relay);
    await useDomain(former);
    await converge(former, master);
    await promote(master);
    expect(await switchSource(relay, master)).toMatchObject({ applied: true });
    await followsMaster(relay, master, 2);
    await deleteDomain(master, relay);
    await relay.restart();
    await assertResumesWithoutDomain(master, relay, former);
    // A reader from before the domain's first transaction still gets everything, once.
    expect((await dump(relay, { gtids: '' })).events.filter(isCommit)).toHaveLength(5);
  });
});
