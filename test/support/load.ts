import { setTimeout as sleep } from 'node:timers/promises';
import { onCleanup } from './cleanup.ts';
import type { Server } from './server.ts';
import { until } from './until.ts';

export interface LoadOptions {
  writers?: number;
  /** Each writer's rest between commits. */
  pauseMs?: number;
  rowBytes?: number;
}

export interface Load {
  /** The ids in d.t of the commits that the server confirmed. */
  readonly committed: number[];
  /** Waits for that many more commits. */
  commits(count: number): Promise<void>;
  stop(): Promise<void>;
}

/** Creates d.t(id, v), the table of most scenarios. */
export async function createTable(server: Server): Promise<void> {
  await server.run(
    'CREATE DATABASE IF NOT EXISTS d',
    'CREATE TABLE IF NOT EXISTS d.t (id BIGINT PRIMARY KEY AUTO_INCREMENT, v LONGBLOB)',
  );
}

/** Commits that many single rows to d.t. */
export async function insertRows(server: Server, count = 1, rowBytes = 100): Promise<void> {
  for (let row = 0; row < count; row++) await server.query("INSERT INTO d.t (v) VALUES (REPEAT('x', ?))", [rowBytes]);
}

/** Inserts into d.t, which it creates, until stopped. Writers reconnect when the server goes away. */
export async function startLoad(server: Server, options: LoadOptions = {}): Promise<Load> {
  const { writers = 2, pauseMs = 5, rowBytes = 200 } = options;
  await createTable(server);
  const committed: number[] = [];
  let running = true;
  let lastError: unknown;

  async function write(): Promise<void> {
    const connection = await server.open();
    try {
      while (running) {
        const value = Math.random().toString(36).padEnd(rowBytes, '.');
        const [result] = await connection.query('INSERT INTO d.t (v) VALUES (?)', [value]);
        committed.push((result as { insertId: number }).insertId);
        if (pauseMs > 0) await sleep(pauseMs);
      }
    } finally {
      connection.destroy();
    }
  }

  const loops = Array.from({ length: writers }, async () => {
    while (running) {
      await write().catch((error) => {
        lastError = error;
        return sleep(50);
      });
    }
  });
  // Without waiting: a commit may be held up for good by a semi-sync replica that has gone.
  onCleanup(() => {
    running = false;
  });
  return {
    committed,
    async commits(count) {
      const goal = committed.length + count;
      await until(() => committed.length >= goal).catch(() => {
        throw new Error(`The load is stuck at ${committed.length} commits`, { cause: lastError });
      });
    },
    async stop() {
      running = false;
      await Promise.all(loops);
    },
  };
}
