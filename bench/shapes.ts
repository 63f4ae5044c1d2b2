import { randomBytes, randomInt } from 'node:crypto';
import { join } from 'node:path';
import { EVENT, type ServerKind, scoped, startServer, storedEvents } from '../test/support/index.ts';

export const SEED_SERVER_ID = 1;
const TABLES = 4;
const TABLE_ROWS = 1000;

const digits = (groups: number) =>
  Array.from({ length: groups }, () => String(randomInt(1e11)).padStart(11, '0')).join('-');
const row = (id: number) => `(${id}, ${randomInt(1e6)}, '${digits(10)}', '${digits(5)}')`;
const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

/** The writes of sysbench's oltp_write_only. */
function oltpTransaction(): string {
  const table = `shop.t${randomInt(TABLES)}`;
  const id = randomInt(TABLE_ROWS);
  return `BEGIN; UPDATE ${table} SET k = k + 1 WHERE id = ${randomInt(TABLE_ROWS)};
UPDATE ${table} SET c = '${digits(10)}' WHERE id = ${randomInt(TABLE_ROWS)};
DELETE FROM ${table} WHERE id = ${id}; INSERT INTO ${table} VALUES ${row(id)}; COMMIT`;
}

/** The statements whose events stand for each shape of data. */
const SHAPES = {
  oltp: () => times(1500, oltpTransaction),
  tiny: () => times(500, (id) => `INSERT INTO shop.counters VALUES (${id})`),
  bulk: () =>
    times(4, (batch) => `INSERT INTO shop.t0 VALUES ${times(1000, (id) => row((batch + 1) * TABLE_ROWS + id)).join()}`),
  blob: () => [`INSERT INTO shop.blobs VALUES (REPEAT('${randomBytes(500_000).toString('hex')}', 20))`],
  statement: () => ["SET binlog_format = 'STATEMENT'", ...times(300, oltpTransaction)],
};

export type Shape = keyof typeof SHAPES;

/** Events that a real server wrote. */
export interface Recording {
  formatDescription: Buffer;
  transactions: Buffer[];
}

async function record(kind: ServerKind): Promise<Record<Shape, Recording>> {
  const server = await startServer(kind, { serverId: SEED_SERVER_ID });
  await server.run(
    'CREATE DATABASE shop',
    'CREATE TABLE shop.counters (id INT PRIMARY KEY)',
    'CREATE TABLE shop.blobs (v LONGBLOB)',
  );
  for (let table = 0; table < TABLES; table++) {
    await server.run(
      `CREATE TABLE shop.t${table} (id INT PRIMARY KEY, k INT, c CHAR(120), pad CHAR(60), KEY (k))`,
      `INSERT INTO shop.t${table} VALUES ${times(TABLE_ROWS, row).join()}`,
    );
  }
  const recordings: Partial<Record<Shape, Recording>> = {};
  for (const [shape, statements] of Object.entries(SHAPES)) {
    await server.run('FLUSH BINARY LOGS', statements().join(';'));
    const [formatDescription, ...events] = storedEvents(join(server.dataDir, (await server.position()).file));
    const transactions: Buffer[] = [];
    let open: Buffer[] = [];
    for (const { type, bytes } of events) {
      if (type === EVENT.gtid || type === EVENT.mariadbGtid) open = [];
      open.push(bytes);
      if (type === EVENT.xid) transactions.push(Buffer.concat(open));
    }
    recordings[shape as Shape] = { formatDescription: formatDescription!.bytes, transactions };
  }
  return recordings as Record<Shape, Recording>;
}

const recorded = new Map<ServerKind, Record<Shape, Recording>>();

export async function recordingOf(kind: ServerKind, shape: Shape): Promise<Recording> {
  if (!recorded.has(kind)) recorded.set(kind, await scoped(() => record(kind)));
  return recorded.get(kind)![shape];
}
