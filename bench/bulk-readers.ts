// Keeps readers catching up from disk until it is killed, in a process of its own so as not to delay the timed readers.
import type { Position } from '../test/support/index.ts';
import { prepareReader } from './catch-up.ts';

const { port, starts, quota } = JSON.parse(process.argv[2]!) as { port: number; starts: Position[]; quota: number };

console.log('reading');
await Promise.all(
  starts.map(async (from) => {
    for (;;) await (await prepareReader({ port }, { from, quota }))();
  }),
);
