import type { Expression, SelectStatement, ShowValuesStatement, SqlValue } from '../../sql/syntax-tree.ts';
import { type Column, ColumnType, type Reply } from '../../wire/replies.ts';
import type { Evaluator } from './evaluator.ts';
import { findFunction } from './functions.ts';
import { isTrue } from './operators.ts';
import type { SessionState } from './session-state.ts';
import { table, text } from './tables.ts';

/** The protocol's mark for a float with no fixed number of decimals. */
const FLOATING_POINT = 31;

/** A SELECT without tables: one row, unless WHERE or LIMIT takes it away. */
export function select({ items, where, limit }: SelectStatement, evaluator: Evaluator, session: SessionState): Reply {
  const row = items.map(({ expression }) => evaluator.evaluate(expression));
  const columns = items.map(({ name, expression }, at) => ({ name, ...typeOf(expression, row[at] ?? null, session) }));
  const withinLimit = !limit || (limit.offset === 0 && limit.count > 0);
  return table(columns, withinLimit && (!where || isTrue(evaluator.evaluate(where))) ? [row] : []);
}

function typeOf(expression: Expression, value: SqlValue, session: SessionState): Omit<Column, 'name'> {
  if (typeof value === 'bigint') {
    return { type: ColumnType.LONGLONG, unsigned: value >= (expression.kind === 'systemVariable' ? 0n : 2n ** 63n) };
  }
  if (typeof value === 'number') return { type: ColumnType.DOUBLE, decimals: FLOATING_POINT };
  if (value === null && expression.kind === 'literal') return { type: ColumnType.NULL };
  const declared = expression.kind === 'call' ? findFunction(expression.name, session)?.type : undefined;
  return { type: declared ?? ColumnType.VAR_STRING };
}

/** The answer of SHOW VARIABLES and SHOW STATUS. */
export function showValues({ where }: ShowValuesStatement, values: Map<string, string>, evaluator: Evaluator): Reply {
  const columns = new Map<string, SqlValue>();
  const rows = [...values].filter(
    ([name, value]) =>
      !where || isTrue(evaluator.evaluate(where, columns.set('variable_name', name).set('value', value))),
  );
  return table(
    [text('Variable_name'), text('Value')],
    rows.sort(([a], [b]) => (a < b ? -1 : 1)),
  );
}
