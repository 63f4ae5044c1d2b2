import type { Position } from '../../binlog/position.ts';
import { encodeReport, type ReportedRow } from '../bookkeeping.ts';
import type { Change, Witness } from '../change.ts';
import { SyncError } from '../errors.ts';
import { OPPOSITE_POLICY, type SyncJobOptions } from '../options.ts';
import type { Session } from '../server/session.ts';
import { readCells, selectAll, selectList } from '../server/tables.ts';
import { type Cell, nameOf, showRow } from '../values/cells.ts';
import type { ConflictRecord, StateStore } from './state.ts';
import type { SqlRow, TableWriter } from './table-writer.ts';

/** Ends an exchange of reports between sides whose rules can never make their rows equal. */
const MOST_ROUNDS = 32;

/** A change that did not apply, as SQL. */
export interface Clash {
  readonly writer: TableWriter;
  readonly change: Change;
  readonly before: SqlRow | undefined;
  readonly after: SqlRow | undefined;
  readonly at: Position;
}

/** A row of the target that stands in a change's way. */
interface Rival {
  readonly cells: Cell[];
  /** It has the key of the changed row; otherwise it collides with the new values on some unique key. */
  readonly sameKey: boolean;
  /** It is exactly the row that the source changed or reports. */
  readonly expected: boolean;
  /** By the newest column: below zero if it is older than the source's row. */
  readonly age: number;
}

/**
 * Settles conflicts by the job's policy.
 *
 * A policy alone does not make two sides converge: if one inserts and deletes a row while the other inserts it too,
 * the second insert arrives without any conflict. So each record of a conflict also reports the rows as they now
 * are. The job in the other direction reads that from the binlog, in order, and settles any difference in the same
 * way, until one side finds nothing to answer.
 */
export class ConflictResolver {
  readonly #session: Session;
  readonly #state: StateStore;
  readonly #job: SyncJobOptions;

  constructor(session: Session, state: StateStore, job: SyncJobOptions) {
    this.#session = session;
    this.#state = state;
    this.#job = job;
  }

  /** `choice` is a person's decision, which overrides the policy. Gives undefined if a report needed no answer. */
  async settle(clash: Clash, choice: 'source' | 'target' | undefined): Promise<ConflictRecord | undefined> {
    const { writer, change, at } = clash;
    const { witness } = change;
    if (witness) this.#checkWitness(witness);
    const rivals = await this.#findRivals(clash);
    if (witness && (change.after ? rivals.some(({ expected }) => expected) : rivals.length === 0)) return undefined;

    const details = describe(clash, rivals);
    const sourceWins = this.#decide(clash, rivals, choice, details);
    if (sourceWins) await this.#overrule(clash, rivals);
    const round = (witness?.round ?? 0) + 1;
    const reports = choice === undefined && round < MOST_ROUNDS;
    const report = reports ? await this.#report(clash, sourceWins ? rivals : [], round) : 'NULL';
    const record = {
      at,
      table: nameOf(writer.table),
      kept: sourceWins ? 'source' : 'target',
      details,
      report,
    } as const;
    await this.#state.recordConflict(record);
    return record;
  }

  #checkWitness({ job, policy }: Witness): void {
    const wanted = OPPOSITE_POLICY[policy];
    if (this.#job.onConflict === wanted) return;
    const problem = `The job ${job} in the other direction has on_conflict = "${policy}"`;
    throw new SyncError('SYNC_CONFIG_INVALID', `${problem}, so this one needs "${wanted}" for the sides to converge.`);
  }

  async #findRivals({ writer, before, after }: Clash): Promise<Rival[]> {
    const row = before ?? after ?? [];
    const sameKey = writer.keyed ? writer.hasKey(row) : 'FALSE';
    const newest = after && writer.valueOf(this.#job.newestColumn ?? '', after);
    const age = newest
      ? `CASE WHEN ${newest.column}<=>${newest.value} THEN 0 ` +
        `WHEN ${newest.column} IS NULL OR ${newest.column}<${newest.value} THEN -1 ELSE 1 END`
      : '0';
    const { fields } = writer.table;
    const rows = await this.#session.rows(
      `SELECT ${selectList(writer.table)},${sameKey},${writer.matches(row)},${age} FROM ${writer.quoted} ` +
        `WHERE ${sameKey} OR ${after ? writer.collidesWith(after) : 'FALSE'} FOR UPDATE`,
    );
    return rows.map((raw) => {
      const [key, expected, age = 0] = raw.slice(-3).map((flag) => Number(flag?.toString() ?? 0));
      return { cells: readCells(fields, raw), sameKey: key === 1, expected: expected === 1, age };
    });
  }

  #decide(clash: Clash, rivals: Rival[], choice: 'source' | 'target' | undefined, details: string[]): boolean {
    const { writer, change, before, after } = clash;
    const { onConflict, newestColumn = '', name } = this.#job;
    const stop = (why: string): SyncError =>
      new SyncError('SYNC_CONFLICT', `Conflict in ${nameOf(writer.table)}: ${why}.`, details);
    if (choice === 'target' || (choice === 'source' && writer.keyed)) return choice === 'source';
    if (choice === 'source' && rivals.length === 0) return true;
    if (onConflict === 'stop') throw stop("the target's row is not what the source changed");
    if (!writer.keyed) throw stop('the table has no key by which to choose between the rows');
    if (onConflict !== 'newest') return onConflict === 'source';
    if (!writer.valueOf(newestColumn, before ?? after ?? [])) throw stop(`the table has no column ${newestColumn}`);
    // A deleted row has no time, so a row that was changed outlives it.
    if (!after) return rivals.length === 0;
    // Both sides keep their row on a tie. Their reports then break it the same way, by the jobs' names.
    const winsTies = change.witness !== undefined && change.witness.job < name;
    return rivals.every(({ expected, age }) => (expected && before) || age < 0 || (age === 0 && winsTies));
  }

  async #overrule({ writer, before, after }: Clash, rivals: Rival[]): Promise<void> {
    const sameKey = writer.hasKey(before ?? after ?? []);
    const exists = rivals.some((rival) => rival.sameKey);
    const statements: string[] = [];
    if (after && rivals.some((rival) => !rival.sameKey)) {
      statements.push(writer.delete(`(${writer.collidesWith(after)}) AND NOT (${sameKey})`));
    }
    if (after) statements.push(exists ? writer.update(after, sameKey) : writer.change(undefined, after));
    else if (exists) statements.push(writer.delete(sameKey));
    if (statements.length > 0) await this.#session.run(statements);
  }

  /** Gives SQL for a report on every key that the conflict touched. */
  async #report(clash: Clash, overruled: Rival[], round: number): Promise<string> {
    const { writer, change } = clash;
    const { table, shape } = writer;
    const rows: ReportedRow[] = overruled
      .filter(({ sameKey }) => !sameKey)
      .map(({ cells }) => ({ shape: table, row: cells, present: false }));
    const images = [[change.before, clash.before] as const, [change.after, clash.after] as const];
    const keys = new Map(images.flatMap(([row, sql]) => (row && sql ? [[writer.hasKey(sql), row] as const] : [])));
    for (const [key, row] of keys) {
      const [raw] = await this.#session.rows(`${selectAll(table)} WHERE ${key} FOR UPDATE`);
      rows.push(
        raw ? { shape: table, row: readCells(table.fields, raw), present: true } : { shape, row, present: false },
      );
    }
    const witness = { job: this.#job.name, policy: this.#job.onConflict, round };
    await this.#session.stage('@binrelay_report', Buffer.from(encodeReport({ witness, rows })));
    return '@binrelay_report';
  }
}

function describe({ writer, change }: Clash, rivals: Rival[]): string[] {
  const { fields } = change.shape;
  const source = change.witness
    ? [`source now:    ${showRow(fields, change.after)}`]
    : [`source before: ${showRow(fields, change.before)}`, `source after:  ${showRow(fields, change.after)}`];
  const target = rivals.length > 0 ? rivals.map(({ cells }) => cells) : [undefined];
  return [...source, ...target.map((cells) => `target:        ${showRow(writer.table.fields, cells)}`)];
}
