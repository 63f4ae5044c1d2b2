import assert from 'node:assert/strict';
import { assertSameFiles } from './converge.ts';
import { dump } from './dump-client.ts';
import { FaultyDisk } from './faulty-disk.ts';
import { startForwarder } from './forwarder.ts';
import { createTable, startLoad } from './load.ts';
import { type Relay, type RelayOptions, startRelay } from './relay.ts';
import { type Server, startServer } from './server.ts';
import type { ServerKind } from './server-kinds.ts';
import { until } from './until.ts';

const WRITERS = 16;

export const LINK_KINDS = [false, true].flatMap((tls) => [false, true].map((compressed) => ({ tls, compressed })));

export async function startSemiSyncMaster(kind: ServerKind): Promise<Server> {
  const master = await startServer(kind, { tls: true });
  await createTable(master);
  await master.enableSemiSyncMaster();
  return master;
}

export async function startAcknowledging(master: Server, options: RelayOptions = {}): Promise<Relay> {
  const relay = await startRelay({ source: master, ...options, flags: ['--semi-sync', ...(options.flags ?? [])] });
  await until(async () => (await relay.status()).source.semiSync === 'active');
  return relay;
}

/** Demands that the work waited for an acknowledgement at least that often, and always got it. */
export async function assertAcknowledged(master: Server, waits: number, work: () => Promise<unknown>): Promise<void> {
  const before = await master.semiSyncStatus();
  await work();
  const after = await master.semiSyncStatus();
  assert.deepEqual([after.status, after.no_tx], ['ON', before.no_tx]);
  assert.ok(
    Number(after.yes_tx) - Number(before.yes_tx) >= waits,
    `yes_tx went from ${before.yes_tx} to ${after.yes_tx}`,
  );
}

export function assertLoadAcknowledged(master: Server, commits: number): Promise<void> {
  // MySQL waits once for each group of commits.
  return assertAcknowledged(master, master.flavor === 'mysql' ? commits / WRITERS : commits, async () => {
    const load = await startLoad(master, { writers: WRITERS, pauseMs: 0 });
    await load.commits(commits);
    await load.stop();
  });
}

/** That many commits pass with no reconnect. Then the link is cut while more wait, and those pass too. */
export async function assertAcknowledgesOver(
  master: Server,
  { tls, compressed }: (typeof LINK_KINDS)[number],
  commits: number,
): Promise<void> {
  const link = await startForwarder(master, { jitterMs: 1 });
  const source = `${link.url}?ssl-mode=${tls ? 'required' : 'disabled'}`;
  const relay = await startAcknowledging(master, { source, flags: compressed ? ['--compress'] : [] });

  await assertLoadAcknowledged(master, commits);
  const status = (await relay.status()).source;
  assert.deepEqual([status.tls, status.compressed, status.counters.connects], [tls, compressed, 1]);

  link.cutAfter(3000);
  await assertLoadAcknowledged(master, 200);
  assert.equal(link.cuts, 1);
  await assertSameFiles(master, relay);
}

/** The ids of the rows of d.t that the relay serves. */
export async function servedIds(relay: Relay): Promise<Set<number>> {
  const idOffset = { 23: 30, 30: 32 } as Record<number, number>; // By type of Write_rows event.
  const { events, end } = await dump(relay);
  assert.equal(end, 'eof');
  return new Set(
    events.filter(({ type }) => type in idOffset).map(({ type, bytes }) => bytes.readUIntLE(idOffset[type]!, 6)),
  );
}

/** Kills the master under load while the relay loses power, that many times. Returns the confirmed commits checked. */
export async function assertSurvivesDeaths(kind: ServerKind, deaths: number): Promise<number> {
  const master = await startSemiSyncMaster(kind);
  const disk = new FaultyDisk();
  const relay = await startAcknowledging(master, disk.relayOptions);
  let checked = 0;
  for (let death = 0; death < deaths; death++) {
    if (death > 0) {
      await master.start();
      await master.enableSemiSyncMaster();
    }
    const load = await startLoad(master, { writers: 8, pauseMs: 0 });
    await load.commits(40);
    if (death % 2 === 1) await master.query('FLUSH BINARY LOGS');
    await load.commits(1 + ((death * 13) % 60));
    await Promise.all([master.crash(), disk.losePower(relay)]);
    await load.stop();

    await relay.start();
    const served = await servedIds(relay);
    assert.deepEqual(
      load.committed.filter((id) => !served.has(id)),
      [],
      'Confirmed commits are not served',
    );
    checked += load.committed.length;
  }
  return checked;
}
