import { createHash } from 'node:crypto';
import { comparePositions, formatPosition, type Position } from '../../binlog/position.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import { CONFLICTS_TABLE, COPIES_TABLE, decodeState, encodeState, JOBS_TABLE } from '../bookkeeping.ts';
import type { Checkpoint, ObjectName } from '../change.ts';
import type { SyncJobOptions } from '../options.ts';
import type { Session } from '../server/session.ts';
import { isMissingTable, listDatabases, listTables } from '../server/tables.ts';
import { quoteTable, textLiteral } from '../values/literals.ts';

export type Choice = 'source' | 'target' | 'skip' | 'retry';

/** A person's answer to a stop. It holds for the transaction at `at` only. */
export interface Decision {
  readonly at: Position | undefined;
  readonly choice: Choice;
}

export function choiceAt(decision: Decision | undefined, start: Position): Choice | undefined {
  return decision?.at && comparePositions(decision.at, start) === 0 ? decision.choice : undefined;
}

export interface Stop {
  readonly at: Position | undefined;
  readonly code: string;
  readonly message: string;
  readonly details: readonly string[];
}

/** The DDL of the source transaction at `at`, which commits by itself and so cannot share a transaction with us. */
export interface Journal {
  readonly at: Position;
  /** A digest of the definitions that it changes, taken before it ran. Absent once it has run. */
  readonly before?: string;
}

export interface JobState {
  checkpoint: Checkpoint;
  /** Present until the first copy is complete: what there was to copy when the job began. */
  copying: { readonly listed: readonly ObjectName[] };
  journal: Journal;
  stopped: Stop;
  decision: Decision;
}

/** A table or database of the first copy, under its source name. */
export interface CopyRecord extends ObjectName {
  /** Where its snapshot was taken; absent while it is unfinished. */
  readonly snapshot?: Position;
  /** The target had the table already, empty, so its definition is the user's. */
  readonly premade?: boolean;
  /** At its snapshot the source no longer had it. */
  readonly gone?: boolean;
}

export interface ConflictRecord {
  readonly at: Position;
  readonly table: string;
  readonly kept: 'source' | 'target';
  readonly details: readonly string[];
  /** SQL for the report to the other side. */
  readonly report: string;
}

const STATE_COLUMNS = ['checkpoint', 'copying', 'journal', 'stopped', 'decision'] as const;
const MARKER = 'marker VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL';
const DEFINITIONS: Readonly<Record<string, string>> = {
  [JOBS_TABLE]: `${MARKER} PRIMARY KEY, job TEXT, ${STATE_COLUMNS.map((name) => `${name} LONGTEXT`).join(', ')}`,
  [COPIES_TABLE]: `${MARKER}, id CHAR(32) NOT NULL, record TEXT NOT NULL, PRIMARY KEY (marker, id)`,
  [CONFLICTS_TABLE]:
    `id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, at DATETIME(6) NOT NULL, ${MARKER}, job TEXT, ` +
    'source_position TEXT, table_name TEXT, kept VARCHAR(6), details LONGTEXT, report LONGBLOB',
};

const digest = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 32);

/** A job's records in the target. They are kept by marker, so that renaming a job does not lose its place. */
export class StateStore {
  readonly #session: Session;
  readonly #job: SyncJobOptions;
  readonly #marker: string;

  constructor(session: Session, job: SyncJobOptions) {
    this.#session = session;
    this.#job = job;
    this.#marker = textLiteral(job.marker);
  }

  /** The lock belongs to the connection that writes, so a process that has lost it can commit nothing. */
  async lock(waitSeconds: number): Promise<boolean> {
    return (
      (await this.#session.value(`SELECT GET_LOCK('binrelay.${digest(this.#job.marker)}',${waitSeconds})`)) === '1'
    );
  }

  /** Looks first, since even CREATE ... IF NOT EXISTS is logged. */
  async createTables(): Promise<void> {
    const database = this.#job.stateDatabase;
    if (!(await listDatabases(this.#session)).includes(database)) {
      await this.#session.run([`CREATE DATABASE IF NOT EXISTS ${quoteIdentifier(database)}`]);
    }
    const existing = await listTables(this.#session, database);
    for (const [name, columns] of Object.entries(DEFINITIONS)) {
      if (existing.some(({ table }) => table === name)) continue;
      await this.#session.run([
        `CREATE TABLE IF NOT EXISTS ${this.#table(name)} (${columns}) ENGINE=InnoDB CHARSET=utf8mb4`,
      ]);
    }
  }

  async read(): Promise<Partial<JobState>> {
    try {
      const sql = `SELECT ${STATE_COLUMNS.join()} FROM ${this.#table(JOBS_TABLE)} WHERE marker=${this.#marker}`;
      const [row = []] = await this.#session.rows(sql);
      return Object.fromEntries(
        STATE_COLUMNS.map((name, i) => [name, row[i] ? decodeState(String(row[i])) : undefined]),
      );
    } catch (error) {
      if (isMissingTable(error)) return {};
      throw error;
    }
  }

  /** Forgets an earlier copy under this marker, if its job's row was deleted to start afresh. */
  async begin(state: Partial<JobState>): Promise<void> {
    await this.#session.run([
      'BEGIN',
      `DELETE FROM ${this.#table(COPIES_TABLE)} WHERE marker=${this.#marker}`,
      `INSERT INTO ${this.#table(JOBS_TABLE)} (marker,job) VALUES (${this.#marker},${textLiteral(this.#job.name)})`,
      this.update(state),
      'COMMIT',
    ]);
  }

  /** The statement that stores these parts of the state; `undefined` clears one. */
  update(state: Partial<JobState>): string {
    const assignments = Object.entries(state).map(
      ([name, value]) => `${name}=${value ? textLiteral(encodeState(value)) : 'NULL'}`,
    );
    return `UPDATE ${this.#table(JOBS_TABLE)} SET ${assignments.join()} WHERE marker=${this.#marker}`;
  }

  async write(state: Partial<JobState>): Promise<void> {
    await this.#session.run([this.update(state)]);
  }

  async readCopies(): Promise<CopyRecord[]> {
    const rows = await this.#session.rows(
      `SELECT record FROM ${this.#table(COPIES_TABLE)} WHERE marker=${this.#marker}`,
    );
    return rows.map(([record]) => decodeState(String(record)));
  }

  async writeCopies(records: readonly CopyRecord[]): Promise<void> {
    const rows = records.map(({ database, table, snapshot, premade, gone }) => {
      const record = textLiteral(encodeState({ database, table, snapshot, premade, gone }));
      return `(${this.#marker},'${digest([database, table])}',${record})`;
    });
    await this.#session.run([`REPLACE INTO ${this.#table(COPIES_TABLE)} VALUES ${rows.join()}`]);
  }

  async recordConflict({ at, table, kept, details, report }: ConflictRecord): Promise<void> {
    const texts = [this.#job.name, formatPosition(at), table, kept, details.join('\n')].map(textLiteral);
    await this.#session.run([
      `INSERT INTO ${this.#table(CONFLICTS_TABLE)} (at,marker,job,source_position,table_name,kept,details,report) ` +
        `VALUES (UTC_TIMESTAMP(6),${this.#marker},${texts.join()},${report})`,
    ]);
  }

  #table(table: string): string {
    return quoteTable({ database: this.#job.stateDatabase, table });
  }
}
