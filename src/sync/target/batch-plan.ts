import type { Change } from '../change.ts';
import { PACKET_SIZE } from '../server/session.ts';
import { tableKey } from '../values/cells.ts';
import type { Alternative, SqlRow, TableWriter } from './table-writer.ts';

export interface PlannedStatement {
  readonly sql: string;
  /** The rows that it must match. */
  readonly expected?: number;
}

/** The server tests each row against the alternatives of a WHERE in turn, so long lists cost their square. */
const ALTERNATIVES = 64;

/** All that a batch does to the row with one key. */
interface NetChange {
  readonly key: SqlRow;
  readonly before: SqlRow | undefined;
  after: SqlRow | undefined;
}

interface PendingTable {
  readonly writer: TableWriter;
  readonly rows: Map<string, NetChange>;
}

/**
 * Turns many row changes into few statements, each of which proves its own assumptions by an error or a row count.
 * Changes to one row are merged, and changes to different rows are regrouped by table and kind. That is optimistic:
 * where a unique key needs the source's order, a statement fails and the caller goes row by row.
 * Tables that have no key, or are linked by foreign keys, always keep the source's order.
 */
export class BatchPlan {
  readonly #linkedTables: ReadonlySet<string>;
  readonly #statements: PlannedStatement[] = [];
  readonly #pending = new Map<string, PendingTable>();
  readonly #tables = new Map<TableWriter, { id: string; linked: boolean }>();
  #inserts: { writer: TableWriter; tuples: string[] } | undefined;
  #foreignKeyChecks: boolean | undefined;

  constructor(linkedTables: ReadonlySet<string>) {
    this.#linkedTables = linkedTables;
  }

  get writers(): Iterable<TableWriter> {
    return this.#tables.keys();
  }

  add(writer: TableWriter, change: Change): void {
    const before = change.before && writer.toSql(change.before);
    const after = change.after && writer.toSql(change.after);
    const { id, linked } = this.#describe(writer);
    if (writer.keyed && !linked && this.#merge(id, writer, before, after)) return;
    this.#flushTable(id);
    if (linked && change.foreignKeyChecks !== this.#foreignKeyChecks) {
      this.#flushInserts();
      this.#foreignKeyChecks = change.foreignKeyChecks;
      this.#statements.push({ sql: `SET foreign_key_checks=${Number(change.foreignKeyChecks)}` });
    }
    if (before || this.#inserts?.writer !== writer) this.#flushInserts();
    if (before) this.#statements.push({ sql: writer.change(before, after), expected: 1 });
    else if (after) (this.#inserts ??= { writer, tuples: [] }).tuples.push(writer.tuple(after));
  }

  finish(): PlannedStatement[] {
    for (const id of this.#pending.keys()) this.#flushTable(id);
    this.#flushInserts();
    return this.#statements;
  }

  #describe(writer: TableWriter): { id: string; linked: boolean } {
    let table = this.#tables.get(writer);
    if (!table) {
      const id = tableKey(writer.table).toLowerCase();
      this.#tables.set(writer, (table = { id, linked: this.#linkedTables.has(id) }));
    }
    return table;
  }

  #merge(id: string, writer: TableWriter, before: SqlRow | undefined, after: SqlRow | undefined): boolean {
    const key = before ?? after ?? [];
    const identity = writer.identity(key);
    if (before && after && writer.identity(after) !== identity) return false;
    let table = this.#pending.get(id);
    if (table?.writer !== writer) {
      this.#flushTable(id);
      this.#pending.set(id, (table = { writer, rows: new Map() }));
    }
    const net = table.rows.get(identity);
    if (!net) {
      table.rows.set(identity, { key, before, after });
      return true;
    }
    const continues = before ? net.after?.every((value, i) => value === before[i]) : !net.after && writer.complete;
    if (continues) net.after = after;
    return continues === true;
  }

  #flushTable(id: string): void {
    const table = this.#pending.get(id);
    if (!table) return;
    this.#pending.delete(id);
    this.#flushInserts();
    const { writer } = table;
    const absent: string[] = [];
    const deleted: Alternative[] = [];
    const replaced: Alternative[] = [];
    const updated: string[] = [];
    const inserted: string[] = [];
    for (const { key, before, after } of table.rows.values()) {
      if (before) (after ? replaced : deleted).push(writer.alternative(before));
      if (after) (before ? updated : inserted).push(writer.tuple(after));
      else if (!before) absent.push(writer.hasKey(key));
    }
    const plan = this.#statements;
    for (const keys of pieces(absent, ALTERNATIVES)) plan.push({ sql: writer.count(keys.join(' OR ')), expected: 0 });
    for (const rows of pieces(deleted, ALTERNATIVES)) {
      plan.push({ sql: writer.delete(writer.anyOf(rows)), expected: rows.length });
    }
    for (const rows of pieces(replaced, ALTERNATIVES)) {
      plan.push({ sql: writer.count(writer.anyOf(rows)), expected: rows.length });
    }
    for (const tuples of pieces(updated)) plan.push({ sql: writer.overwrite(tuples) });
    for (const tuples of pieces(inserted)) plan.push({ sql: writer.insert(tuples) });
  }

  #flushInserts(): void {
    if (!this.#inserts) return;
    const { writer, tuples } = this.#inserts;
    this.#inserts = undefined;
    for (const piece of pieces(tuples)) this.#statements.push({ sql: writer.insert(piece) });
  }
}

/** Splits SQL into runs of about a packet at most. */
export function* pieces<T extends string | { sql: string }>(items: readonly T[], most = Infinity): Generator<T[]> {
  let start = 0;
  let size = 0;
  for (const [i, item] of items.entries()) {
    const { length } = typeof item === 'string' ? item : item.sql;
    if (i > start && (size + length > PACKET_SIZE || i - start >= most)) {
      yield items.slice(start, i);
      [start, size] = [i, 0];
    }
    size += length;
  }
  if (start < items.length) yield items.slice(start);
}
