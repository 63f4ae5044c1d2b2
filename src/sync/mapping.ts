import { pathToFileURL } from 'node:url';
import { Rules } from '../rules/rules.ts';
import { isBookkeeping } from './bookkeeping.ts';
import { SyncError } from './errors.ts';
import type { SyncJobOptions } from './options.ts';
import { type Cell, nameOf, plainValue, type Shape, type TableName } from './values/cells.ts';

/** The default export of a user's module: gives the row, changed or not, or null to drop it. */
export type RowTransform = (row: Record<string, unknown>, table: TableName) => unknown;

export interface TableMapping {
  /** The table as it arrives. */
  readonly shape: Shape;
  /** Undefined for a row that the user's module drops. */
  row(cells: readonly Cell[]): readonly Cell[] | undefined;
}

/** A job's rules and row module, applied alike to the stream, the first copy and a comparison. */
export class Mapper {
  readonly rules: Rules;
  readonly #transform: RowTransform | undefined;

  constructor(rules: Rules, transform?: RowTransform) {
    this.rules = rules;
    this.#transform = transform;
  }

  static async load({ rules = new Rules(), transform: path }: SyncJobOptions): Promise<Mapper> {
    if (path === undefined) return new Mapper(rules);
    const loaded = (await import(pathToFileURL(path).href).catch((error: Error) => {
      throw new SyncError('SYNC_MODULE_FAILED', `Cannot load the row module ${path}: ${error.message}`);
    })) as { default?: unknown };
    if (typeof loaded.default === 'function') return new Mapper(rules, loaded.default as RowTransform);
    throw new SyncError('SYNC_MODULE_FAILED', `The row module ${path} must have a function as its default export.`);
  }

  /** Undefined for a table that does not pass. */
  name({ database, table }: TableName): TableName | undefined {
    return isBookkeeping(table) ? undefined : this.rules.table(database, table);
  }

  table(source: Shape): TableMapping | undefined {
    const rule = this.rules.table(source.database, source.table);
    if (!rule) return undefined;
    const kept = source.fields.flatMap((field, index) => {
      const column = rule.column(field.name);
      return column ? [{ index, field: { ...field, name: column.name, masked: column.masked } }] : [];
    });
    const select = (cells: readonly Cell[]): readonly Cell[] =>
      rule.hasColumnRules ? kept.map(({ index, field }) => (field.masked ? null : (cells[index] ?? null))) : cells;
    const transform = this.#transform;
    return {
      shape: { database: rule.database, table: rule.table, fields: kept.map(({ field }) => field) },
      row(cells) {
        const changed = transform ? runTransform(transform, source, cells) : cells;
        return changed && select(changed);
      },
    };
  }
}

function runTransform(transform: RowTransform, shape: Shape, cells: readonly Cell[]): Cell[] | undefined {
  const { database, table, fields } = shape;
  const fail = (problem: string, ...details: string[]): SyncError =>
    new SyncError('SYNC_MODULE_FAILED', `On a row of ${nameOf(shape)}, the row module ${problem}.`, details);
  const given = fields.map((field, i) => plainValue(cells[i] ?? null, field));
  let result: unknown;
  try {
    result = transform(Object.fromEntries(fields.map(({ name }, i) => [name, given[i]])), { database, table });
  } catch (error) {
    throw fail('threw an error', String(error));
  }
  if (result === null) return undefined;
  if (result instanceof Promise) result.catch(() => {});
  if (typeof result !== 'object' || result instanceof Promise)
    throw fail('must return the row or null, and not be async');
  const row = result as Record<string, unknown>;
  const added = Object.keys(row).find((key) => !fields.some(({ name }) => name === key));
  if (added !== undefined) throw fail(`added ${added}, which is no column of the source's table`);
  return fields.map(({ name }, i) => {
    const value = row[name];
    // Untouched values keep their exact bytes and types.
    if (Object.is(value, given[i])) return cells[i] ?? null;
    if (typeof value === 'boolean') return Number(value);
    if (value === null || typeof value === 'string' || typeof value === 'bigint' || Buffer.isBuffer(value))
      return value;
    if (Number.isFinite(value)) return value as number;
    throw fail(`left ${name} without a string, finite number, bigint, boolean, Buffer or null`);
  });
}
