import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  assertSameFiles,
  converge,
  createTable,
  FaultyDisk,
  isRunning,
  type Server,
  type ServerKind,
  showOnFailure,
  startForwarder,
  startLoad,
  startRelay,
  startServers,
  workloadsFor,
} from '../test/support/index.ts';

export interface SoakOptions {
  minutes: number;
  kills: number;
  seed: number;
}

/** Numbers below a bound, from the Park-Miller generator. */
function randomSource(seed: number): (bound: number) => number {
  let state = (Math.floor(seed) % 2147483646) + 1;
  return (bound) => {
    state = (state * 48271) % 2147483647;
    return state % bound;
  };
}

/** Random faults under load, until both the time and the number of kills are reached; then everything must be equal. */
export async function runFaults(kind: ServerKind, { minutes, kills, seed }: SoakOptions): Promise<void> {
  const random = randomSource(seed);
  // With MySQL's default lock mode, a statement-format LOAD DATA beside other inserts gets other ids on a replica.
  const flags = ['--max-binlog-size=1M', '--innodb-autoinc-lock-mode=1'];
  const [master, byGtid, byPosition] = (await startServers(kind, 3, { flags })) as [Server, Server, Server];
  const replicas = [byGtid, byPosition];
  for (const replica of replicas) {
    showOnFailure(
      () =>
        `A replica's last errors:\n${replica.logs
          .match(/.*\[ERROR\].*/g)
          ?.slice(-4)
          .join('\n')}`,
    );
  }
  await createTable(master);
  const upstream = await startForwarder(master);
  const disk = new FaultyDisk();
  const relay = await startRelay({ source: upstream, ...disk.relayOptions });
  const downstream = await startForwarder(relay);
  await byGtid.follow(downstream, { by: 'gtid' });
  await byPosition.follow(downstream, { by: 'position' });
  const load = await startLoad(master, { writers: 4, pauseMs: 30, rowBytes: 500 });
  const workloads = Object.values(workloadsFor(kind));

  const restartRelay = () => relay.start({ flags: random(2) ? ['--compress'] : [] });
  const forAWhile = async (begin: () => unknown, end: () => unknown) => {
    begin();
    await sleep(random(1000));
    end();
  };

  /** Each fault with its weight. */
  const faults: Record<string, [number, () => unknown]> = {
    'kill -9': [24, () => relay.crash().then(restartRelay)],
    'kill -9 while starting': [
      4,
      async () => {
        await relay.crash();
        await relay.start({ waitFor: 'nothing' });
        await sleep(random(800));
        await relay.crash();
        await restartRelay();
      },
    ],
    'power loss': [4, () => disk.losePower(relay).then(restartRelay)],
    'full disk': [
      2,
      () =>
        forAWhile(
          () => disk.fail('write', 'ENOSPC'),
          () => disk.heal(),
        ),
    ],
    'failing fsync': [
      2,
      () =>
        forAWhile(
          () => disk.fail('sync', 'EIO'),
          () => disk.heal(),
        ),
    ],
    'cut upstream': [8, () => upstream.cutAfter(random(20_000))],
    'cut downstream': [8, () => downstream.cutAfter(random(20_000))],
    'paused reader': [
      4,
      () => {
        const { child } = replicas[random(2)]!;
        return forAWhile(
          () => child?.kill('SIGSTOP'),
          () => child?.kill('SIGCONT'),
        );
      },
    ],
    'master crash': [1, () => master.crash().then(() => master.start())],
    'master restart': [
      1,
      async () => {
        upstream.refusing = true; // MySQL is slow to shut down while a dump is open.
        upstream.cut();
        await master.stop();
        upstream.refusing = false;
        await master.start();
      },
    ],
    'special statements': [6, () => workloads[random(workloads.length)]!(master)],
    // Without pauses in the faults, the replicas would hardly ever be connected when one comes.
    'catching up': [12, () => Promise.all(replicas.map((replica) => replica.catchUpWith(master)))],
  };
  const urn = Object.entries(faults).flatMap(([name, [weight]]) => Array<string>(weight).fill(name));

  const counts: Record<string, number> = {};
  const killed = () =>
    (counts['kill -9'] ?? 0) + 2 * (counts['kill -9 while starting'] ?? 0) + (counts['power loss'] ?? 0);
  const deadline = Date.now() + minutes * 60_000;
  for (let step = 1; Date.now() < deadline || killed() < kills; step++) {
    const name = urn[random(urn.length)]!;
    await faults[name]![1]();
    counts[name] = (counts[name] ?? 0) + 1;
    await sleep(random(200));
    assert.ok(isRunning(relay.child), `The relay exited by itself after "${name}"`);
    if (step % 25 === 0) console.log(`${kind}: ${step} steps, ${killed()} kills, ${load.committed.length} commits`);
  }

  await load.stop();
  await converge(master, ...replicas);
  await assertSameFiles(master, relay);
  const summary = Object.entries(counts).map(([name, count]) => `${count} x ${name}`);
  console.log(`${kind}: ${summary.join(', ')}`);
  console.log(
    `${kind}: after ${killed()} kills and ${load.committed.length} commits, checksums are equal and ${(await master.binaryLogs()).length} files identical`,
  );
}
