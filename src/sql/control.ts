import { SqlSyntaxError } from './errors.ts';
import type { LexerOptions } from './lexer.ts';
import { MAX_NESTING, MAX_TOKENS } from './limits.ts';
import { TokenCursor } from './token-cursor.ts';

const OPENINGS = [
  'KILL',
  'SHUTDOWN',
  'RESTART',
  'PURGE',
  'CHANGE',
  ...['SLAVE', 'REPLICA', 'ALL', 'GROUP_REPLICATION'].flatMap((what) => [`START ${what}`, `STOP ${what}`]),
  // MariaDB runs compound statements outside stored programs, and they can hold anything.
  'BEGIN NOT',
  'DECLARE',
  'IF',
  'CASE',
  'LOOP',
  'REPEAT',
  'WHILE',
  'FOR',
].map((words) => words.split(' '));

/** Whether a statement kills a connection, stops the server or steers its replication, or could hide one that does. */
export function isServerControl(sql: string, options?: LexerOptions): boolean {
  try {
    return seesControl(new TokenCursor(sql, options), options, 0);
  } catch (error) {
    if (error instanceof SqlSyntaxError) return false;
    throw error;
  }
}

function seesControl(cursor: TokenCursor, options: LexerOptions | undefined, depth: number): boolean {
  const isLabel = cursor.peek(1)?.kind === 'symbol' && cursor.peek(1)?.value === ':';
  if (depth > MAX_NESTING || isLabel || OPENINGS.some((words) => cursor.sees(...words))) return true;
  if (cursor.accept('RESET')) return !cursor.accept('QUERY', 'CACHE') || cursor.sees(',');
  if (cursor.accept('SET', 'STATEMENT')) return !skipPast(cursor, 'FOR') || seesControl(cursor, options, depth + 1);
  if (!cursor.accept('EXECUTE', 'IMMEDIATE') && !(cursor.accept('PREPARE') && skipPast(cursor, 'FROM'))) return false;

  // Dynamic SQL can be judged only when it is one literal.
  const text = cursor.take();
  const isLiteral = text.kind === 'string' && (!cursor.peek() || cursor.sees(';') || cursor.sees('USING'));
  return !isLiteral || seesControl(new TokenCursor(text.value, options), options, MAX_NESTING);
}

/** Stops after the first such keyword outside brackets. */
function skipPast(cursor: TokenCursor, keyword: string): boolean {
  let brackets = 0;
  for (let count = 0; count < MAX_TOKENS && cursor.peek(); count++) {
    if (brackets === 0 && cursor.accept(keyword)) return true;
    brackets += Number(cursor.sees('(')) - Number(cursor.sees(')'));
    cursor.take();
  }
  return false;
}
