import { pino } from 'pino';
import type { AdminOptions } from '../../src/admin/options.ts';
import { startAdmin } from '../../src/admin/server.ts';
import type { RelayStatus } from '../../src/admin/status.ts';
import type { ReaderStatus } from '../../src/downstream/dump/status.ts';
import { type DownstreamStatus, LOGIN_FAILURES, REFUSALS } from '../../src/downstream/status.ts';
import type { SyncJobStatus } from '../../src/sync/status.ts';
import { onCleanup, scratchDirectory } from '../support/cleanup.ts';

// States that would take a thousand servers or a failing disk to reach. Scenarios cover the real relay.

const END = { file: 'bin.000002', offset: 5000 };
const zeros = (keys: readonly string[]) => Object.fromEntries(keys.map((key) => [key, 0]));

export function reader(serverId: number, changes: Partial<ReaderStatus> = {}): ReaderStatus {
  return {
    connectionId: serverId,
    user: 'repl',
    address: '127.0.0.1',
    serverId,
    uuid: null,
    reportedHost: `replica-${serverId}`,
    reportedPort: 3306,
    mode: 'gtid',
    state: 'live',
    timeline: 1,
    position: END,
    lagBytes: 0,
    lagSeconds: 0,
    sentBytes: 100,
    tls: false,
    compression: 'none',
    view: null,
    connectedAt: Date.now(),
    ...changes,
  };
}

export function relayStatus(readers = [reader(1)]): Required<RelayStatus> {
  return {
    role: 'relay',
    source: {
      state: 'streaming',
      host: 'db1',
      port: 3306,
      user: 'repl',
      serverId: 1,
      serverUuid: null,
      version: '8.4.2',
      isRelay: false,
      chain: [],
      reachesMaster: true,
      tls: true,
      compressed: false,
      semiSync: 'active',
      lagSeconds: 0,
      received: END,
      catchUp: null,
      connectedAt: Date.now(),
      error: null,
      counters: { wireBytes: 15_100, connects: 1, failures: 0, acknowledgements: 10, switches: 0 },
    },
    log: {
      dataDir: '/data',
      serverId: 99,
      serverUuid: '',
      flavor: 'mysql',
      served: END,
      durable: END,
      gtidState: '',
      gtidPurged: '',
      bytes: 15_000,
      localBytes: 5000,
      timelines: [
        {
          number: 1,
          serverId: 1,
          serverUuid: null,
          files: [
            {
              name: 'bin.000001',
              size: 10_000,
              local: false,
              minTime: 1_700_000_000_000,
              maxTime: 1_700_000_060_000,
              sealedAt: 1_700_000_060_000,
            },
            { name: 'bin.000002', size: 5000, local: true, minTime: null, maxTime: null, sealedAt: null },
          ],
        },
      ],
      writeError: null,
      counters: {
        bytesIn: 15_000,
        transactionsIn: 30,
        outOfOrderTransactions: 0,
        maxDisorderSeconds: 0,
        damagedBlocks: 0,
        repairedBlocks: 0,
      },
    },
    dumps: {
      readers,
      cache: { bytes: 15_000, budgetBytes: 128e6, hits: 9, misses: 1 },
      counters: { bytesOut: 45_000, wireBytesOut: 46_000, transactionsOut: 90, started: 3, refused: 0, evicted: 0 },
    },
    downstream: {
      listen: '127.0.0.1:3307',
      connections: readers.length,
      passThroughConnections: 0,
      logins: 3,
      loginFailures: zeros(LOGIN_FAILURES) as DownstreamStatus['loginFailures'],
      refusals: zeros(REFUSALS) as DownstreamStatus['refusals'],
      recentLoginFailures: [{ at: Date.now(), user: 'repl', address: '127.0.0.2', reason: 'password' }],
    },
    heldAccounts: [],
    retention: {
      policy: { maxAgeMs: 7 * 86_400_000, readerGraceMs: 86_400_000 },
      localBytes: 5000,
      diskFreeBytes: 60e9,
      diskTotalBytes: 100e9,
      diskFullInSeconds: null,
      diskWarning: null,
      spared: null,
      purgedFiles: 1,
      purgedBytes: 10_000,
      forcedPurges: 0,
      readers: readers.map(({ user, serverId }) => ({
        reader: `${user}/${serverId}`,
        user,
        serverId,
        connected: true,
        file: END.file,
        strandedInSeconds: 600_000,
      })),
    },
    archive: {
      url: 's3://bucket/db1',
      files: 1,
      bytes: 10_000,
      storedBytes: 4000,
      backlogFiles: 0,
      backlogBytes: 0,
      backlogSeconds: 0,
      uploadedBytes: 4000,
      readBytes: 0,
      failures: 0,
      conflicts: 0,
      error: null,
    },
  };
}

export function syncJob(name: string, changes: Partial<SyncJobStatus> = {}): SyncJobStatus {
  return {
    name,
    from: 'repl@db-a:3306',
    to: 'sync@db-b:3306',
    marker: 'ccw',
    state: 'streaming',
    position: END,
    lagSeconds: 0,
    pendingXa: 0,
    copy: null,
    error: null,
    transactionsApplied: 1200,
    transactionsSkipped: 800,
    rowsApplied: 3000,
    rowsCopied: 0,
    ddlApplied: 1,
    conflicts: 0,
    reconnects: 0,
    ...changes,
  };
}

export async function serveAdmin(options: Partial<AdminOptions> = {}) {
  const admin = await startAdmin({
    listen: { host: '127.0.0.1', port: 0 },
    dataDir: scratchDirectory(),
    version: '1.2.3',
    logger: pino({ level: 'silent' }),
    status: () => relayStatus(),
    whyNotReady: () => undefined,
    ...options,
  });
  onCleanup(() => admin.close());
  return admin;
}
