import { blockAt } from '../../log/block.ts';
import type { Log } from '../../log/log.ts';
import type { LogFile } from '../../log/log-file.ts';
import type { DumpRequest } from '../../wire/replication.ts';
import type { DumpClient } from './dump-client.ts';
import type { Outlet } from './outlet.ts';
import type { Pause } from './pause.ts';
import type { Reader } from './reader.ts';
import type { ReaderStatus } from './status.ts';

/** One connection's dump, from its command to its close. */
export interface Dump {
  readonly request: DumpRequest;
  readonly client: DumpClient;
  readonly pause: Pause;
  readonly outlet: Outlet;
  readonly connectedAt: number;
  byGtid: boolean;
  replicaKey?: string;
  reader?: Reader;
}

/** How long ago the relay stored the first byte that a reader lacks. */
function lagSeconds({ feed, caughtUpAt }: Reader): number {
  const { file, offset } = feed!;
  const blocks = file.cachedBlocks;
  const storedAt =
    (offset < file.size ? blockAt(blocks ?? [], offset)?.storedAt : undefined) ?? file.summary.sealedAt ?? Date.now();
  // A block fills slowly on a quiet master, so its age says little of a reader that had all of it a moment ago.
  return Math.max(0, Math.min(Date.now() - storedAt, performance.now() - caughtUpAt)) / 1000;
}

export function describeDumps(log: Log, dumps: Iterable<Dump>): ReaderStatus[] {
  const bytesFrom = new Map<LogFile, number>();
  log.files.reduceRight((after, file) => bytesFrom.set(file, after + file.size).get(file)!, 0);

  return Array.from(dumps, ({ request, client, outlet, reader, byGtid, connectedAt }) => {
    const feed = reader?.feed;
    const lagBytes = feed ? Math.max(0, (bytesFrom.get(feed.file) ?? 0) - feed.offset) : 0;
    return {
      connectionId: client.connectionId,
      user: client.user,
      address: client.address,
      serverId: request.serverId,
      uuid: client.userVariable('replica_uuid') ?? client.userVariable('slave_uuid') ?? null,
      reportedHost: client.registration?.host ?? null,
      reportedPort: client.registration?.port ?? null,
      mode: byGtid ? 'gtid' : 'position',
      state: reader?.state ?? 'starting',
      timeline: feed?.file.timeline.number ?? null,
      position: feed ? { file: feed.file.name, offset: feed.offset } : null,
      lagBytes,
      lagSeconds: lagBytes > 0 ? lagSeconds(reader!) : 0,
      sentBytes: outlet.sentBytes,
      tls: client.tls,
      compression: client.compression,
      view: client.rules ?? null,
      connectedAt,
    };
  });
}
