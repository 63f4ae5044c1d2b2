import type { Log } from '../log.ts';
import type { LogFile } from '../log-file.ts';
import {
  countExpired,
  entriesOf,
  type History,
  isArchivable,
  type Receipt,
  receiptsIn,
  timelinesOf,
  writeHistory,
} from './history.ts';
import { fileId, stemOf } from './manifest.ts';
import type { ObjectStore } from './stores/object-store.ts';
import type { ArchivePolicy, ArchiveStatus } from './types.ts';

/** How soon a change to a timeline's record, or to the source's variables, reaches the archive. */
const REVIEW_EVERY_MS = 30_000;
/** More than one, since a sibling may hold the very last at another length. */
const EXPIRED_IDS = 8;

/** Which of the log's files the archive holds. Its lasting form is this relay's history in the archive itself. */
export class Ledger {
  /** Expired files whose objects are still to be deleted. */
  readonly toDelete = new Set<string>();
  readonly #log: Log;
  readonly #store: ObjectStore;
  readonly #receipts = new WeakMap<LogFile, Receipt>();
  readonly #expired = new WeakSet<LogFile>();
  #expiredIds: string[] = [];
  #published: string | undefined;
  #publishedAt = -Infinity;

  constructor(log: Log, store: ObjectStore) {
    this.#log = log;
    this.#store = store;
  }

  /** Takes in what siblings have expired and, the first time, what was archived before this start. */
  learn(histories: readonly History[]): void {
    const own = histories.find(({ relay }) => relay === this.#log.identity.uuid);
    if (this.#published === undefined) {
      const [ours, anyones] = [receiptsIn(own ? [own] : []), receiptsIn(histories)];
      for (const file of this.kept()) {
        // A sibling's word is not enough to drop a local copy: its bytes have not been compared with these.
        const receipt = ours.get(fileId(file)) ?? (file.isLocal ? undefined : anyones.get(fileId(file)));
        if (receipt) this.#receipts.set(file, receipt);
      }
      this.#expiredIds = own?.expired ?? [];
    }
    this.#published = JSON.stringify(own ?? null);
    const files = this.kept();
    this.#markExpired(files.slice(0, countExpired(files.map(fileId), histories)));
  }

  /** The closed files that belong in the archive, oldest first. */
  kept(): LogFile[] {
    return this.#log.files.filter((file) => isArchivable(file) && !this.#expired.has(file));
  }

  waiting(): LogFile[] {
    return this.kept().filter((file) => !this.#receipts.has(file));
  }

  archived(): LogFile[] {
    return this.kept().filter((file) => this.#receipts.has(file));
  }

  plain(): LogFile[] {
    return this.kept().filter((file) => this.#receipts.get(file)?.encrypted === false);
  }

  receiptOf(file: LogFile): Receipt | undefined {
    return this.#receipts.get(file);
  }

  hasExpired(file: LogFile): boolean {
    return this.#expired.has(file);
  }

  /** The receipt counts only once the history names the file, since a new relay would not find it before. */
  async record(file: LogFile, receipt: Receipt): Promise<void> {
    await this.#publish(this.history((other) => (other === file ? receipt : this.#receipts.get(other))));
    this.#receipts.set(file, receipt);
  }

  /** Has the file checked, and if need be uploaded, again. */
  doubt(file: LogFile): void {
    this.#receipts.delete(file);
  }

  /** Applies archive retention. Siblings can read of an expiry before any object goes. */
  async expire(
    { maxAgeMs = Infinity, maxSizeBytes = Infinity }: ArchivePolicy,
    oldestNeeded: LogFile | undefined,
    now: number,
  ): Promise<void> {
    const { files } = this.#log;
    const needed = new Set(oldestNeeded && files.slice(files.indexOf(oldestNeeded)));
    const due: LogFile[] = [];
    let { storedBytes } = this.totals();
    // The newest archived file stays, so that the archive still shows whose it is.
    const newest = this.archived().at(-1);
    for (const file of this.kept()) {
      const receipt = this.#receipts.get(file);
      if (!newest || file === newest || (!receipt && file.isLocal)) break;
      if (storedBytes <= maxSizeBytes && now - file.summary.sealedAt! < maxAgeMs) break;
      if (needed.has(file)) break;
      due.push(file);
      storedBytes -= receipt?.storedBytes ?? 0;
    }
    if (due.length === 0 && now - this.#publishedAt < REVIEW_EVERY_MS) return;
    await this.#publish({ ...this.history(), expired: this.#expiredIdsWith(due) }, due.length > 0);
    this.#publishedAt = now;
    this.#markExpired(due);
  }

  #markExpired(files: LogFile[]): void {
    for (const id of this.#idsLeavingWith(files)) this.toDelete.add(id);
    this.#expiredIds = this.#expiredIdsWith(files);
    for (const file of files) {
      this.#expired.add(file);
      this.#receipts.delete(file);
    }
  }

  /** After a forced switch away from a master and back, two timelines can hold one file at one length. */
  #idsLeavingWith(files: LogFile[]): string[] {
    const leaving = new Set(files);
    const staying = new Set(this.kept().flatMap((file) => (leaving.has(file) ? [] : fileId(file))));
    return files.map(fileId).filter((id) => !staying.has(id));
  }

  #expiredIdsWith(files: LogFile[]): string[] {
    return [...new Set([...this.#expiredIds, ...this.#idsLeavingWith(files)])].slice(-EXPIRED_IDS);
  }

  /** Whether a sibling has archived this file after one that this log keeps. */
  isAhead(id: string, histories: readonly History[]): boolean {
    const own = new Set(this.kept().map((file) => stemOf(fileId(file))));
    return histories.map(entriesOf).some((entries) => {
      const shared = entries.findIndex((entry) => own.has(stemOf(entry.id)));
      return shared >= 0 && entries.findIndex((entry) => entry.id === id) >= shared;
    });
  }

  history(receiptOf = (file: LogFile) => this.#receipts.get(file)): History {
    const { identity, source, gtidPurged } = this.#log;
    return {
      relay: identity.uuid,
      source: source!,
      expired: this.#expiredIds,
      startState: gtidPurged?.toString() ?? '',
      timelines: timelinesOf(this.#log, receiptOf),
    };
  }

  async #publish(history: History, isExpiry = false): Promise<void> {
    const text = JSON.stringify(history);
    // A relay that has only ever read the archive, as one used for a recovery, leaves it untouched.
    const hasNothingToSay = this.#published === 'null' && !this.#log.files.some((file) => file.isLocal && file.sealed);
    if (text === this.#published || (hasNothingToSay && !isExpiry)) return;
    await writeHistory(this.#store, history);
    this.#published = text;
  }

  totals(): Pick<ArchiveStatus, 'files' | 'bytes' | 'storedBytes'> {
    const files = this.kept().filter((file) => !file.isLocal || this.#receipts.has(file));
    return {
      files: files.length,
      bytes: files.reduce((bytes, { size }) => bytes + size, 0),
      storedBytes: files.reduce((bytes, file) => bytes + (this.#receipts.get(file)?.storedBytes ?? 0), 0),
    };
  }
}
