import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import {
  converge,
  dump,
  insertRows,
  isCommit,
  type Relay,
  type Server,
  scratchDirectory,
  startRelay,
  startServers,
  until,
} from '../support/index.ts';
import { fillFiles, mastersOf, promote, switchSource } from './promotion.ts';

async function closeFile(master: Server): Promise<void> {
  await insertRows(master, 2);
  await master.query('FLUSH BINARY LOGS');
}

async function archived(relay: Relay, master: Server): Promise<void> {
  await relay.catchUpWith(master);
  await until(async () => {
    const files = (await relay.status()).log.timelines.flatMap((timeline) => timeline.files);
    return files.filter(({ local }) => local).length === 1;
  });
}

const commitsFrom = async (relay: Relay) => {
  const { events, error } = await dump(relay, { gtids: '' });
  return error ?? events.filter(isCommit).length;
};

test('siblings keep one whole history through a switch, though one is behind and one never knew the old master', async () => {
  const [old, next] = await startServers('mariadb', 2);
  const config = { archive: { url: pathToFileURL(scratchDirectory()).href }, retention: { max_size: '1B' } };
  await next.follow(old);
  await fillFiles(old, 2);
  await converge(old, next);
  await next.query('FLUSH BINARY LOGS');
  const oldestKept = (await next.position()).file;
  await insertRows(old, 2);
  await converge(old, next);
  await next.query('FLUSH BINARY LOGS');
  const [ahead, behind] = await Promise.all([startRelay({ source: old, config }), startRelay({ source: old, config })]);
  await behind.catchUpWith(old);
  await behind.stop();
  await closeFile(old);
  await insertRows(old, 2);
  await Promise.all([converge(old, next), ahead.catchUpWith(old)]);
  await Promise.all([old.crash(), promote(next)]);

  expect(await switchSource(ahead, next)).toMatchObject({ code: 0 });
  await closeFile(next);
  await behind.start({ source: next });
  await until(async () => (await mastersOf(behind)).length === 2);
  await Promise.all([archived(ahead, next), archived(behind, next)]);
  const rows = Number(await next.value('SELECT COUNT(*) FROM d.t'));
  expect([await commitsFrom(ahead), await commitsFrom(behind)]).toEqual([rows, rows]);
  await Promise.all([ahead.crash(), behind.crash()]);

  await until(async () => {
    await next.query('PURGE BINARY LOGS TO ?', [oldestKept]);
    return (await next.binaryLogs())[0].name === oldestKept;
  });
  await closeFile(next);
  const late = await startRelay({ source: next });
  await late.catchUpWith(next);
  await late.restart({ config });
  await archived(late, next);

  const fresh = await startRelay({ source: next, config });
  expect(await mastersOf(fresh)).toEqual([old.serverId, next.serverId]);
  expect(await commitsFrom(fresh)).toBe(rows + 2);
});
