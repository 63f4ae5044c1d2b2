import type { Token } from '../lexer.ts';
import type { TokenCursor } from '../token-cursor.ts';
import type { Name, TableName } from './types.ts';

export function isName(token: Token | undefined): token is Token {
  return token?.kind === 'word' || token?.kind === 'identifier';
}

/** A keyword in upper case, a symbol, or '' for anything else. */
export function textOf(token: Token | undefined): string {
  return token?.kind === 'symbol' ? token.value : (token?.keyword ?? '');
}

export function readName(cursor: TokenCursor): Name {
  const { start } = cursor;
  return { value: cursor.name(), start, end: cursor.end };
}

export function readTableName(cursor: TokenCursor): TableName {
  const { start } = cursor;
  const first = cursor.name();
  const second = cursor.accept('.') ? cursor.name() : undefined;
  return { database: second === undefined ? undefined : first, table: second ?? first, start, end: cursor.end };
}

export function skipExistenceTest(cursor: TokenCursor): void {
  if (!cursor.accept('IF', 'EXISTS')) cursor.accept('IF', 'NOT', 'EXISTS');
}
