import type { Position } from '../../binlog/position.ts';
import type { Change } from '../change.ts';
import { errnoOf, isRejection, SyncError } from '../errors.ts';
import { type Session, STRICT_MODE } from '../server/session.ts';
import { nameOf, showRow } from '../values/cells.ts';
import { BatchPlan, pieces, type PlannedStatement } from './batch-plan.ts';
import type { Clash, ConflictResolver } from './conflicts.ts';
import { countTriggers, type TargetSchema } from './schema.ts';
import type { ConflictRecord } from './state.ts';
import { isLargeRow, type TableWriter } from './table-writer.ts';

const DUPLICATE_KEY = [1022, 1062, 1586];
const LAX_MODE = STRICT_MODE.replace('STRICT_ALL_TABLES,', '');

/** Writes row changes inside a transaction that its caller owns: many at once if it can, else one by one. */
export class RowApplier {
  readonly #session: Session;
  readonly #schema: TargetSchema;
  readonly #resolver: ConflictResolver;

  constructor(session: Session, schema: TargetSchema, resolver: ConflictResolver) {
    this.#session = session;
    this.#schema = schema;
    this.#resolver = resolver;
  }

  /** Undefined if some change needs `applyEach`. */
  async plan(
    transactions: readonly (readonly Change[])[],
    linkedTables: ReadonlySet<string>,
  ): Promise<PlannedStatement[] | undefined> {
    const plan = new BatchPlan(linkedTables);
    for (const changes of transactions) {
      for (const change of changes) {
        const writer = this.#schema.known(change.shape) ?? (await this.#schema.writer(change.shape));
        const { before, after, witness } = change;
        if (witness || isLargeRow(before) || isLargeRow(after) || writer.hasInvalidEnum(after)) return undefined;
        plan.add(writer, change);
      }
    }
    // Checked last, when our own writes keep anyone from adding a trigger until we commit.
    return [...plan.finish(), ...[...plan.writers].map(({ table }) => ({ sql: countTriggers(table), expected: 0 }))];
  }

  /** False if a statement failed or matched other rows than it should. Earlier statements are then to be undone. */
  async execute(plan: readonly PlannedStatement[]): Promise<boolean> {
    try {
      for (const packet of pieces(plan)) {
        const counts = await this.#session.run(packet.map(({ sql }) => sql));
        if (packet.some(({ expected }, i) => expected !== undefined && expected !== counts[i])) return false;
      }
      return true;
    } catch (error) {
      if (isRejection(error) || error instanceof SyncError) return false;
      throw error;
    }
  }

  /** Applies changes in the source's order, and gives the conflicts that it settled. */
  async applyEach(changes: readonly Change[], at: Position, choice?: 'source' | 'target'): Promise<ConflictRecord[]> {
    const conflicts: ConflictRecord[] = [];
    for (const change of changes) {
      const writer = await this.#schema.writer(change.shape);
      try {
        const conflict = await this.#applyOne(writer, change, at, choice);
        if (conflict) conflicts.push(conflict);
      } catch (error) {
        if (!isRejection(error)) throw error;
        const { fields } = change.shape;
        throw new SyncError(
          'SYNC_REJECTED',
          `The target refused a row of ${nameOf(writer.table)} (error ${error.errno}).`,
          [
            error.message,
            `source before: ${showRow(fields, change.before)}`,
            `source after:  ${showRow(fields, change.after)}`,
          ],
        );
      }
    }
    return conflicts;
  }

  async #applyOne(
    writer: TableWriter,
    change: Change,
    at: Position,
    choice: 'source' | 'target' | undefined,
  ): Promise<ConflictRecord | undefined> {
    const before = change.before && (await writer.stage(change.before, 'binrelay_before'));
    const after = change.after && (await writer.stage(change.after, 'binrelay_after'));
    const clash: Clash = { writer, change, before, after, at };
    const lax = writer.hasInvalidEnum(change.after);
    if (lax) await this.#session.run([`SET sql_mode='${LAX_MODE}'`]);
    try {
      return (await this.#applies(clash)) ? undefined : await this.#resolver.settle(clash, choice);
    } finally {
      if (lax) await this.#session.run([`SET sql_mode='${STRICT_MODE}'`]);
    }
  }

  async #applies({ writer, change, before, after }: Clash): Promise<boolean> {
    const checks = `SET foreign_key_checks=${Number(change.foreignKeyChecks)}`;
    try {
      const [, matched] = await this.#session.run(change.witness ? [checks] : [checks, writer.change(before, after)]);
      return matched === 1;
    } catch (error) {
      if (DUPLICATE_KEY.includes(errnoOf(error) ?? 0)) return false;
      throw error;
    }
  }
}
