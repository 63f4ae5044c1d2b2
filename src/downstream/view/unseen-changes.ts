import { EVENT_HEADER_LENGTH, EventType, eventType } from '../../binlog/event.ts';
import { updatedDatabases } from '../../binlog/rows/query-status.ts';
import { CannotFilter } from '../../rules/errors.ts';
import { foldCase } from '../../rules/pattern.ts';
import type { Rules } from '../../rules/rules.ts';
import type { NamedTable } from '../../rules/types.ts';
import type { Held } from './filter-state.ts';
import type { ProgramKind } from './program-index.ts';

// A change logged as a statement names neither what a trigger does nor the tables behind an SQL view, and a view's
// reader has no triggers and no SQL views. Each check here throws CannotFilter at a sign of one.

export interface LoggedChange {
  readonly tables: readonly NamedTable[];
  readonly sql: Buffer;
  readonly isKept: boolean;
}

export function checkDatabases(change: LoggedChange, status: ReadonlyMap<number, Buffer>, rules: Rules): void {
  const named = new Set(change.tables.map(({ database }) => foldCase(database)));
  const others = updatedDatabases(status).filter((database) => !named.has(foldCase(database)));
  if (others.some((database) => change.isKept || rules.database(database) !== undefined)) {
    throw refusal('reaches a database that it does not name, through a trigger or an SQL view');
  }
}

export function checkPrograms(
  { tables, isKept }: LoggedChange,
  programOn: (table: NamedTable) => ProgramKind | undefined,
): void {
  for (const table of tables) {
    const kind = programOn(table);
    if (kind === 'view' && (table.isChanged || isKept)) throw refusal('uses an SQL view');
    if (kind === 'trigger' && table.isChanged) throw refusal('changes a table that has a trigger');
  }
}

/** `context` holds the events that come before the statement. User_var: header | name length (4) | name | value */
export function checkVariables({ sql }: LoggedChange, context: readonly Held[]): void {
  let text: string | undefined;
  for (const { bytes, start } of context) {
    if (eventType(bytes, start) !== EventType.UserVar) continue;
    const nameAt = start + EVENT_HEADER_LENGTH + 4;
    const name = foldCase(bytes.toString('utf8', nameAt, nameAt + bytes.readUInt32LE(nameAt - 4)));
    text ??= foldCase(sql.toString()).replace(/@[`'"]/g, '@');
    if (!text.includes(`@${name}`)) throw refusal('uses a variable that it does not name, through a trigger');
  }
}

function refusal(sign: string): CannotFilter {
  return new CannotFilter(`it is logged as a statement and ${sign}; set binlog_format=ROW`);
}
