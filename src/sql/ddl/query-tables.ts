import type { TokenCursor } from '../token-cursor.ts';
import { isName, readTableName, textOf } from './names.ts';
import type { ParsedStatement } from './types.ts';
import { PURE_FUNCTIONS, RESERVED_WORDS } from './words.ts';

/** Only reserved words end a list of tables: missing an end can add a table, but never lose one. */
const ENDS_TABLES = new Set(['WHERE', 'GROUP', 'HAVING', 'ORDER', 'LIMIT', 'SET', 'UNION', 'SELECT', 'UPDATE']);

/** One level of parentheses. */
interface Scope {
  /** FROM starts a list of tables here, unlike in EXTRACT(DAY FROM d). */
  isQuery: boolean;
  inTables: boolean;
  /** Its tables may be changed, and not only read. */
  writes: boolean;
}

/** Finds the tables of INSERT, REPLACE, UPDATE or DELETE; the cursor stands after the verb. */
export function readChange(cursor: TokenCursor, statement: ParsedStatement): void {
  const { verb } = statement;
  while (cursor.acceptAny('LOW_PRIORITY', 'HIGH_PRIORITY', 'DELAYED', 'IGNORE', 'QUICK'));
  if (verb === 'INSERT' || verb === 'REPLACE') {
    cursor.accept('INTO');
    statement.targets.push(readTableName(cursor));
    readQuery(cursor, statement);
  } else if (verb === 'UPDATE' || (verb === 'DELETE' && cursor.accept('FROM'))) {
    readQuery(cursor, statement, true);
  } else {
    statement.opaque = 'its form is too complex to tell which tables it changes';
  }
}

/** Finds the tables in the rest of the statement, and notes anything that could reach others. */
export function readQuery(cursor: TokenCursor, statement: ParsedStatement, startsWithTargets = false): void {
  const outer: Scope[] = [];
  let scope: Scope = { isQuery: false, inTables: startsWithTargets, writes: startsWithTargets };
  let expectsTable = startsWithTargets;
  let previous = '';
  let nameParts = 1;
  statement.computesRows = true;

  for (let token = cursor.peek(); token && !statement.opaque; token = cursor.peek()) {
    const text = textOf(token);
    if (expectsTable && isName(token) && !['SELECT', 'VALUES', 'WITH', 'TABLE', 'DUAL'].includes(text)) {
      (scope.writes ? statement.targets : statement.references).push(readTableName(cursor));
      if (cursor.sees('(')) statement.opaque = 'it reads from a table function';
      expectsTable = false;
      previous = '';
      continue;
    }
    cursor.take();

    if (text === '(') {
      outer.push(scope);
      scope = { isQuery: false, inTables: expectsTable, writes: expectsTable && scope.writes };
    } else if (text === ')') {
      scope = outer.pop() ?? cursor.fail('Unbalanced parentheses');
    } else if (text === '.') {
      statement.longestName = Math.max(statement.longestName, ++nameParts);
    } else if (isFormTooComplex(text, previous, scope, cursor) || (expectsTable && token.kind === 'symbol')) {
      statement.opaque = 'its form is too complex to tell which tables it uses';
    } else if (isName(token) && cursor.sees('(') && !RESERVED_WORDS.has(text) && !PURE_FUNCTIONS.has(text)) {
      statement.opaque = 'it calls a function that may use other tables';
    } else if (ENDS_TABLES.has(text) && previous !== 'FOR') {
      scope = { isQuery: scope.isQuery || text === 'SELECT', inTables: false, writes: false };
    } else if (text === 'FROM' && scope.isQuery) {
      scope.inTables = true;
    }

    if (text !== '.' && previous !== '.') nameParts = 1;
    expectsTable =
      text === 'TABLE' ||
      (scope.inTables && ['FROM', 'JOIN', 'STRAIGHT_JOIN', ',', '('].includes(text) && previous !== 'FOR');
    previous = text;
  }
}

/** Common table expressions and DELETE ... USING put aliases where tables stand; sequences are tables too. */
function isFormTooComplex(text: string, previous: string, scope: Scope, cursor: TokenCursor): boolean {
  if (text === 'WITH') return !cursor.sees('ROLLUP');
  if (text === 'USING') return scope.writes;
  return text === 'FOR' && previous === 'VALUE';
}
