import { join } from 'node:path';
import type { Logger } from 'pino';
import { type Disk, readWhole, replaceFile, unlessMissing } from '../disk.ts';
import type { Log } from '../log.ts';
import type { SourceInfo, TimelineRecord } from '../metadata.ts';
import { Slots } from '../slots.ts';
import type { ArchiveAccess } from './archive-file.ts';
import { unlessLost } from './errors.ts';
import { countExpired, type Entry, entriesOf, mergeHistories, readHistories } from './history.ts';
import { type Manifest, readManifest } from './manifest.ts';
import { requireKeyOf } from './membership.ts';
import type { ObjectStore } from './stores/object-store.ts';

/** The archive's history, as far back as it has no hole. */
export interface ArchivedLog {
  source: SourceInfo;
  timelines: { record: TimelineRecord; files: Manifest[] }[];
}

/** Exists while a log is being filled from the archive, and so holds nothing else. */
const markerPath = (dataDir: string): string => join(dataDir, 'adopting');

/** `onAnswer` is called once the store has shown that it works, before the part that grows with the archive. */
export async function readArchivedLog(
  { store, keyring }: ArchiveAccess,
  logger: Logger,
  onAnswer?: () => void,
): Promise<ArchivedLog | undefined> {
  const histories = await readHistories(store, (key) => logger.error({ key }, 'a history in the archive is damaged'));
  onAnswer?.();
  const history = mergeHistories(histories);
  if (!history) return undefined;
  const entries = entriesOf(history);
  const expired = countExpired(
    entries.map(({ id }) => id),
    histories,
  );
  const manifests = [...Array<undefined>(expired), ...(await readManifests(store, entries.slice(expired)))];
  const end = manifests.findLastIndex(Boolean) + 1;
  if (end === 0) return undefined;
  const start = manifests.slice(0, end).lastIndexOf(undefined) + 1;
  if (manifests.slice(0, start).some(Boolean)) {
    logger.error({ file: entries[start - 1]!.name }, 'the archive lacks a file; the history before it is left out');
  }

  const timelines: ArchivedLog['timelines'] = [];
  let offset = 0;
  for (const { record, files } of history.timelines) {
    if (offset >= end) break;
    const purgedThrough = files.slice(0, Math.max(0, start - offset)).at(-1)?.name ?? record.purgedThrough;
    const kept = manifests.slice(Math.max(start, offset), Math.min(end, offset + files.length)) as Manifest[];
    for (const manifest of kept) requireKeyOf(manifest, keyring);
    timelines.push({ record: { ...record, purgedThrough }, files: kept });
    offset += files.length;
  }
  return { source: history.source, timelines };
}

/** Fills an empty log. Only summaries are written: indexes and bytes are read from the archive when they are needed. */
export async function adoptArchivedLog(log: Log, archived: ArchivedLog): Promise<void> {
  const { disk, dataDir } = log;
  await replaceFile(disk, markerPath(dataDir), Buffer.alloc(0));
  for (const { record, files } of archived.timelines) {
    const timeline = await log.beginTimeline(record);
    const writes = new Slots(16);
    await Promise.all(files.map(({ summary }) => writes.run(() => timeline.adopt(summary))));
  }
  if (!log.source) await log.rememberSource(archived.source);
  await disk.remove(markerPath(dataDir));
  await disk.syncDirectory(dataDir);
  log.emit('advance');
}

/** Undefined for each file that the archive lacks. */
export function readManifests(store: ObjectStore, entries: Entry[]): Promise<(Manifest | undefined)[]> {
  const requests = new Slots(48);
  return Promise.all(
    entries.map(({ id, receipt }) => requests.run(async () => receipt && unlessLost(readManifest(store, id)))),
  );
}

async function timelineFiles(disk: Disk, dataDir: string): Promise<string[]> {
  const root = join(dataDir, 'timelines');
  const paths: string[] = [];
  for (const number of (await unlessMissing(disk.list(root))) ?? []) {
    if (!/^\d+$/.test(number)) continue;
    for (const name of await disk.list(join(root, number))) paths.push(join(root, number, name));
  }
  return paths;
}

/** Whether the data directory has no history of its own. It need not exist. */
export async function isBlank(disk: Disk, dataDir: string): Promise<boolean> {
  return (
    (await readWhole(disk, markerPath(dataDir))) !== undefined || (await timelineFiles(disk, dataDir)).length === 0
  );
}

/** Undoes an adoption that a crash cut short. Call it under the lock, before the timelines are opened. */
export async function discardPartialAdoption(disk: Disk, dataDir: string): Promise<void> {
  if (!(await readWhole(disk, markerPath(dataDir)))) return;
  const paths = await timelineFiles(disk, dataDir);
  for (const path of paths) await disk.remove(path);
  for (const directory of new Set(paths.map((path) => join(path, '..')))) await disk.syncDirectory(directory);
  await disk.remove(markerPath(dataDir));
  await disk.syncDirectory(dataDir);
}
