import { like } from '../../sql/like.ts';
import { SyncError } from '../errors.ts';
import type { Session } from '../server/session.ts';
import { describeTable, findColumn, listForeignKeys, type Table, whyNotTransactional } from '../server/tables.ts';
import { nameOf, type Shape, tableKey, type TableName } from '../values/cells.ts';
import { textLiteral } from '../values/literals.ts';
import { TableWriter } from './table-writer.ts';

/** Bounds how long a change made on the target alone, such as of a table's engine, goes unnoticed. */
const TRUSTED_FOR_MS = 30_000;
const GRANT = /^GRANT (.+?) ON (\*|`(?:[^`]|``)+`)\.(\*|`(?:[^`]|``)+`) TO /;

function unguardedTriggers({ database, table }: TableName): string {
  return (
    `FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA=${textLiteral(database)} ` +
    `AND EVENT_OBJECT_TABLE=${textLiteral(table)} AND LOCATE('@binrelay_sync',ACTION_STATEMENT)=0`
  );
}

/** Counts the triggers that would repeat an effect which is already in the source's binlog. */
export function countTriggers(table: TableName): string {
  return `SELECT COUNT(*) ${unguardedTriggers(table)}`;
}

/** What is known of the target's tables. It hands out writers only for those that are safe to write. */
export class TargetSchema {
  readonly #session: Session;
  readonly #tables = new Map<string, Table>();
  #writers = new WeakMap<Shape, TableWriter>();
  #linked: Set<string> | undefined;
  #grants: string[] | undefined;
  #readAt = performance.now();

  constructor(session: Session) {
    this.#session = session;
  }

  /** Keeps the foreign keys, which are slow to list on a server with many tables. */
  forgetTables(): void {
    this.#tables.clear();
    this.#writers = new WeakMap();
    this.#grants = undefined;
  }

  forget(): void {
    this.forgetTables();
    this.#linked = undefined;
    this.#readAt = performance.now();
  }

  forgetIfOld(): void {
    if (performance.now() - this.#readAt > TRUSTED_FOR_MS) this.forget();
  }

  known(shape: Shape): TableWriter | undefined {
    return this.#writers.get(shape);
  }

  async writer(shape: Shape): Promise<TableWriter> {
    const known = this.known(shape);
    if (known) return known;
    const cached = this.#tables.get(tableKey(shape));
    const fits = cached && shape.fields.every(({ name }) => findColumn(cached, name));
    const writer = new TableWriter(this.#session, fits ? cached : await this.table(shape), shape);
    this.#writers.set(shape, writer);
    return writer;
  }

  /** The tables on either end of a foreign key, by `tableKey` in lower case. */
  async linkedTables(): Promise<ReadonlySet<string>> {
    this.#linked ??= new Set((await listForeignKeys(this.#session)).flat().map((name) => tableKey(name).toLowerCase()));
    return this.#linked;
  }

  async table(name: TableName): Promise<Table> {
    const table = await describeTable(this.#session, name);
    if (!table) throw unsafe(name, 'does not exist. Create it, copy it with copy_from, or exclude it in the rules.');
    await this.refuseUnsafe(name);
    this.#tables.set(tableKey(name), table);
    return table;
  }

  async refuseUnsafe(name: TableName): Promise<void> {
    const problem = await whyNotTransactional(this.#session, name);
    if (problem) throw unsafe(name, problem);
    if (!(await this.#seesTriggers(name))) {
      throw unsafe(name, 'may have triggers that this account cannot see. Grant it TRIGGER on the table.');
    }
    const trigger = await this.#session.value(`SELECT TRIGGER_NAME ${unguardedTriggers(name)}`);
    if (trigger !== undefined) {
      const remedy = 'Drop it, or put its body inside IF @binrelay_sync IS NULL THEN ... END IF.';
      throw unsafe(name, `has the trigger ${trigger}, whose effects would be applied twice. ${remedy}`);
    }
  }

  async #seesTriggers({ database, table }: TableName): Promise<boolean> {
    this.#grants ??= (await this.#session.rows('SHOW GRANTS')).map(([line]) => String(line));
    const unquote = (name: string): string => name.slice(1, -1).replaceAll('``', '`');
    return this.#grants.some((line) => {
      const [, privileges = '', onDatabase = '', onTable = ''] = GRANT.exec(line) ?? [];
      if (!/(^|, ?)(TRIGGER|ALL PRIVILEGES)(,|$)/.test(privileges)) return false;
      if (onDatabase === '*') return true;
      if (onTable === '*') return like(database, unquote(onDatabase));
      return unquote(onDatabase) === database && unquote(onTable) === table;
    });
  }
}

function unsafe(name: TableName, problem: string): SyncError {
  return new SyncError('SYNC_UNSAFE_TABLE', `The target's table ${nameOf(name)} ${problem}`);
}
