import { z } from 'zod';
import type { Keyring } from '../encryption/keyring.ts';
import type { Log } from '../log.ts';
import { CLAIM_KEY, encodeDocument, readDocument } from './documents.ts';
import { ArchiveError, unlessLost } from './errors.ts';
import { entriesOf, type History, mergeHistories } from './history.ts';
import { fileId, listManifests, type Manifest, readManifest, stemOf } from './manifest.ts';
import type { ObjectStore } from './stores/object-store.ts';

/** The first relay's claim, with the stems of the files that it held then. */
const claimSchema = z.object({ relay: z.string(), stems: z.array(z.string()) });

export function foreignArchive(url: string, evidence: string): ArchiveError {
  return new ArchiveError(
    'ARCHIVE_FOREIGN',
    `The archive ${url} belongs to another cluster: ${evidence}. Give each cluster an archive.url of its own.`,
  );
}

export function requireKeyOf({ id, packed }: Manifest, keyring: Keyring): void {
  if (packed.key) keyring.require(packed.key.master, `The archived file ${id}`);
}

/** Throws unless this log may write to the archive: it is the first to ask, or of the same cluster and key. */
export async function joinArchive(store: ObjectStore, keyring: Keyring, log: Log, histories: History[]): Promise<void> {
  const { uuid } = log.identity;
  const merged = mergeHistories(histories);
  const newest = merged && (await unlessLost(readManifest(store, entriesOf(merged).at(-1)!.id)));
  if (!histories.some(({ relay }) => relay === uuid)) {
    const stems = log.files.filter(({ summary }) => summary.format !== '').map((file) => stemOf(fileId(file)));
    const archived = [...(await listManifests(store)).keys()].map(stemOf);
    if (archived.length === 0) {
      refuseIfReplaced(store.url, log);
      await store.create(CLAIM_KEY, encodeDocument({ relay: uuid, stems }));
    }
    const claim = await unlessLost(readDocument(store, CLAIM_KEY, claimSchema));
    const known = new Set([...archived, ...(claim?.stems ?? [])]);
    const belongs =
      claim?.relay === uuid || stems.some((stem) => known.has(stem)) || (newest && continues(log, merged, newest));
    if (!belongs)
      throw foreignArchive(store.url, "it shares no file with this relay's log, which does not continue it either");
  }
  if (newest) requireKeyOf(newest, keyring);
}

/** Files archived into the empty directory under a mount would be hidden once the mount is back. */
function refuseIfReplaced(url: string, log: Log): void {
  const away = log.files.findLast(({ isLocal }) => !isLocal);
  if (!away) return;
  throw new ArchiveError(
    'ARCHIVE_UNAVAILABLE',
    `The archive ${url} is empty, but ${away.name} was moved to this relay's archive. Mount it, or correct ` +
      'archive.url. If it is lost for good, start once without archive.url and purge the files that were in it.',
  );
}

/** MariaDB's server ids and GTIDs repeat between clusters, so there only an exact fit counts. */
function continues(log: Log, history: History, { summary }: Manifest): boolean {
  const { origin, flavor } = history.timelines.at(-1)!.record;
  const first = log.files[0];
  if (!first || first.timeline.flavor.name !== flavor) return false;
  const end = first.timeline.flavor.parseState(summary.endState);
  if (origin.uuid === null) {
    return first.format.serverId === origin.serverId && first.name === summary.next && first.startState.equals(end);
  }
  return log.timelines.some((own) => own.origin.uuid === origin.uuid) || !end.intersect(log.gtidState!).isEmpty;
}
