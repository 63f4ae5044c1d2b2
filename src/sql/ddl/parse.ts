import { SqlLimitError } from '../errors.ts';
import { type LexerOptions, tokenize } from '../lexer.ts';
import { TokenCursor } from '../token-cursor.ts';
import { type Head, readHead } from './classify.ts';
import { ClauseReader, seesQuery } from './clauses.ts';
import { isName, readName, readTableName, skipExistenceTest } from './names.ts';
import { readChange, readQuery } from './query-tables.ts';
import type { ListItem, ParsedStatement, StatementKind } from './types.ts';
import { INDEXES_OF_VALUES } from './words.ts';

/** Above a line of a dump, which is the longest statement in common use. */
export const MAX_TOKENS = 1_000_000;

const KINDS_WITH_NAMES = new Set<StatementKind>(['database', 'table', 'temporary', 'maintenance', 'dml']);
const DATABASE_OPTIONS = ['DEFAULT', 'CHARACTER', 'CHARSET', 'COLLATE', 'READ'];

/** Reads only the first few words. */
export function statementKind(sql: string, options?: LexerOptions): StatementKind {
  return readHead(new TokenCursor(sql, options)).kind;
}

/**
 * Finds the databases, tables and columns in a statement that a server has accepted and logged; it does not validate.
 * The bodies of views and stored programs are not read. Throws SqlSyntaxError or SqlLimitError.
 */
export function parseStatement(sql: string, options?: LexerOptions): ParsedStatement {
  const cursor = new TokenCursor(sql, options);
  const head = readHead(cursor);
  const statement: ParsedStatement = {
    kind: head.kind,
    verb: head.verb,
    targets: [],
    references: [],
    clauses: [],
    comments: [],
    versionMarks: [],
    computesRows: false,
    dropsDuplicates: head.modifiers?.includes('IGNORE') ?? false,
    longestName: 1,
    hasWideNames: false,
  };
  if (!KINDS_WITH_NAMES.has(head.kind)) return statement;

  survey(sql, options, statement);
  if (head.kind === 'dml') readChange(cursor, statement);
  else if (head.kind === 'database') readDatabase(cursor, statement);
  else readTables(cursor, head, statement);
  return statement;
}

function survey(sql: string, options: LexerOptions | undefined, statement: ParsedStatement): void {
  let count = 0;
  let start = 0;
  const noteGap = (end: number): void => {
    if (end - start > 1 && sql.slice(start, end).includes('*')) statement.versionMarks.push({ start, end });
  };
  for (const token of tokenize(sql, { ...options, keepComments: true })) {
    if (++count > MAX_TOKENS) throw new SqlLimitError(`it has more than ${MAX_TOKENS} tokens`);
    noteGap(token.start);
    start = token.end;
    if (token.kind === 'comment') statement.comments.push(token);
    else if (isName(token)) statement.hasWideNames ||= /[^ -~]/.test(token.value);
  }
  noteGap(sql.length);
}

function readDatabase(cursor: TokenCursor, statement: ParsedStatement): void {
  skipExistenceTest(cursor);
  const takesValue = cursor.peek(1)?.kind === 'string' || cursor.peek(1)?.value === '=';
  if (statement.verb === 'ALTER' && (takesValue || DATABASE_OPTIONS.some((option) => cursor.sees(option)))) return;
  statement.database = readName(cursor);
}

function readTables(
  cursor: TokenCursor,
  { kind, verb, object, modifiers = [] }: Head,
  statement: ParsedStatement,
): void {
  const reader = new ClauseReader(cursor, statement);
  if (object === 'INDEX') {
    skipExistenceTest(cursor);
    const dropped = verb === 'DROP' ? [readName(cursor)] : [];
    while (!cursor.accept('ON')) cursor.take();
    statement.targets.push(readTableName(cursor));
    const needsValues = modifiers.some((word) => INDEXES_OF_VALUES.has(word));
    statement.options = { ...reader.rest('index'), columns: dropped, needsValues };
    return;
  }

  cursor.acceptAny('NO_WRITE_TO_BINLOG', 'LOCAL');
  if (!object) cursor.acceptAny('TABLE', 'TABLES', ...(kind === 'maintenance' ? ['VIEW'] : []));
  skipExistenceTest(cursor);
  if (verb !== 'CREATE' && verb !== 'ALTER') {
    statement.items = cursor.list(() => readItem(cursor, verb));
    for (const item of statement.items) statement.targets.push(...item.tables);
    return;
  }

  statement.targets.push(readTableName(cursor));
  if (verb === 'ALTER') {
    skipLockWait(cursor);
    statement.clauses = reader.changes();
  } else if (cursor.accept('LIKE') || cursor.accept('(', 'LIKE')) {
    statement.like = readTableName(cursor);
    return;
  } else if (cursor.sees('(') && !seesQuery(cursor)) {
    statement.clauses = reader.definitions();
  }
  statement.options = reader.rest('other');
  if (cursor.peek()) readQuery(cursor, statement);
}

function readItem(cursor: TokenCursor, verb: string): ListItem {
  const { start } = cursor;
  const tables = [readTableName(cursor)];
  if (verb === 'RENAME') {
    skipLockWait(cursor);
    cursor.expect('TO');
    tables.push(readTableName(cursor));
  } else if (cursor.accept('PERSISTENT', 'FOR') && !cursor.accept('ALL')) {
    // COLUMNS (...) INDEXES (...), or ALL in place of either list
    while (cursor.acceptAny('COLUMNS', 'INDEXES')) while (!cursor.acceptAny('ALL', ')')) cursor.take();
  }
  return { tables, start, end: cursor.end };
}

function skipLockWait(cursor: TokenCursor): void {
  if (cursor.acceptAny('WAIT', 'NOWAIT') === 'WAIT') cursor.take();
}
