import {
  assertSameFiles,
  converge,
  firstAvailableServer,
  type Relay,
  type Server,
  startLoad,
  startRelay,
  startServers,
  untilInterrupted,
} from '../test/support/index.ts';

const step = (text: string) => console.log(`\n> ${text}`);

async function showProgress(master: Server, relay: Relay, replicas: Server[]): Promise<void> {
  const rows = (server: Server) => server.value('SELECT COUNT(*) FROM d.t').catch(() => 0);
  // From the end of the chain backwards, or a replica would seem to be ahead of its master.
  const applied = (await Promise.all(replicas.map(rows))).join(' and ');
  const { file, offset } = await relay.position();
  console.log(`  master ${await rows(master)} rows -> relay ${file}:${offset} -> replicas ${applied} rows`);
}

export async function runReplicationDemo({ once, server }: { once?: boolean; server?: string }): Promise<void> {
  const kind = await firstAvailableServer(server);
  step(`Starting three throw-away ${kind} servers`);
  const [master, byGtid, byPosition] = (await startServers(kind, 3)) as [Server, Server, Server];
  const replicas = [byGtid, byPosition];

  step(`binrelay serve --source ${master.url}`);
  const relay = await startRelay({ source: master });

  step('Pointing one replica at the relay by GTID and one by file and position');
  await byGtid.follow(relay, { by: 'gtid' });
  await byPosition.follow(relay, { by: 'position' });

  step('Writing to the master');
  const load = await startLoad(master, { writers: 4 });
  for (let round = 1; round <= 5; round++) {
    await load.commits(400);
    await showProgress(master, relay, replicas);
    if (round === 2) await master.query('FLUSH BINARY LOGS');
    if (round === 3) {
      step('Killing the relay with SIGKILL and starting it again');
      await relay.crash();
      await relay.start();
    }
  }
  await load.stop();

  step('Comparing');
  await converge(master, ...replicas);
  await assertSameFiles(master, relay);
  for (const [name, member] of Object.entries({
    master,
    'replica by GTID': byGtid,
    'replica by position': byPosition,
  })) {
    console.log(
      `  ${name.padEnd(20)} CHECKSUM TABLE ${(await member.checksums())['d.t']}  GTIDs ${await member.gtidState()}`,
    );
  }
  console.log("  The checksums are equal, and the relay's files are the master's, byte for byte.");
  console.log(`\nStatus page  ${relay.adminUrl}/\nMetrics      ${relay.adminUrl}/metrics\nRelay        ${relay.url}`);
  if (once) return;

  await startLoad(master, { pauseMs: 20 });
  console.log('\nStill writing. Press Ctrl-C to stop everything.');
  await untilInterrupted();
}
