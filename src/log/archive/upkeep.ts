import { Slots } from '../slots.ts';
import { type ArchiveAccess, verify } from './archive-file.ts';
import { isLost, missing, unlessLost } from './errors.ts';
import { countExpired, entriesOf, type History, mergeHistories, readHistories } from './history.ts';
import { listManifests, manifestKey, readManifest, replaceManifest, stemOf } from './manifest.ts';
import { deletePacked } from './packed-file.ts';
import type { ObjectStore } from './stores/object-store.ts';

/** Longer than any upload takes, since another relay may be at work. */
const ABANDONED_AFTER_MS = 24 * 3600_000;

/** The manifest goes first, so that no reader finds one without its data. */
export async function deleteArchived(store: ObjectStore, id: string): Promise<void> {
  const manifest = await unlessLost(readManifest(store, id));
  await store.delete(manifestKey(id));
  if (manifest) await deletePacked(store, manifest.packed);
}

/** Removes what crashed uploads and deletions left behind. Returns the ids that have data in the store. */
export async function sweep(
  store: ObjectStore,
  histories: History[],
  manifests: Map<string, Date>,
  now: number,
): Promise<Set<string>> {
  const before = new Date(now - ABANDONED_AFTER_MS);
  const uploads = new Map<string, { key: string; modified: Date }[]>();
  for (const object of await store.list('data')) {
    const id = /^data\/(.+)\.[0-9a-f]{16}\.(?:gz|index)$/.exec(object.key)?.[1];
    if (id) uploads.set(id, [...(uploads.get(id) ?? []), object]);
  }
  const claimed = new Set(
    histories.flatMap((history) => entriesOf(history).flatMap(({ id, receipt }) => (receipt ? id : []))),
  );
  for (const [id, objects] of uploads) {
    // Data whose manifest was lost is kept: it can still be unpacked by hand.
    if (manifests.has(id) ? objects.length <= 2 : claimed.has(id)) continue;
    const manifest = await unlessLost(readManifest(store, id));
    const spare = objects.filter(({ key }) => !(manifest && key.startsWith(`${manifest.packed.name}.`)));
    // So is any other upload of a file whose manifest is damaged or names lost objects.
    if (manifests.has(id) && objects.length - spare.length < 2) continue;
    for (const { key, modified } of spare) if (modified < before) await store.delete(key);
  }
  await store.discardUploads(before);
  return new Set([...uploads].flatMap(([id, objects]) => (objects.length >= 2 ? id : [])));
}

export interface RewrapReport {
  rewrapped: number;
  /** Archived before encryption was switched on, and not yet replaced by a running relay. */
  plain: number;
}

/** Wraps every archived file's key with the current master key. Changes nothing unless it can unwrap them all. */
export async function rewrapArchive({ store, keyring }: ArchiveAccess): Promise<RewrapReport> {
  const slots = new Slots(16);
  const ids = [...(await listManifests(store)).keys()];
  const read = await Promise.all(ids.map((id) => slots.run(() => readManifest(store, id))));
  const stale = read.filter(({ packed }) => packed.key && packed.key.master !== keyring.currentId);
  for (const { id, packed } of stale) keyring.unwrap(packed.key!, `The archived file ${id}`);
  const rewrap = async (id: string): Promise<void> => {
    // Read again, since a relay may have repaired or expired the file meanwhile.
    const manifest = await unlessLost(readManifest(store, id));
    if (!manifest?.packed.key) return;
    const key = keyring.wrap(keyring.unwrap(manifest.packed.key, `The archived file ${id}`));
    await replaceManifest(store, { ...manifest, packed: { ...manifest.packed, key } });
  };
  await Promise.all(stale.map(({ id }) => slots.run(() => rewrap(id))));
  return { rewrapped: stale.length, plain: read.filter(({ packed }) => !packed.key).length };
}

export interface ArchiveReport {
  url: string;
  files: number;
  bytes: number;
  problems: string[];
}

/** Reads every archived file back, and looks for holes in the history. */
export async function verifyArchive(
  access: ArchiveAccess,
  onProgress?: (done: number, total: number) => void,
): Promise<ArchiveReport> {
  const { store } = access;
  const report: ArchiveReport = { url: store.url, files: 0, bytes: 0, problems: [] };
  const histories = await readHistories(store, (key) => report.problems.push(`The history ${key} is damaged.`));
  const manifests = await listManifests(store);
  const entries = entriesOf(mergeHistories(histories) ?? { timelines: [] });
  const expired = countExpired(
    entries.map(({ id }) => id),
    histories,
  );
  const stems = new Set([...manifests.keys()].map(stemOf));
  for (const { id, receipt } of entries.slice(expired)) {
    const isThere = receipt ? manifests.has(id) : stems.has(stemOf(id));
    if (!isThere) report.problems.push(missing(manifestKey(id)).message);
  }
  for (const id of manifests.keys()) {
    try {
      const { packed } = await readManifest(store, id);
      await verify(access, packed);
      report.bytes += packed.size;
    } catch (error) {
      if (!isLost(error)) throw error;
      report.problems.push(error.message);
    }
    report.files++;
    onProgress?.(report.files, manifests.size);
  }
  return report;
}
