/** Gives a log that has files of its own the older ones that only the archive knows of. */
import type { Log } from '../log.ts';
import type { Timeline } from '../timeline.ts';
import { countExpired, type Entry, entriesOf, type History, mergeHistories } from './history.ts';
import { fileId, stemOf } from './manifest.ts';
import { readManifests } from './restore.ts';
import type { ObjectStore } from './stores/object-store.ts';

/** Returns the number of files added. */
export async function completeLog(store: ObjectStore, log: Log, histories: History[]): Promise<number> {
  const own = histories.find(({ relay }) => relay === log.identity.uuid);
  return (own ? await adoptLost(store, log, own) : 0) + (await adoptEarlier(store, log.timelines[0]!, histories));
}

/** A file's index is the only local trace of it once its bytes are in the archive, and an index can be lost. */
async function adoptLost(store: ObjectStore, log: Log, own: History): Promise<number> {
  let count = 0;
  for (const [n, { record, files }] of own.timelines.entries()) {
    const timeline = log.timelines[n];
    if (timeline?.origin.serverId !== record.origin.serverId) continue;
    const present = new Set(timeline.files.map(({ name }) => name));
    const isLost = ({ name }: Entry): boolean =>
      !present.has(name) &&
      !timeline.isPurged(name) &&
      // What follows the newest file is mirrored from the source.
      (timeline !== log.current || timeline.compareNames(name, timeline.newest?.name ?? '') < 0);
    for (const manifest of await readManifests(store, files.filter(isLost))) {
      if (!manifest) continue;
      await timeline.adopt(manifest.summary);
      count++;
    }
  }
  return count;
}

/** For a relay that began with the source's oldest file because it had no archive, or could not read it. */
async function adoptEarlier(store: ObjectStore, timeline: Timeline, histories: History[]): Promise<number> {
  const merged = mergeHistories(histories);
  const found = merged && timeline.record.value.purgedThrough === null ? filesBefore(timeline, merged) : undefined;
  if (!found) return 0;
  const ids = entriesOf(merged!).map(({ id }) => id);
  const expired = new Set(ids.slice(0, countExpired(ids, histories)));
  const manifests = await readManifests(
    store,
    found.files.filter(({ id }) => !expired.has(id)),
  );
  const unbroken = manifests.slice(manifests.lastIndexOf(undefined) + 1).map((manifest) => manifest!.summary);
  // After a reset, a file of the right name may belong to another history.
  const last = unbroken.at(-1);
  if (!last || !(found.isShared || timeline.flavor.parseState(last.endState).equals(timeline.files[0]!.startState)))
    return 0;
  await timeline.record.update(({ baseNames }) => ({
    firstFile: unbroken[0]!.name,
    baseNames: [...new Set([...found.record.baseNames, ...baseNames])],
  }));
  // Newest first, so that neither a reader nor a crash finds a hole.
  for (const summary of unbroken.toReversed()) await timeline.adopt(summary);
  return unbroken.length;
}

type Earlier = History['timelines'][number] & { isShared: boolean };

/** The archived timeline that has the oldest file, or else ends just before it, up to that file. */
function filesBefore({ files: [oldest], origin }: Timeline, { timelines }: History): Earlier | undefined {
  if (!oldest || oldest.summary.format === '') return undefined;
  const stem = stemOf(fileId(oldest));
  for (const { record, files } of timelines) {
    const shared = files.findIndex(({ id }) => stemOf(id) === stem);
    if (shared >= 0) return { record, files: files.slice(0, shared), isShared: true };
  }
  const last = timelines.at(-1)!;
  const adjoins = last.record.origin.serverId === origin.serverId && last.files.at(-1)?.next === oldest.name;
  return adjoins ? { ...last, isShared: false } : undefined;
}
