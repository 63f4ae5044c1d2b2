import {
  createTable,
  type Relay,
  type RelayOptions,
  type Server,
  type ServerKind,
  startRelay,
  startServer,
} from '../test/support/index.ts';
import { History, type HistoryOptions } from './history.ts';
import { MB } from './measure.ts';
import { recordingOf, SEED_SERVER_ID, type Shape } from './shapes.ts';

/** The relay's default. */
export const CACHE_BYTES = 128 << 20;
const INGEST_TIMEOUT_MS = 600_000;

export interface Site {
  master: Server;
  relay: Relay;
  history: History;
}

/** A relay that has caught up with the master. */
export async function startFilledRelay(master: Server, options: RelayOptions = {}): Promise<Relay> {
  const relay = await startRelay({ source: master, ...options });
  await relay.catchUpWith(master, INGEST_TIMEOUT_MS);
  return relay;
}

/** A master with binlogs of one shape, and a relay with default settings that has them all. */
export async function startSite(
  kind: ServerKind,
  shape: Shape,
  options: Partial<HistoryOptions> & { bytes: number },
): Promise<Site> {
  const history = new History(kind, await recordingOf(kind, shape), { fileBytes: 16 * MB, origins: 1, ...options });
  const master = await startServer(kind, {
    serverId: SEED_SERVER_ID,
    tls: true,
    flags: ['--max-connections=6000', '--back-log=2000', '--connect-timeout=120'],
    prepare: (dataDir) => history.writeTo(dataDir),
  });
  await createTable(master);
  const nodeFlags = ['--import', new URL('turn-probe.js', import.meta.url).href];
  return { master, history, relay: await startFilledRelay(master, { nodeFlags }) };
}
