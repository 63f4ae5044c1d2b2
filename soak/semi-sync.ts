import { type ServerKind, scoped } from '../test/support/index.ts';
import {
  assertAcknowledgesOver,
  assertSurvivesDeaths,
  LINK_KINDS,
  startSemiSyncMaster,
} from '../test/support/semi-sync.ts';

const COMMITS = 10_000;

export async function runSemiSync(kind: ServerKind, deaths: number): Promise<void> {
  const master = await startSemiSyncMaster(kind);
  for (const link of LINK_KINDS) {
    await scoped(() => assertAcknowledgesOver(master, link, COMMITS));
    console.log(`${kind}: ${COMMITS} commits acknowledged with TLS ${link.tls} and compression ${link.compressed}`);
  }
  const checked = await assertSurvivesDeaths(kind, deaths);
  console.log(`${kind}: after ${deaths} deaths of master and relay, all ${checked} confirmed commits were served`);
}
