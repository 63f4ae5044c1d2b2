import { dirname, join } from 'node:path';
import type { Flavor } from '../binlog/flavor.ts';
import { flavors } from '../binlog/flavors.ts';
import type { GtidState, Origin } from '../binlog/gtid.ts';
import { type Position, parseFileName } from '../binlog/position.ts';
import { withFile } from './disk.ts';
import { WriteFailed } from './errors.ts';
import { FileWriter, type WriterPlace } from './file-writer.ts';
import { type FileSummary, indexPath, nameOfIndexed, readSummary } from './index-file.ts';
import { LogFile } from './log-file.ts';
import { type Handover, RecordFile, readRecord, type TimelineRecord } from './metadata.ts';
import { recoverFile } from './recovery.ts';
import { buildIndex, scannerFrom } from './scan-file.ts';

const RECORD_NAME = 'timeline.json';
const PARALLEL_READS = 32;

export interface TimelineOwner extends Pick<WriterPlace, 'context' | 'servesDurableOnly' | 'onServed'> {
  onSealed(file: LogFile): void;
}

/** One server's unbroken run of files. */
export class Timeline {
  readonly number: number;
  readonly directory: string;
  readonly record: RecordFile<TimelineRecord>;
  /** Oldest first. */
  readonly files: LogFile[] = [];
  /** Of the newest file, while that is open. */
  writer: FileWriter | undefined;
  readonly #owner: TimelineOwner;

  private constructor(owner: TimelineOwner, directory: string, number: number, record: TimelineRecord) {
    this.#owner = owner;
    this.number = number;
    this.directory = directory;
    this.record = new RecordFile(owner.context.disk, join(directory, RECORD_NAME), record);
  }

  /** The timeline exists from the moment its record is durable. */
  static async create(
    owner: TimelineOwner,
    directory: string,
    number: number,
    record: TimelineRecord,
  ): Promise<Timeline> {
    const { disk } = owner.context;
    const timeline = new Timeline(owner, directory, number, record);
    await disk.makeDirectory(directory);
    await disk.syncDirectory(dirname(directory));
    await timeline.record.update(() => ({}));
    return timeline;
  }

  static async open(owner: TimelineOwner, directory: string, number: number): Promise<Timeline | undefined> {
    const record = await readRecord<TimelineRecord>(owner.context.disk, join(directory, RECORD_NAME));
    if (!record) return undefined;
    const timeline = new Timeline(owner, directory, number, record);
    await timeline.#loadFiles();
    return timeline;
  }

  get flavor(): Flavor {
    return flavors[this.record.value.flavor];
  }

  get origin(): Origin {
    return this.record.value.origin;
  }

  get handover(): Handover | null {
    return this.record.value.handover;
  }

  get newest(): LogFile | undefined {
    return this.files.at(-1);
  }

  get end(): Position | undefined {
    const { newest } = this;
    return newest && { file: newest.name, offset: newest.size };
  }

  /** The state of this server's binlog, as far as it is served. */
  get endState(): GtidState {
    return this.newest?.endState ?? this.flavor.parseState('');
  }

  /** What a GTID reader must have from elsewhere. */
  get unlogged(): GtidState {
    return this.flavor.parseState(this.record.value.unlogged ?? '');
  }

  /** All that a reader has at the end of this timeline, which first repeats transactions of the one before. */
  get executed(): GtidState {
    const { handover, unlogged } = this.record.value;
    // Once the binlog has repeated all of that, its own order says which GTID of a domain is the newest,
    // and it may delete a domain.
    const { endState } = this;
    const before = handover && !this.isPastHandover(this.newest) && this.flavor.parseState(handover.state);
    const state = before && !endState.contains(before) ? before.union(endState) : endState;
    return unlogged ? state.union(this.unlogged) : state;
  }

  /** Whether the binlog had repeated all of the timeline before by the start of this file. */
  isPastHandover(file: LogFile | undefined): boolean {
    const { pastHandover } = this.record.value;
    return file !== undefined && pastHandover !== undefined && this.compareNames(file.name, pastHandover) >= 0;
  }

  /** `purged` is what the server cannot supply, read while it still had this timeline's newest file. */
  async noteUnlogged(purged: GtidState): Promise<void> {
    const unlogged = purged.subtract(this.endState).union(this.unlogged);
    if (!this.unlogged.contains(unlogged)) await this.record.update(() => ({ unlogged: unlogged.toString() }));
  }

  /** Lets these readers in although they may hold GTIDs that the new master has reused. */
  admit(serverIds: number[] | 'all'): Promise<void> {
    return this.record.update(({ handover }) => {
      if (!handover || handover.admitted === 'all') return {};
      return {
        handover: {
          ...handover,
          admitted: serverIds === 'all' ? 'all' : [...new Set([...handover.admitted, ...serverIds])],
        },
      };
    });
  }

  /** Orders names of this timeline; NaN when one has a base name that it has never used. */
  compareNames(a: string, b: string): number {
    const { baseNames } = this.record.value;
    const [first, second] = [parseFileName(a), parseFileName(b)];
    const [firstBase, secondBase] = [baseNames.indexOf(first?.base ?? ''), baseNames.indexOf(second?.base ?? '')];
    return firstBase < 0 || secondBase < 0 ? Number.NaN : firstBase - secondBase || first!.number - second!.number;
  }

  isPurged(name: string): boolean {
    const { firstFile, purgedThrough } = this.record.value;
    return (
      purgedThrough !== null && this.compareNames(name, firstFile) >= 0 && this.compareNames(name, purgedThrough) <= 0
    );
  }

  file(name: string): LogFile | undefined {
    return this.files.findLast((file) => file.name === name);
  }

  fileAfter(file: LogFile): LogFile | undefined {
    return this.files[this.files.lastIndexOf(file) + 1];
  }

  async #loadFiles(): Promise<void> {
    const { context } = this.#owner;
    const entries = await context.disk.list(this.directory);
    const present = new Set(entries);
    const names = [...new Set(entries.map((entry) => nameOfIndexed(entry) ?? entry))]
      .filter((name) => !Number.isNaN(this.compareNames(name, name)))
      .sort((a, b) => this.compareNames(a, b));

    const summaries: (FileSummary | undefined)[] = [];
    for (let i = 0; i < names.length; i += PARALLEL_READS) {
      const reads = names
        .slice(i, i + PARALLEL_READS)
        .map((name) => readSummary(context.disk, indexPath(this.directory, name)));
      summaries.push(...(await Promise.all(reads)));
    }
    const isThere = (name: string, i: number): boolean => present.has(name) || summaries[i]?.archived === true;
    const [first, last] = [names.findIndex(isThere), names.findLastIndex(isThere)];

    for (const [i, name] of names.entries()) {
      const summary = summaries[i]?.sealedAt === null ? undefined : summaries[i];
      // Left by a purge that was cut short, or by a file that was deleted by hand from either end.
      if (this.isPurged(name) || i < first || i > last) {
        if (!context.readOnly) await this.#remove(name);
      } else if (i === last && !summary?.archived && !(summary && (await this.#sizeOf(name)) === summary.size)) {
        this.writer = await recoverFile(this.#writerPlace(name), this.endState);
      } else if (summary) {
        this.files.push(new LogFile(context, this, summary));
      } else if (present.has(name)) {
        await this.#loadUnindexed(name);
      }
    }
  }

  #sizeOf(name: string): Promise<number> {
    return withFile(this.#owner.context.disk.open(join(this.directory, name), 'read', 'binlog'), (file) => file.size());
  }

  async #loadUnindexed(name: string): Promise<void> {
    const { context } = this.#owner;
    context.logger.warn({ file: name }, 'rebuilding an index');
    const index = await withFile(context.disk.open(join(this.directory, name), 'read', 'binlog'), (file) =>
      buildIndex(name, file, this.flavor, this.endState),
    );
    const file = new LogFile(context, this, index.summary);
    context.indexes.set(file, index.blocks);
    if (!context.readOnly && index.blocks.at(-1)!.crc !== null) await file.saveIndex(index);
    this.files.push(file);
  }

  #writerPlace(name: string): WriterPlace {
    const { context, servesDurableOnly, onServed } = this.#owner;
    return {
      context,
      servesDurableOnly,
      timeline: this,
      name,
      onServed: (file) => {
        if (this.newest !== file) this.files.push(file);
        onServed(file);
      },
    };
  }

  /** Ends the open file, if there is one, and discards its unfinished transaction. */
  async seal(next: string | null): Promise<void> {
    const { writer } = this;
    if (!writer) return;
    await writer.seal(next);
    this.writer = undefined;
    if (writer.file) this.#owner.onSealed(writer.file);
    else await this.#remove(writer.name);
  }

  /** Seals the open file and starts the next, whose name the caller has checked. */
  async beginFile(name: string): Promise<FileWriter> {
    const { disk } = this.#owner.context;
    await this.seal(name);
    const writer = new FileWriter(this.#writerPlace(name), scannerFrom(this.flavor, this.endState));
    try {
      const { base } = parseFileName(name)!;
      if (!this.record.value.baseNames.includes(base))
        await this.record.update(({ baseNames }) => ({ baseNames: [...baseNames, base] }));
      if (this.#isNewlyPastHandover) await this.record.update(() => ({ pastHandover: name }));
      const file = await disk.open(join(this.directory, name), 'create', 'binlog');
      try {
        await disk.syncDirectory(this.directory);
      } catch (error) {
        await file.close();
        throw error;
      }
      writer.attach(file);
    } catch (error) {
      throw new WriteFailed(name, error);
    }
    return (this.writer = writer);
  }

  get #isNewlyPastHandover(): boolean {
    const { handover, pastHandover } = this.record.value;
    if (!handover || pastHandover || !this.newest) return false;
    return this.endState.union(this.unlogged).contains(this.flavor.parseState(handover.state));
  }

  /** Adds a sealed file whose bytes only the archive has. */
  async adopt(summary: FileSummary): Promise<void> {
    const file = new LogFile(this.#owner.context, this, { ...summary, archived: true });
    await file.saveIndex({ summary: file.summary, blocks: [] });
    this.files.splice(this.files.findLastIndex(({ name }) => this.compareNames(name, file.name) < 0) + 1, 0, file);
  }

  /** Drops the local bytes of a sealed file that the archive has. It stays part of the log. */
  async evict(file: LogFile): Promise<void> {
    const summary = { ...file.summary, archived: true };
    await file.saveIndex({ summary, blocks: await file.blocks() });
    file.summary = summary;
    await this.#owner.context.disk.remove(file.path);
    file.release();
  }

  /** Removes the oldest files, up to and including `last`, from the log. */
  async purgeThrough(last: LogFile): Promise<void> {
    const record = (): Promise<void> => this.record.update(() => ({ purgedThrough: last.name }));
    // On a full disk there may be no room for the record until the files are gone.
    const recorded = await record().then(
      () => true,
      () => false,
    );
    for (const file of this.files.splice(0, this.files.indexOf(last) + 1)) {
      file.purged = true;
      await this.#remove(file.name);
      file.release();
    }
    if (!recorded) await record();
  }

  async #remove(name: string): Promise<void> {
    const { disk } = this.#owner.context;
    await disk.remove(join(this.directory, name));
    await disk.remove(indexPath(this.directory, name));
  }
}
