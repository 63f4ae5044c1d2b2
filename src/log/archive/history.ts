import { z } from 'zod';
import { flavors } from '../../binlog/flavors.ts';
import type { Log } from '../log.ts';
import type { LogFile } from '../log-file.ts';
import type { SourceInfo, TimelineRecord } from '../metadata.ts';
import { CLAIM_KEY, encodeDocument, readDocument } from './documents.ts';
import { unlessLost } from './errors.ts';
import { fileId, fileIdSchema, fileNameSchema, lengthOf, stemOf } from './manifest.ts';
import type { ObjectStore } from './stores/object-store.ts';

/** What a relay noted when it found its own bytes in the archive. */
const receiptSchema = z.object({ storedBytes: z.number(), encrypted: z.boolean(), version: z.string().nullable() });
export type Receipt = z.infer<typeof receiptSchema>;

const entrySchema = z.object({
  id: fileIdSchema,
  name: fileNameSchema,
  next: fileNameSchema.nullable(),
  sealedAt: z.number(),
  /** Absent for a file that could not be archived. */
  receipt: receiptSchema.optional(),
});
export type Entry = z.infer<typeof entrySchema>;

const isObject = (value: unknown): boolean => typeof value === 'object' && value !== null;

const historySchema = z.object({
  relay: z.string(),
  source: z.custom<SourceInfo>(isObject),
  /** The ids of the last few files that archive retention has let go; all before them have gone too. */
  expired: z.array(fileIdSchema),
  /** The GTID state before its oldest file. */
  startState: z.string(),
  timelines: z.array(z.object({ record: z.custom<TimelineRecord>(isObject), files: z.array(entrySchema) })),
});

/**
 * One relay's account of the order of files and timelines. Siblings share the files, but may have left an old master
 * at different points, so each writes its own history and none overwrites another's.
 */
export type History = z.infer<typeof historySchema>;

export const entriesOf = (history: Pick<History, 'timelines'>): Entry[] =>
  history.timelines.flatMap(({ files }) => files);

export function writeHistory(store: ObjectStore, history: History): Promise<void> {
  return store.replace(`relays/${history.relay}.json`, encodeDocument(history));
}

export async function readHistories(store: ObjectStore, onDamaged?: (key: string) => void): Promise<History[]> {
  // The claim has the format of the archive as a whole, and reading it refuses a later one.
  const [objects] = await Promise.all([store.list('relays'), unlessLost(readDocument(store, CLAIM_KEY, z.unknown()))]);
  const keys = objects.map(({ key }) => key);
  const histories = await Promise.all(keys.map((key) => unlessLost(readDocument(store, key, historySchema))));
  for (const [n, key] of keys.entries()) if (!histories[n]) onDamaged?.(key);
  return histories.filter((history) => history !== undefined);
}

/** The log's timelines as far as the newest file with a receipt. */
export function timelinesOf(log: Log, receiptOf: (file: LogFile) => Receipt | undefined): History['timelines'] {
  const timelines = log.timelines.map(({ record, files }) => ({
    record: record.value,
    files: files.filter(isArchivable).map((file) => {
      const { name, next, sealedAt } = file.summary;
      return { id: fileId(file), name, next, sealedAt: sealedAt!, receipt: receiptOf(file) };
    }),
  }));
  const kept = timelines.slice(0, timelines.findLastIndex(({ files }) => files.some(({ receipt }) => receipt)) + 1);
  const last = kept.at(-1)?.files;
  last?.splice(last.findLastIndex(({ receipt }) => receipt) + 1);
  return kept;
}

/** A file whose first event is damaged has no identity until it has been repaired. */
export function isArchivable(file: LogFile): boolean {
  return file.sealed && file.summary.format !== '';
}

/** The history that reaches furthest, continued backwards with whatever the others know of earlier times. */
export function mergeHistories(all: readonly History[]): History | undefined {
  const histories = all.filter((history) => entriesOf(history).length > 0);
  const lastOf = (history: History): Entry => entriesOf(history).at(-1)!;
  const reaches = (history: History, other: History): boolean => {
    const [own, theirs] = [lastOf(history).id, lastOf(other).id];
    if (stemOf(own) === stemOf(theirs)) return lengthOf(own) >= lengthOf(theirs);
    return entriesOf(history).some(({ id }) => stemOf(id) === stemOf(theirs));
  };
  const isOvertaken = (history: History): boolean =>
    histories.some((other) => reaches(other, history) && !reaches(history, other));
  const rank = (a: History, b: History): number =>
    Number(isOvertaken(a)) - Number(isOvertaken(b)) || lastOf(b).sealedAt - lastOf(a).sealedAt;
  const [furthest, ...others] = histories.toSorted(rank);
  if (!furthest) return undefined;
  let merged = furthest;
  // Each round but the last uses one more history, so this many are enough.
  for (let round = 0; round < others.length; round++) {
    const before = merged;
    for (const other of others) merged = extendBack(merged, other) ?? withEarlierMasters(merged, other) ?? merged;
    if (merged === before) break;
  }
  // A file that this relay could not archive may have come from a sibling.
  const receipts = receiptsIn(histories);
  const timelines = merged.timelines.map(({ record, files }) => ({
    record,
    files: files.map((entry) => ({ ...entry, receipt: entry.receipt ?? receipts.get(entry.id) })),
  }));
  return { ...merged, timelines };
}

export function receiptsIn(histories: readonly History[]): Map<string, Receipt> {
  return new Map(histories.flatMap(entriesOf).flatMap(({ id, receipt }) => (receipt ? [[id, receipt]] : [])));
}

const withoutPurged = ({ timelines }: History): History['timelines'] =>
  timelines.slice(timelines.findIndex(({ files }) => files.length > 0));

function extendBack(history: History, earlier: History): History | undefined {
  const [first, ...later] = withoutPurged(history);
  const { record, files } = first!;
  const oldest = files[0]!;
  for (const [n, timeline] of earlier.timelines.entries()) {
    if (timeline.record.origin.serverId !== record.origin.serverId) continue;
    const shared = timeline.files.findIndex(({ id }) => stemOf(id) === stemOf(oldest.id));
    const last = timeline.files.at(-1);
    // A timeline that began at a switch or a reset does not continue a file that merely has the right name.
    const adjoins = !record.handover && n === earlier.timelines.length - 1 && last?.next === oldest.name;
    if (shared < 0 && !adjoins) continue;
    const older = shared < 0 ? timeline.files : timeline.files.slice(0, shared);
    const before = earlier.timelines.slice(0, n);
    if (older.length + entriesOf({ timelines: before }).length === 0) return undefined;
    const baseNames = [...new Set([...timeline.record.baseNames, ...record.baseNames])];
    const joined = { record: { ...timeline.record, baseNames }, files: [...older, ...files] };
    return { ...history, startState: earlier.startState, timelines: [...before, joined, ...later] };
  }
  return undefined;
}

/** For a relay that began with a master's oldest file, while `earlier` switched to that master in a later one. */
function withEarlierMasters(history: History, earlier: History): History | undefined {
  const [first, ...later] = withoutPurged(history);
  const stems = new Set(first!.files.map(({ id }) => stemOf(id)));
  const timelines = withoutPurged(earlier);
  const n = timelines.findIndex(({ files }) => files.some(({ id }) => stems.has(stemOf(id))));
  if (n <= 0) return undefined;
  const { record } = timelines[n]!;
  const flavor = flavors[record.flavor];
  const [own, theirs] = [flavor.parseState(history.startState), flavor.parseState(earlier.startState)];
  // That master's own binlog may go back further than the relay that made the switch does.
  if (theirs.contains(own) && !own.contains(theirs)) return undefined;
  const { firstFile, baseNames, purgedThrough } = first!.record;
  const joined = { record: { ...record, firstFile, baseNames, purgedThrough }, files: first!.files };
  return { ...history, startState: earlier.startState, timelines: [...timelines.slice(0, n), joined, ...later] };
}

/**
 * How many of these files, oldest first, some relay's archive retention has let go. Whole ids are compared: after a
 * switch away from a master and back, one file is in two timelines, and the longer one is far younger.
 */
export function countExpired(ids: readonly string[], histories: readonly History[]): number {
  const marks = new Set(histories.flatMap(({ expired }) => expired));
  return ids.findLastIndex((id) => marks.has(id)) + 1;
}
