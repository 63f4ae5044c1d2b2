import { cpSync, renameSync, rmSync } from 'node:fs';
import { createTable, insertRows, type Relay, type Server, scratchDirectory, until } from '../support/index.ts';

/** Makes a replica a master that follows nobody. */
export async function promote(replica: Server): Promise<void> {
  await replica.stopReplica();
  await replica.query(replica.flavor === 'mariadb' ? 'RESET SLAVE ALL' : 'RESET REPLICA ALL');
}

/** Creates d.t and spreads a few rows over that many binlog files. */
export async function fillFiles(master: Server, count: number): Promise<void> {
  await createTable(master);
  await insertRows(master, 2);
  for (let file = 1; file < count; file++) {
    await master.query('FLUSH BINARY LOGS');
    await insertRows(master, 2);
  }
}

/** Copies a server's disk. The function returned takes the server back to that copy. */
export function snapshotOf(server: Server): () => Promise<void> {
  const snapshot = scratchDirectory();
  server.child!.kill('SIGSTOP');
  cpSync(server.dataDir, snapshot, { recursive: true, filter: (path) => !/\.(sock|lock)$/.test(path) });
  server.child!.kill('SIGCONT');
  return async () => {
    await server.crash();
    rmSync(server.dataDir, { recursive: true });
    renameSync(snapshot, server.dataDir);
    await server.start();
  };
}

/** The exit code and report of `binrelay switch-source`. */
export async function switchSource(relay: Relay, target: { url: string }, ...flags: string[]) {
  const { code, stdout, stderr } = await relay.cli('switch-source', target.url, '--json', ...flags);
  if (!stdout) throw new Error(`switch-source failed: ${stderr}`);
  return { code, ...JSON.parse(stdout) };
}

/** The server id behind each of a relay's timelines. */
export async function mastersOf(relay: Relay): Promise<number[]> {
  return (await relay.query('SHOW BINRELAY TIMELINES')).map((row) => Number(row.Origin_server_id));
}

/** Waits until the relay mirrors that master, and has all that it has now. */
export async function followsMaster(relay: Relay, master: Server, timelines: number): Promise<void> {
  await until(async () => {
    const masters = await mastersOf(relay);
    return masters.length === timelines && masters.at(-1) === master.serverId;
  });
  await relay.catchUpWith(master);
}

export function sourceError(relay: Relay, code: string): Promise<string> {
  return until(async () => {
    const { error } = (await relay.status()).source;
    return error?.code === code && error.message;
  });
}

/** Waits until a replica has applied every row of d.t that the server has. */
export async function hasRowsOf(server: Server, replica: Server): Promise<void> {
  const count = await server.value('SELECT COUNT(*) FROM d.t');
  await until(async () => (await replica.value('SELECT COUNT(*) FROM d.t')) === count);
}
