import type { LexerOptions } from '../lexer.ts';
import { TokenCursor } from '../token-cursor.ts';
import { readHead } from './classify.ts';
import { readTableName, skipExistenceTest } from './names.ts';
import type { TableName } from './types.ts';

export type ProgramChange =
  | { readonly action: 'createTrigger'; readonly trigger: TableName; readonly table: TableName }
  | { readonly action: 'dropTrigger'; readonly trigger: TableName }
  | { readonly action: 'createView'; readonly view: TableName }
  | { readonly action: 'dropViews'; readonly views: TableName[] };

/** The names in DDL on a trigger or SQL view; `undefined` for any other statement. Throws SqlSyntaxError. */
export function parseProgramChange(sql: string, options?: LexerOptions): ProgramChange | undefined {
  const cursor = new TokenCursor(sql, options);
  const { kind, verb } = readHead(cursor);
  if (kind !== 'trigger' && kind !== 'view') return undefined;
  skipExistenceTest(cursor);
  if (kind === 'view') {
    return verb === 'DROP'
      ? { action: 'dropViews', views: cursor.list(() => readTableName(cursor)) }
      : { action: 'createView', view: readTableName(cursor) };
  }
  const trigger = readTableName(cursor);
  if (verb === 'DROP') return { action: 'dropTrigger', trigger };
  while (!cursor.accept('ON')) cursor.take();
  return { action: 'createTrigger', trigger, table: readTableName(cursor) };
}
