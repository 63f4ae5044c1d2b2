import assert from 'node:assert/strict';
import { assertSameFiles, converge } from './converge.ts';
import { createTable, insertRows } from './load.ts';
import { peakMemory } from './memory.ts';
import { startRelay } from './relay.ts';
import { type Server, startServers } from './server.ts';
import type { ServerKind } from './server-kinds.ts';

export const MIB = 1 << 20;
const CACHE_MIB = 16;
const PATIENCE_MS = 30 * 60_000;

/** Commits one transaction of that many rows to d.t. */
export async function commitLarge(master: Server, rows: number, rowBytes: number): Promise<void> {
  await master.query('BEGIN');
  await insertRows(master, rows, rowBytes);
  await master.query('COMMIT');
}

/** Sends one transaction through a relay with a small cache to a replica, and returns the relay's peak memory. */
export async function assertPassesInFlatMemory(kind: ServerKind, rows: number, rowBytes: number): Promise<number> {
  const [master, replica] = (await startServers(kind, 2)) as [Server, Server];
  await createTable(master);
  const relay = await startRelay({ source: master, flags: ['--cache-size', `${CACHE_MIB}MiB`] });
  await replica.follow(relay);
  await commitLarge(master, rows, rowBytes);
  await insertRows(master);

  await replica.catchUpWith(master, PATIENCE_MS);
  await converge(master, replica);
  await assertSameFiles(master, relay);
  const peak = peakMemory(relay);
  assert.ok(peak < (150 + CACHE_MIB) * MIB, `The relay's memory rose to ${Math.round(peak / MIB)} MiB`);
  return peak;
}
