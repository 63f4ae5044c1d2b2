import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { FlavorName } from '../../binlog/flavor.ts';
import type { Checkpoint, Place } from '../change.ts';
import { blame } from '../errors.ts';
import type { Mapper } from '../mapping.ts';
import type { SyncJobOptions } from '../options.ts';
import type { StepQueue } from '../step-queue.ts';
import { choiceAt, type Decision } from '../target/state.ts';
import { type GroupEvent, readGroups } from './binlog.ts';
import { LoggedTables } from './logged-tables.ts';
import type { Snapshots } from './snapshots.ts';
import { StatementJudge } from './statements.ts';
import { readControl, Transaction, type TransactionContext } from './transaction.ts';
import { opensXa, PendingXa, type XaBranch } from './xa.ts';

/** Other work gets a turn after this many bytes, however many arrived at once or a compressed event holds. */
const BYTES_PER_TURN = 64 * 1024;

export interface ReaderOptions {
  readonly job: SyncJobOptions;
  readonly mapper: Mapper;
  readonly snapshots: Snapshots;
  readonly from: Checkpoint;
  readonly decision: Decision | undefined;
  readonly queue: StepQueue;
  readonly logger: Logger;
  readonly signal: AbortSignal;
  /** Called once the source has accepted the position. */
  onOpen(): void;
}

interface Group {
  readonly transaction: Transaction;
  /** Set if it prepares an XA transaction. */
  branch?: XaBranch;
  /** Set if it decides one. */
  decides?: { id: string; commits: boolean };
}

/** Follows the source's binlog and fills the queue with steps. */
export class SourceReader {
  readonly #options: ReaderOptions;
  readonly #context: TransactionContext;
  readonly #xa: PendingXa;
  #group: Group | undefined;
  #file: string;
  #bytesThisTurn = 0;

  constructor(options: ReaderOptions) {
    const { job, mapper, snapshots, from, queue, logger, signal } = options;
    this.#options = options;
    const statements = new StatementJudge(job, mapper.rules, snapshots, logger);
    this.#context = {
      job,
      mapper,
      snapshots,
      statements,
      tables: new LoggedTables(mapper),
      emit: (step) => queue.push(step),
    };
    this.#xa = new PendingXa(from.pendingXa, job.from, signal);
    this.#file = from.place.file;
  }

  /** Ends only by throwing. */
  async run(): Promise<void> {
    const { job, from, signal } = this.#options;
    let opened = false;
    for await (const events of readGroups(job.from, from.place, { signal, follow: true })) {
      if (!opened) this.#options.onOpen();
      opened = true;
      try {
        for (const item of events) {
          this.#take(item);
          if (item.closes) {
            if (this.#group?.branch || this.#group?.decides) await this.#settleXa(this.#group);
            this.#finish(item.closes);
          }
          if (this.#mustPause(item.event)) await this.#pause();
        }
      } catch (error) {
        throw this.#group ? blame(error, this.#group.transaction.start) : error;
      }
    }
  }

  #take({ event, checksumLength, flavor, opens, between }: GroupEvent): void {
    const boundary = opens ?? between;
    if (boundary && this.#group) {
      // The source crashed in the middle of writing it.
      this.#group.transaction.rollBack();
      this.#finish(boundary);
    }
    if (between) this.#pass(between);
    if (opens) this.#group = { transaction: this.#begin(opens, flavor) };
    const group = this.#group;
    if (!group) return;
    if (!group.branch && opensXa(event, checksumLength)) group.branch = this.#xa.open(group.transaction.start);
    if (group.branch) return group.branch.take(event, checksumLength);
    const control = readControl(event, checksumLength);
    if (control?.verb === 'XA COMMIT' || control?.verb === 'XA ROLLBACK') {
      group.decides = { id: control.rest, commits: control.verb === 'XA COMMIT' };
    }
    group.transaction.take(event, checksumLength);
  }

  /** A new file is worth storing the position for, so that the old one may be purged. */
  #pass(place: Place): void {
    const step = { start: place, timestamp: Date.now() / 1000, weight: 0, trail: [], end: this.#checkpoint(place) };
    this.#options.queue.push({
      kind: 'rows',
      changes: [],
      content: place.file === this.#file ? 'nothing' : 'rotation',
      ...step,
    });
    this.#file = place.file;
  }

  #begin(start: Place, flavor: FlavorName): Transaction {
    return new Transaction(this.#context, start, flavor, choiceAt(this.#options.decision, start));
  }

  /** An XA transaction's changes count as made by the group that commits it. */
  async #settleXa({ transaction, branch, decides }: Group): Promise<void> {
    if (branch?.outcome) this.#xa.add(branch);
    if (branch?.outcome === 'prepared') return;
    const id = branch?.id ?? decides?.id ?? '';
    const skipped = choiceAt(this.#options.decision, transaction.start) === 'skip';
    if ((branch?.outcome === 'committed' || decides?.commits) && !skipped) {
      for await (const { event, checksumLength } of this.#xa.eventsOf(id, transaction.start)) {
        transaction.take(event, checksumLength);
        if (this.#mustPause(event)) await this.#pause();
      }
    }
    this.#xa.remove(id);
  }

  #finish(end: Place): void {
    this.#group?.transaction.finish(this.#checkpoint(end));
    this.#group = undefined;
  }

  #checkpoint(place: Place): Checkpoint {
    return { place, pendingXa: this.#xa.places };
  }

  #mustPause(event: Buffer): boolean {
    this.#bytesThisTurn += event.length;
    return this.#bytesThisTurn >= BYTES_PER_TURN || this.#options.queue.full;
  }

  async #pause(): Promise<void> {
    this.#bytesThisTurn = 0;
    await nextTurn();
    await this.#options.queue.room();
  }
}
