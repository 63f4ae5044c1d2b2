import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import type { SeekResult } from '../../src/log/seek/types.ts';
import {
  bothFlavors,
  createTable,
  dump,
  insertRows,
  isCommit,
  type Position,
  type Relay,
  type Server,
  startRelay,
  startServers,
  until,
} from '../support/index.ts';

const OFFSETS = [100, 300, 50, 400];
const RESTORED = '11111111-1111-1111-1111-111111111111:1-9';
const BASE = 1_700_000_000;

describe.each(await bothFlavors())('seeking in a log of %s whose clients forged the time', (kind) => {
  let master: Server;
  let replica: Server;
  let relay: Relay;
  /** For each of OFFSETS: where its transaction starts, the state there, and the real time just before it. */
  const before: (Position & { gtids: string; clock: string })[] = [];

  beforeAll(async () => {
    [master, replica] = (await startServers(kind, 2)) as [Server, Server];
    await master.query(`SET TIMESTAMP = ${BASE}`);
    await createTable(master);
    for (const offset of OFFSETS) {
      await master.query('FLUSH BINARY LOGS');
      // Commit times have milliseconds, so each transaction gets one of its own.
      const previous = Date.now();
      await until(() => Date.now() > previous);
      const [gtids, clock] = [await master.gtidState(), new Date().toISOString()];
      await master.run(`SET TIMESTAMP = ${BASE + offset}`, `INSERT INTO d.t (id) VALUES (${offset})`);
      const { file } = await master.position();
      const events = await master.query(`SHOW BINLOG EVENTS IN '${file}'`);
      before.push({ file, offset: events.find((event) => event.Event_type === 'Gtid')!.Pos, gtids, clock });
    }
    await master.query('SET TIMESTAMP = DEFAULT');
    relay = await startRelay({ source: master });
    await relay.catchUpWith(master);
  });

  async function seek(request: Record<string, string>): Promise<SeekResult> {
    const response = await relay.fetch(`/api/seek?${new URLSearchParams(request).toString()}`);
    expect(response.status).toBe(200);
    return (await response.json()) as SeekResult;
  }

  const pointBefore = (index: number) => {
    const { file, offset, gtids } = before[index]!;
    return { file, position: offset, gtidState: gtids };
  };
  /** A time whose first transaction is the second. */
  const secondsTime = () => (kind === 'mariadb' ? String(BASE + 200) : before[1]!.clock);

  if (kind === 'mariadb') {
    test('"from" misses nothing later, and "until" reports the straggler', async () => {
      const stragglers = [{ file: before[2]!.file, position: before[2]!.offset }];
      for (const [offset, index] of [
        [200, 1],
        [60, 0],
      ] as const) {
        expect(await seek({ time: String(BASE + offset) })).toMatchObject(pointBefore(index));
        expect(await seek({ until: String(BASE + offset) })).toMatchObject({ ...pointBefore(index), stragglers });
      }
    });
  } else {
    test('it goes by the commit time, which no client can forge', async () => {
      for (const [index, { clock }] of before.entries()) {
        expect(await seek({ until: clock })).toMatchObject({ ...pointBefore(index), stragglers: [] });
      }
    });
  }

  test('a GTID and a position lead to each other', async () => {
    const { file, offset } = before[2]!;
    const byPosition = await seek({ position: `${file}:${offset + 50}` });
    expect(byPosition).toMatchObject(pointBefore(2));
    const { stdout } = await relay.cli('seek', '--gtid', ` ${byPosition.next?.gtid?.toUpperCase()}\n`, '--json');
    expect(JSON.parse(stdout)).toMatchObject(pointBefore(2));
  });

  test.each(['statement', 'gtidStatement'] as const)('a real replica obeys the %s', async (form) => {
    const forget = kind === 'mariadb' ? "RESET MASTER; SET GLOBAL gtid_slave_pos = ''" : 'RESET BINARY LOGS AND GTIDS';
    await replica.stopReplica();
    await replica.run('RESET REPLICA', 'DROP DATABASE IF EXISTS d');
    await createTable(replica);
    await replica.query(forget);
    const word = kind === 'mariadb' ? 'MASTER' : 'SOURCE';
    const change = kind === 'mariadb' ? 'CHANGE MASTER' : 'CHANGE REPLICATION SOURCE';
    await replica.query(`${change} TO ${word}_USER='repl', ${word}_PASSWORD='secret'`);

    await replica.query((await seek({ time: secondsTime() }))[form]!);
    await replica.query((await seek({ until: kind === 'mariadb' ? String(BASE + 400) : before[3]!.clock }))[form]!);
    await until(async () => {
      const { Slave_SQL_Running, Exec_Master_Log_Pos } = await replica.replicaStatus();
      return Slave_SQL_Running === 'No' && Exec_Master_Log_Pos > 4;
    });
    expect(await replica.column('SELECT id FROM d.t ORDER BY id')).toEqual([50, 300]);
  });

  test.runIf(process.platform === 'linux')('many readers find the end of a large file without a scan', async () => {
    await insertRows(master, 200, 200_000);
    const gtids = await master.gtidState();
    await insertRows(master);
    await relay.catchUpWith(master);
    const bytesRead = () => Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${relay.child?.pid}/io`, 'utf8'))?.[1]);
    const [atStart, { offset: fileSize }] = [bytesRead(), await master.position()];

    const readers = Array.from({ length: 50 }, () => dump(relay, { gtids }));
    const [streams, metrics] = await Promise.all([Promise.all(readers), relay.metrics(), seek({ time: 'now' })]);
    expect(streams.map(({ events }) => events.filter(isCommit).length)).toEqual(Array(50).fill(1));
    expect(Object.keys(metrics).some((name) => name.startsWith('binrelay_'))).toBe(true);
    expect(bytesRead() - atStart).toBeLessThan(2 * fileSize);
  });

  test.runIf(kind !== 'mariadb')('the state includes what the source got from a backup', async () => {
    await master.query(`SET GLOBAL gtid_purged = '+${RESTORED}'`);
    const own = await startRelay({ source: master });
    await own.catchUpWith(master);
    const { stdout } = await own.cli('seek', '--time', secondsTime(), '--json');
    expect(JSON.parse(stdout).gtidState.split(',').sort()).toEqual([before[1]!.gtids, RESTORED].sort());
  });
});
