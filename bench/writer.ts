// Commits at a steady rate, in a process of its own so that busy readers cannot slow it down.
// Each row holds the time at which its INSERT was sent.
import { setTimeout as sleep } from 'node:timers/promises';
import { ADMIN, RawConnection } from '../test/support/index.ts';

export interface WriteOrder {
  port: number;
  perSecond: number;
  seconds: number;
}

const CONNECTIONS = 8;

async function write({ port, perSecond, seconds }: WriteOrder): Promise<number> {
  const connections = await Promise.all(
    Array.from({ length: CONNECTIONS }, () => RawConnection.open({ port }, { login: ADMIN })),
  );
  const start = performance.now();
  const end = start + seconds * 1000;
  let commits = 0;
  await Promise.all(
    connections.map(async (connection, turn) => {
      for (; turn < perSecond * seconds && performance.now() < end; turn += CONNECTIONS) {
        const wait = start + (turn * 1000) / perSecond - performance.now();
        if (wait > 0) await sleep(wait);
        await connection.execute(`INSERT INTO d.t (v) VALUES ('sent=${process.hrtime.bigint()};')`);
        commits++;
      }
      connection.close();
    }),
  );
  return commits;
}

process.on('message', (order: WriteOrder) => void write(order).then((commits) => process.send?.(commits)));
