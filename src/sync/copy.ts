import type { Logger } from 'pino';
import { comparePositions, type Position } from '../binlog/position.ts';
import { translateStatement } from '../rules/statements.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import type { Change, DdlStatement, ObjectName } from './change.ts';
import { SyncError } from './errors.ts';
import type { Mapper } from './mapping.ts';
import { DEFAULT_STATE_DATABASE } from './options.ts';
import type { Session } from './server/session.ts';
import { currentPosition } from './server/settings.ts';
import {
  describeTable,
  isMissingTable,
  type ListedTable,
  listDatabases,
  listForeignKeys,
  listTables,
  readCells,
  selectAll,
  showCreate,
  whyNotTransactional,
} from './server/tables.ts';
import type { CopyProgress, SyncJobStatus } from './status.ts';
import type { CopyRecord } from './target/state.ts';
import type { Target } from './target/target.ts';
import { nameOf, tableKey, type TableName } from './values/cells.ts';
import { quoteTable } from './values/literals.ts';

/** Writers queue behind a waiting LOCK TABLES, so it soon gives up, and the job tries again. */
const LOCK_WAIT_SECONDS = 2;
const UTF8MB4 = 45;
const NO_LINKS: ReadonlySet<string> = new Set();

export interface CopyContext {
  /** Two connections to the source: one reads, the other holds the brief lock. */
  readonly reader: Session;
  readonly locker: Session;
  readonly target: Target;
  readonly mapper: Mapper;
  readonly status: SyncJobStatus;
  readonly logger: Logger;
}

/** The source's databases and tables that pass the rules. */
export async function listPassing(
  source: Session,
  mapper: Mapper,
): Promise<{ databases: string[]; tables: ListedTable[] }> {
  const passes = (name: string): boolean =>
    name !== DEFAULT_STATE_DATABASE && mapper.rules.database(name) !== undefined;
  const databases = (await listDatabases(source)).filter(passes);
  const tables: ListedTable[] = [];
  for (const database of databases) {
    for (const table of await listTables(source, database)) if (mapper.name(table)) tables.push(table);
  }
  return { databases, tables };
}

/** The same, as bare names. */
export async function listObjects(source: Session, mapper: Mapper): Promise<ObjectName[]> {
  const { databases, tables } = await listPassing(source, mapper);
  return [
    ...databases.map((database) => ({ database })),
    ...tables.map(({ database, table }) => ({ database, table })),
  ];
}

/** Tables joined by foreign keys share a snapshot: between two, a cascade would be lost or a parent missing. */
function groupByForeignKeys(tables: readonly TableName[], keys: readonly [TableName, TableName][]): TableName[][] {
  const groups = new Map(tables.map((table) => [tableKey(table), [table]]));
  for (const [child, parent] of keys) {
    const [one, other] = [groups.get(tableKey(child)), groups.get(tableKey(parent))];
    if (!one || !other || one === other) continue;
    other.push(...one);
    for (const table of one) groups.set(tableKey(table), other);
  }
  return [...new Set(groups.values())];
}

/** Copies schema and rows, and records where in the binlog each table was taken, for the stream to carry on from. */
export class FirstCopy {
  readonly #context: CopyContext;
  readonly #records = new Map<string, CopyRecord>();
  readonly #progress: CopyProgress = { tablesDone: 0, tablesTotal: 0, rowsDone: 0, rowsEstimated: 0, table: '' };

  constructor(context: CopyContext) {
    this.#context = context;
  }

  /** What was `listed` at the job's start and is gone by now gets a snapshot too, so that the stream skips its past. */
  async run(listed: readonly ObjectName[]): Promise<void> {
    const { reader, locker, target, mapper, status } = this.#context;
    for (const record of await target.state.readCopies()) this.#records.set(tableKey(record), record);
    await reader.run([
      `SET lock_wait_timeout=${LOCK_WAIT_SECONDS}`,
      'SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ',
    ]);
    // InnoDB takes its own table lock, which waits for prepared XA transactions too, only without autocommit.
    await locker.run([
      `SET autocommit=0, lock_wait_timeout=${LOCK_WAIT_SECONDS}, innodb_lock_wait_timeout=${LOCK_WAIT_SECONDS}`,
    ]);
    status.copy = this.#progress;
    // The rules may have been changed since.
    const stillPasses = ({ database, table }: ObjectName): boolean =>
      (table === undefined ? mapper.rules.database(database) : mapper.name({ database, table })) !== undefined;
    // Until a listing shows nothing new, since tables may be created or renamed meanwhile.
    for (;;) {
      const { databases, tables } = await listPassing(reader, mapper);
      const known = [...listed, ...this.#records.values()].filter(stillPasses);
      for (const database of new Set([...databases, ...known.map((name) => name.database)]))
        if (!this.#records.has(tableKey({ database }))) await this.#copyDatabase(database);
      const names = new Map<string, TableName>();
      for (const { database, table } of [...tables, ...known]) {
        if (table !== undefined) names.set(tableKey({ database, table }), { database, table });
      }
      const keys = await listForeignKeys(reader);
      const groups = groupByForeignKeys([...names.values()], keys).filter((group) => !this.#isCopied(group));
      if (groups.length === 0) break;
      const unfinished = new Set(groups.flat().map(tableKey));
      const waiting = tables.filter((table) => unfinished.has(tableKey(table)));
      Object.assign(this.#progress, {
        tablesDone: tables.length - waiting.length,
        tablesTotal: tables.length,
        rowsEstimated: waiting.reduce((sum, table) => sum + table.estimatedRows, this.#progress.rowsDone),
      });
      for (const group of groups) await this.#copyGroup(group);
    }
    await target.state.write({ copying: undefined });
    status.copy = null;
  }

  /** A foreign key that was added meanwhile may join tables of different snapshots, which are then copied again. */
  #isCopied(group: readonly TableName[]): boolean {
    const snapshots = group.map((name) => this.#records.get(tableKey(name))?.snapshot);
    const [first] = snapshots;
    return snapshots.every((snapshot) => first && snapshot && comparePositions(snapshot, first) === 0);
  }

  async #copyDatabase(database: string): Promise<void> {
    const { reader, target, mapper } = this.#context;
    const snapshot = await currentPosition(reader.server);
    const definition = await showCreate(reader, database);
    const arrivesAs = mapper.rules.database(database) ?? database;
    if (definition && !(await listDatabases(target.session)).includes(arrivesAs)) await this.#create(definition, '');
    await this.#record([{ database, snapshot }]);
  }

  async #copyGroup(group: readonly TableName[]): Promise<void> {
    const { reader } = this.#context;
    const { snapshot, existing } = await this.#openSnapshot(group);
    const finished: CopyRecord[] = [];
    for (const name of group) {
      const premade = await this.#clearTarget(name);
      finished.push({ ...name, snapshot, premade, gone: !existing.includes(name) });
      if (!existing.includes(name)) continue;
      const problem = await whyNotTransactional(reader, name);
      if (problem) throw new SyncError('SYNC_UNSAFE_TABLE', `The source's table ${nameOf(name)} ${problem}`);
      await this.#record([{ ...name, premade }]);
      if (!premade) await this.#create((await showCreate(reader, name.database, name.table)) ?? '', name.database);
      await this.#copyRows(name);
      this.#progress.tablesDone++;
    }
    await reader.run(['COMMIT']);
    await this.#record(finished);
  }

  /** No write to these tables is under way while the snapshot opens and the position is read, so the two agree. */
  async #openSnapshot(group: readonly TableName[]): Promise<{ snapshot: Position; existing: TableName[] }> {
    const { reader, locker } = this.#context;
    const existing: TableName[] = [];
    for (const name of group) if (await showCreate(reader, name.database, name.table)) existing.push(name);
    try {
      if (existing.length > 0)
        await locker.run([`LOCK TABLES ${existing.map((name) => `${quoteTable(name)} READ`).join()}`]);
    } catch (error) {
      if (isMissingTable(error)) return this.#openSnapshot(group);
      throw error;
    }
    // Touching a table holds off DDL on it until the snapshot ends.
    const touches = existing.map((name) => `SELECT 1 FROM ${quoteTable(name)} LIMIT 0`);
    await reader.run(['START TRANSACTION WITH CONSISTENT SNAPSHOT', ...touches]);
    const snapshot = await currentPosition(reader.server);
    await locker.run(['COMMIT', 'UNLOCK TABLES']);
    return { snapshot, existing };
  }

  /** Removes what an interrupted copy left. Gives whether the user has made the table beforehand. */
  async #clearTarget(source: TableName): Promise<boolean> {
    const { target, mapper } = this.#context;
    const name = mapper.name(source) ?? source;
    const earlier = this.#records.get(tableKey(source));
    if (!(await showCreate(target.session, name.database, name.table))) return false;
    if (earlier) {
      // No longer finished, should the job die before the table is filled again.
      if (earlier.snapshot) await this.#record([{ ...source, premade: earlier.premade }]);
      await target.ddl.run(this.#statement(`${earlier.premade ? 'TRUNCATE' : 'DROP'} TABLE ${quoteTable(name)}`, ''));
      return earlier.premade === true;
    }
    if ((await target.session.value(`SELECT 1 FROM ${quoteTable(name)} LIMIT 1`)) === undefined) return true;
    const remedy = 'Empty it, exclude it in the rules, or leave out copy_from if the sides are equal already.';
    throw new SyncError('SYNC_COPY_FAILED', `The target's table ${nameOf(name)} already has rows. ${remedy}`);
  }

  async #create(definition: string, database: string): Promise<void> {
    const { target, mapper } = this.#context;
    // Qualified, so that the rules can move the table to any database.
    const sql = database
      ? definition.replace('CREATE TABLE ', () => `CREATE TABLE ${quoteIdentifier(database)}.`)
      : definition;
    const statement = this.#statement(sql, database);
    const verdict = translateStatement(mapper.rules, statement);
    if (verdict.action === 'keep')
      return target.ddl.run({ ...statement, sql: verdict.sql, database: verdict.database });
    const reason = verdict.action === 'refuse' ? verdict.reason : 'nothing of it passes';
    const problem = `A definition cannot be translated safely: ${reason}. Create it on the target yourself, empty.`;
    throw new SyncError('SYNC_COPY_FAILED', problem, [definition]);
  }

  #statement(sql: string, database: string): DdlStatement {
    const logged = { sql: Buffer.from(sql), database, sqlMode: 0n, clientCollation: UTF8MB4 };
    const settings = { foreign_key_checks: '0', explicit_defaults_for_timestamp: '1' };
    return { ...logged, objects: [], settings, fromMariadb: this.#context.reader.mariadb };
  }

  async #copyRows(name: TableName): Promise<void> {
    const { reader, target, mapper, status, logger } = this.#context;
    const table = await describeTable(reader, name);
    const mapping = table && mapper.table(table);
    if (!table || !mapping) return;
    const { shape } = mapping;
    this.#progress.table = nameOf(name);
    target.schema.forgetTables();
    await target.schema.writer(shape);
    let copied = 0;
    for await (const chunk of reader.stream(selectAll(table))) {
      const changes: Change[] = [];
      for (const raw of chunk) {
        const after = mapping.row(readCells(table.fields, raw));
        if (after) changes.push({ shape, before: undefined, after, foreignKeyChecks: false });
      }
      await this.#insert(changes);
      copied += changes.length;
      status.rowsCopied += changes.length;
      this.#progress.rowsDone += chunk.length;
    }
    logger.info({ rows: copied }, `Copied ${nameOf(name)}`);
  }

  async #insert(changes: Change[]): Promise<void> {
    const { session, rows } = this.#context.target;
    const plan = await rows.plan([changes], NO_LINKS);
    await session.run(['SET foreign_key_checks=0', 'BEGIN']);
    if (!plan || !(await rows.execute(plan))) {
      await session.run(['ROLLBACK', 'BEGIN']);
      const conflicts = await rows.applyEach(changes, { file: 'first copy', offset: 0 });
      this.#context.status.conflicts += conflicts.length;
    }
    await session.run(['COMMIT']);
  }

  async #record(records: CopyRecord[]): Promise<void> {
    await this.#context.target.state.writeCopies(records);
    for (const record of records) this.#records.set(tableKey(record), record);
  }
}
