import type { Logger } from 'pino';
import { formatPosition } from '../../binlog/position.ts';
import type { Checkpoint, DdlStep, RowsStep, Step } from '../change.ts';
import { blame, isRejection, SyncError } from '../errors.ts';
import type { SyncJobStatus } from '../status.ts';
import type { StepQueue } from '../step-queue.ts';
import type { PlannedStatement } from './batch-plan.ts';
import { type ConflictRecord, choiceAt, type JobState } from './state.ts';
import type { Target } from './target.ts';

/** How often a position that has only moved past skipped transactions is stored. */
const SKIPPED_SAVE_MS = 500;
const PING_MS = 5000;

/** Commits steps to the target, each together with the position after it. */
export class Applier {
  readonly #target: Target;
  readonly #stored: Partial<JobState>;
  readonly #status: SyncJobStatus;
  readonly #logger: Logger;
  /** Past skipped transactions only. */
  #unsaved: Checkpoint | undefined;
  #savedAt = 0;
  /** Of the open target transaction. */
  #uncommitted = { rows: 0, conflicts: [] as Pick<ConflictRecord, 'at' | 'table' | 'kept'>[] };
  #inParts = false;
  /** The source's time of what is being applied, in seconds. */
  workingOn: number | undefined;

  constructor(target: Target, stored: Partial<JobState>, status: SyncJobStatus, logger: Logger) {
    this.#target = target;
    this.#stored = stored;
    this.#status = status;
    this.#logger = logger;
  }

  /** Ends only by throwing. */
  async run(queue: StepQueue): Promise<never> {
    for (;;) {
      const steps = await queue.take(this.#unsaved ? SKIPPED_SAVE_MS : PING_MS);
      const [first] = steps;
      this.workingOn = first?.timestamp;
      this.#target.schema.forgetIfOld();
      if (first) await this.#apply(first, steps);
      else if (!this.#unsaved) await this.#target.session.run(['DO 0']);
      if (this.#unsaved && !this.#inParts && performance.now() - this.#savedAt >= SKIPPED_SAVE_MS) {
        await this.#target.state.write({ checkpoint: this.#unsaved });
        this.#saved();
      }
      if (!this.#inParts) this.workingOn = undefined;
    }
  }

  async #apply(first: Step, steps: Step[]): Promise<void> {
    const { session, schema } = this.#target;
    if (steps.some((step) => step.kind === 'rows' && step.schemaChanged)) schema.forget();
    session.trail = new Set(
      steps.flatMap((step) => (step.kind === 'rows' && step.changes.length === 0 ? [] : step.trail)),
    );
    if (first.kind === 'ddl') await this.#applyDdl(first);
    else if (first.kind === 'rewind') await session.run([`ROLLBACK TO part${first.part}`]);
    else if (first.part === undefined) await this.#applyBatch(steps as RowsStep[]);
    else await this.#applyPart(first);
  }

  async #applyDdl(step: DdlStep): Promise<void> {
    try {
      const ran = await this.#target.ddl.apply(step, this.#stored.journal, choiceAt(this.#stored.decision, step.start));
      if (ran) this.#status.ddlApplied++;
    } catch (error) {
      throw blame(error, step.start);
    }
    this.#target.schema.forget();
    if (!step.end) return;
    this.#saved();
    this.#reached(step.end);
  }

  async #applyBatch(steps: RowsStep[]): Promise<void> {
    const end = steps.at(-1)?.end;
    if (!end) return;
    const applied = steps.filter(({ changes }) => changes.length > 0);
    if (applied.length > 0) {
      try {
        await this.#write(applied, ['BEGIN'], ['ROLLBACK', 'BEGIN'], end);
      } catch (error) {
        if (error instanceof SyncError) await this.#keepWorkBefore(error, steps);
        throw error;
      }
      await this.#commit(applied.length);
    } else if (this.#unsaved || steps.some(({ content }) => content !== 'nothing')) {
      this.#unsaved = end;
    }
    this.#status.transactionsSkipped += steps.filter(
      (step) => step.changes.length === 0 && step.content === 'transaction',
    ).length;
    this.#reached(end);
  }

  /** So that the job stops exactly at the transaction at fault. */
  async #keepWorkBefore({ at }: SyncError, steps: RowsStep[]): Promise<void> {
    await this.#target.session.run(['ROLLBACK']);
    this.#uncommitted = { rows: 0, conflicts: [] };
    await this.#applyBatch(
      steps.slice(
        0,
        Math.max(
          0,
          steps.findIndex(({ start }) => start === at),
        ),
      ),
    );
  }

  async #applyPart(step: RowsStep): Promise<void> {
    const savepoint = `part${step.part}`;
    const opening = [...(this.#inParts ? [] : ['BEGIN']), `SAVEPOINT ${savepoint}`];
    this.#inParts = true;
    await this.#write([step], opening, [`ROLLBACK TO ${savepoint}`], step.end);
    if (!step.end) return;
    await this.#commit(1);
    this.#reached(step.end);
  }

  /** Tries everything at once. If the target is not as expected, runs `undo` and goes row by row to find out why. */
  async #write(steps: RowsStep[], opening: string[], undo: string[], end: Checkpoint | undefined): Promise<void> {
    const { session, schema, state, rows } = this.#target;
    const closing = end ? [{ sql: state.update({ checkpoint: end }), expected: 1 }] : [];
    const plan = await this.#plan(steps);
    for (const { changes } of steps) this.#uncommitted.rows += changes.length;
    if (plan && (await rows.execute([...opening.map((sql) => ({ sql })), ...plan, ...closing]))) return;

    await session.run(plan ? undo : opening);
    schema.forgetTables();
    for (const { changes, start } of steps) {
      const choice = choiceAt(this.#stored.decision, start);
      try {
        const side = choice === 'source' || choice === 'target' ? choice : undefined;
        for (const { at, table, kept } of await rows.applyEach(changes, start, side)) {
          this.#uncommitted.conflicts.push({ at, table, kept });
        }
      } catch (error) {
        throw blame(error, start);
      }
    }
    if (!(await rows.execute(closing))) {
      throw new SyncError('SYNC_STATE_INVALID', "The job's row in binrelay_jobs on the target cannot be updated.");
    }
  }

  async #plan(steps: RowsStep[]): Promise<PlannedStatement[] | undefined> {
    const { schema, rows } = this.#target;
    try {
      return await rows.plan(
        steps.map(({ changes }) => changes),
        await schema.linkedTables(),
      );
    } catch (error) {
      // Going row by row meets it again, and knows which transaction to blame.
      if (error instanceof SyncError || isRejection(error)) return undefined;
      throw error;
    }
  }

  async #commit(transactions: number): Promise<void> {
    await this.#target.session.run(['COMMIT']);
    const { rows, conflicts } = this.#uncommitted;
    this.#uncommitted = { rows: 0, conflicts: [] };
    this.#inParts = false;
    this.#saved();
    this.#status.transactionsApplied += transactions;
    this.#status.rowsApplied += rows;
    this.#status.conflicts += conflicts.length;
    for (const { at, table, kept } of conflicts) {
      this.#logger.warn({ at: formatPosition(at) }, `Conflict in ${table}: kept the ${kept}'s row`);
    }
  }

  #saved(): void {
    this.#unsaved = undefined;
    this.#savedAt = performance.now();
  }

  #reached({ place: { file, offset }, pendingXa }: Checkpoint): void {
    this.#status.position = { file, offset };
    this.#status.pendingXa = Object.keys(pendingXa).length;
  }
}
