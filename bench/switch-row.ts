import {
  converge,
  createTable,
  insertRows,
  isCommit,
  openDump,
  scoped,
  startRelay,
  startServers,
} from '../test/support/index.ts';
import { MB, median, milliseconds } from './measure.ts';
import type { BenchRow, Context, Result } from './row.ts';

const ROW_BYTES = 10_000;
const ROWS_PER_INSERT = 100;

/** From starting `binrelay switch-source` until a connected GTID reader has the new master's first commit. */
async function switchMilliseconds({ kind }: Context, fileBytes: number): Promise<number> {
  const [master, successor] = await startServers(kind, 2);
  const relay = await startRelay({ source: master! });
  await successor!.follow(relay);
  await createTable(master!);
  const rows = Array(ROWS_PER_INSERT).fill(`(REPEAT('x', ${ROW_BYTES}))`).join();
  for (let bytes = 0; bytes < fileBytes; bytes += ROWS_PER_INSERT * ROW_BYTES) {
    await master!.query(`INSERT INTO d.t (v) VALUES ${rows}`);
  }
  await converge(master!, successor!);
  const reader = await openDump(relay, { gtids: await master!.gtidState(), follow: true });
  await master!.crash();
  await successor!.stopReplica();
  await insertRows(successor!);

  return milliseconds(async () => {
    const switching = relay.cli('switch-source', successor!.url);
    const failure = switching.then(({ code, stdout, stderr }) => {
      if (code !== 0) throw new Error(`The switch failed: ${stdout}${stderr}`);
      return new Promise(() => {});
    });
    await Promise.race([reader.readUntil(isCommit), failure]);
  });
}

export const switchRow: BenchRow = {
  name: 'switch',
  async run(context) {
    const work = (megabytes: number) =>
      `Switch to a new master with ${megabytes} MB in its file, until its first commit`;
    const small: number[] = [];
    for (let round = 0; round < context.rounds; round++)
      small.push(await scoped(() => switchMilliseconds(context, MB)));
    const large = Math.ceil(250 * context.scale);
    return [
      { work: work(1), unit: 'ms', better: 'lower', relay: median(small), limit: 1000 },
      { work: work(large), unit: 'ms', better: 'lower', relay: await switchMilliseconds(context, large * MB) },
    ] satisfies Result[];
  },
};
