import { isInternalColumn } from '../binlog/rows/columns.ts';
import type { TableMap } from '../binlog/rows/types.ts';
import { CannotFilter } from './errors.ts';
import { foldCase } from './pattern.ts';
import type { ColumnRule, TableRule } from './types.ts';

/** What becomes of each column of a logged table; `undefined` for one that is left out. */
export function planColumns(rule: TableRule, map: TableMap): (ColumnRule | undefined)[] {
  const refuse = (problem: string): CannotFilter => new CannotFilter(`${rule.database}.${rule.table} ${problem}`);
  if (!rule.hasColumnRules) return map.columns.map(({ name = '' }) => ({ name, masked: false }));
  if (!map.hasFullMetadata) {
    throw refuse('has column rules, but was logged without column names; set binlog_row_metadata=FULL on the source');
  }

  // The server computes its internal columns from others, hidden ones among them.
  const plan = map.columns.map((column) => (isInternalColumn(column) ? undefined : rule.column(column.name ?? '')));
  if (map.primaryKey.some(({ column }) => plan[column]?.masked ?? true)) {
    throw refuse('has a masked or excluded column in its primary key, so its rows could not be told apart');
  }
  const kept = plan.filter((column) => column !== undefined);
  if (kept.length === 0) throw refuse('has no column left; exclude the table instead');
  if (new Set(kept.map(({ name }) => foldCase(name))).size < kept.length) {
    throw refuse('would have two columns of one name');
  }
  return plan;
}
