import { expect, test } from 'vitest';
import type { SeekResult } from '../../src/log/seek/types.ts';
import {
  bothFlavors,
  converge,
  createTable,
  type DumpEvent,
  dump,
  EVENT,
  type Server,
  startRelay,
  startServers,
  until,
} from '../support/index.ts';
import { promote, switchSource } from './promotion.ts';

const BASE = 1_700_000_000;

function transactionOf({ type, bytes, serverId, timestamp }: DumpEvent) {
  if (type === EVENT.mariadbGtid)
    return { gtid: `${bytes.readUInt32LE(27)}-${serverId}-${bytes.readBigUInt64LE(19)}`, time: timestamp * 1000 };
  const uuid = bytes.toString('hex', 20, 36).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  const microseconds = bytes.readBigUInt64LE(61) & (2n ** 55n - 1n);
  return { gtid: `${uuid}:${bytes.readBigUInt64LE(36)}`, time: Number(microseconds / 1000n) };
}

async function scan(...request: Parameters<typeof dump>) {
  const { events, error } = await dump(...request);
  expect(error).toBeUndefined();
  return events.filter(({ type }) => type === EVENT.gtid || type === EVENT.mariadbGtid).map(transactionOf);
}

async function write(server: Server, domains: number[], seconds: number[]): Promise<void> {
  for (const [n, offset] of seconds.entries()) {
    if (server.flavor === 'mariadb') await server.query(`SET gtid_domain_id = ${domains[n % domains.length]}`);
    await server.run(`SET TIMESTAMP = ${BASE + offset}`, `INSERT INTO d.t (id) VALUES (${offset})`);
  }
}

test.each(await bothFlavors())("across a switch of %s, every seek equals a scan of the masters' logs", async (kind) => {
  const [old, next] = await startServers(kind, 2);
  await next.follow(old);
  await old.query(`SET TIMESTAMP = ${BASE}`);
  await createTable(old);
  await write(old, [0, 1], [10, 30, 5, 40]);
  await converge(old, next);
  await Promise.all([old.query('FLUSH BINARY LOGS'), next.query('FLUSH BINARY LOGS')]);
  // The new master logs a write of its own before its copies of the old master's last ones.
  await next.stopReplica();
  await write(next, [2], [70]);
  await write(old, [1, 0], [60, 20, 50]);
  await next.startReplica();
  const relay = await startRelay({ source: old });
  await relay.catchUpWith(old);
  await until(async () => Number(await next.value('SELECT COUNT(*) FROM d.t')) === 8);
  await promote(next);
  expect(await switchSource(relay, next)).toMatchObject({ code: 0 });
  await write(next, [0, 2, 1], [90, 15, 80, 100]);
  await relay.catchUpWith(next);

  const before = await scan(old);
  const all = [...before, ...(await scan(next)).filter(({ gtid }) => !before.some((other) => other.gtid === gtid))];
  const gtidsOf = (transactions: { gtid: string | null }[]) => transactions.map(({ gtid }) => gtid);
  async function check(request: Record<string, string>, cut: number): Promise<SeekResult> {
    const answer = (await (
      await relay.fetch(`/api/seek?${new URLSearchParams(request).toString()}`)
    ).json()) as SeekResult;
    const rest = gtidsOf(all.slice(cut));
    expect(answer.next?.gtid).toBe(rest[0]);
    expect(gtidsOf(await scan(relay, { gtids: answer.gtidState }))).toEqual(rest);
    if (answer.statement !== answer.gtidStatement)
      expect(gtidsOf(await scan(next, { from: { file: answer.file, offset: answer.position } }))).toEqual(rest);
    return answer;
  }
  for (const [n, { gtid, time }] of all.entries()) {
    await check({ gtid }, n);
    const cut = all.findIndex((other) => other.time >= time);
    const { stragglers } = await check({ until: new Date(time).toISOString() }, cut);
    expect(gtidsOf(stragglers)).toEqual(gtidsOf(all.slice(cut).filter((other) => other.time < time)));
  }
});
