import { SqlLimitError } from './errors.ts';
import { ExpressionParser } from './expression-parser.ts';
import type { LexerOptions } from './lexer.ts';
import { MAX_STATEMENT_LENGTH, MAX_TOKENS } from './limits.ts';
import { parseSet } from './set-parser.ts';
import { parseShow } from './show-parser.ts';
import type { SelectStatement, Statement } from './syntax-tree.ts';

/** The first words of statements that are valid SQL but need a real server. */
const OTHER_VERBS = (
  'ALTER ANALYZE BACKUP BINLOG CACHE CALL CHANGE CHECK CHECKSUM CLONE CREATE DEALLOCATE DELETE DESC DESCRIBE DROP ' +
  'EXECUTE EXPLAIN FLUSH GET GRANT HANDLER HELP IMPORT INSERT INSTALL LOAD LOCK OPTIMIZE PREPARE RELEASE RENAME ' +
  'REPAIR REPLACE RESET RESTART REVOKE SAVEPOINT SHUTDOWN SIGNAL START STOP TABLE TRUNCATE UNINSTALL UNLOCK UPDATE ' +
  'VALUES WITH XA'
).split(' ');

const SELECT_CLAUSES = ['FROM', 'WHERE', 'LIMIT', 'UNION', 'INTO', 'FOR', 'ORDER', 'GROUP', 'HAVING'];
const MAX_COLUMN_NAME_LENGTH = 255;

/** Parses one statement. Throws SqlSyntaxError or SqlLimitError. */
export function parseStatement(sql: string, options?: LexerOptions): Statement {
  if (sql.length > MAX_STATEMENT_LENGTH) {
    throw new SqlLimitError(`The statement is longer than ${MAX_STATEMENT_LENGTH} characters`);
  }
  const parser = new ExpressionParser(sql, options);
  const statement = parseByVerb(parser);
  if (statement.kind === 'other') return statement;
  while (parser.sees(';')) parser.take();
  if (parser.peek()) parser.fail('Expected the end of the statement');
  return statement;
}

function parseByVerb(parser: ExpressionParser): Statement {
  if (!parser.peek() || parser.sees(';')) return { kind: 'empty' };
  if (parser.accept('SELECT')) return parseSelect(parser);
  if (parser.accept('SET')) return parseSet(parser);
  if (parser.accept('SHOW')) return parseShow(parser);
  if (parser.accept('DO')) return { kind: 'do', expressions: parser.list(() => parser.expression()) };
  if (parser.accept('USE')) return { kind: 'use', database: parser.name() };
  if (parser.accept('KILL')) return parseKill(parser);
  if (parser.accept('PURGE')) return parsePurge(parser);
  const transaction = parseTransaction(parser);
  if (transaction) return transaction;
  return { kind: 'other', what: parser.acceptAny(...OTHER_VERBS) ?? parser.fail('Expected a statement') };
}

function parseSelect(parser: ExpressionParser): Statement {
  if (readsTable(parser)) return { kind: 'other', what: 'SELECT from a table' };
  parser.acceptAny('SQL_NO_CACHE', 'DISTINCT', 'ALL');
  const items = parser.list(() => parseSelectItem(parser));
  parser.accept('FROM', 'DUAL');
  const where = parser.accept('WHERE') ? parser.expression() : undefined;
  return { kind: 'select', items, where, limit: parser.limit() };
}

/** Looks ahead for FROM, since the select list of a real query may hold any syntax. */
function readsTable(parser: ExpressionParser): boolean {
  for (let distance = 0; distance < MAX_TOKENS; distance++) {
    const token = parser.peek(distance);
    if (!token) break;
    if (token.keyword === 'FROM' && parser.peek(distance + 1)?.keyword !== 'DUAL') return true;
  }
  return false;
}

function parseSelectItem(parser: ExpressionParser): SelectStatement['items'][number] {
  const first = parser.peek();
  const expression = parser.expression();
  // A server names a column by its text as written, but a string by its value.
  const isString = first?.kind === 'string' && expression.kind === 'literal';
  let name = isString ? first.value : parser.sql.slice(first?.start, parser.end);
  if (parser.accept('AS') || seesAlias(parser)) name = parser.nameOrString();
  return { name: name.slice(0, MAX_COLUMN_NAME_LENGTH), expression };
}

function seesAlias(parser: ExpressionParser): boolean {
  const token = parser.peek();
  if (token?.kind === 'word') return !SELECT_CLAUSES.includes(token.keyword);
  return token?.kind === 'identifier' || token?.kind === 'string';
}

function parseKill(parser: ExpressionParser): Statement {
  parser.acceptAny('HARD', 'SOFT');
  const queryOnly = parser.acceptAny('CONNECTION', 'QUERY') === 'QUERY';
  return { kind: 'kill', queryOnly, id: parser.expression() };
}

function parsePurge(parser: ExpressionParser): Statement {
  if (!parser.accept('MASTER', 'LOGS')) parser.expect('BINARY', 'LOGS');
  if (parser.accept('TO')) return { kind: 'purgeTo', file: parser.string() };
  if (parser.accept('BEFORE')) return { kind: 'purgeBefore', time: parser.expression() };
  return parser.fail('Expected TO or BEFORE');
}

function parseTransaction(parser: ExpressionParser): Statement | undefined {
  if (parser.accept('START', 'TRANSACTION')) {
    if (parser.accept('READ')) parser.acceptAny('ONLY', 'WRITE');
    return parser.acceptAny('WITH', ',') ? { kind: 'other', what: 'A consistent snapshot' } : { kind: 'begin' };
  }
  const verb = parser.acceptAny('BEGIN', 'COMMIT', 'ROLLBACK');
  if (!verb) return undefined;
  parser.accept('WORK');
  if (parser.accept('TO')) return { kind: 'other', what: 'ROLLBACK TO SAVEPOINT' };
  return { kind: verb === 'BEGIN' ? 'begin' : 'endTransaction' };
}
