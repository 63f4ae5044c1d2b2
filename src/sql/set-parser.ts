import { type ExpressionParser, literal } from './expression-parser.ts';
import type { Assignment, Expression, Scope, Statement } from './syntax-tree.ts';

const ISOLATION_LEVELS = ['READ UNCOMMITTED', 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'];

/** What follows SET. */
export function parseSet(parser: ExpressionParser): Statement {
  const otherForm = parser.acceptAny('PASSWORD', 'ROLE', 'DEFAULT', 'STATEMENT', 'RESOURCE');
  if (otherForm) return { kind: 'other', what: `SET ${otherForm}` };

  // A scope keyword holds for the assignments after it too.
  let scope = parser.scope();
  if (parser.accept('TRANSACTION')) {
    const assignments = parser.list(() => parseCharacteristic(parser, scope ?? 'session'));
    // Without a scope they hold for the next transaction only, and no variable shows them.
    return { kind: 'set', assignments: scope ? assignments : [] };
  }
  const assignments = parser.list(() => {
    scope = parser.scope() ?? scope;
    return parseAssignment(parser, scope ?? 'session');
  });
  return { kind: 'set', assignments };
}

function parseAssignment(parser: ExpressionParser, scope: Scope): Assignment {
  if (parser.accept('NAMES') || parser.accept('CHARSET') || parser.accept('CHARACTER', 'SET')) {
    const charset = parseNameOrDefault(parser);
    return { target: 'names', charset, collation: parser.accept('COLLATE') ? parseNameOrDefault(parser) : undefined };
  }
  if (parser.peek()?.kind === 'userVariable') {
    const name = parser.take().value.toLowerCase();
    expectEquals(parser);
    return { target: 'user', name, value: parser.expression() };
  }
  const variable = parser.accept('@@') ? parser.systemVariable() : { name: parser.variableName(), scope };
  expectEquals(parser);
  return { target: variable.scope ?? 'session', name: variable.name, value: parseSystemValue(parser) };
}

function expectEquals(parser: ExpressionParser): void {
  if (!parser.accept(':=')) parser.expect('=');
}

function parseNameOrDefault(parser: ExpressionParser): string | undefined {
  return parser.accept('DEFAULT') ? undefined : parser.nameOrString().toLowerCase();
}

function parseSystemValue(parser: ExpressionParser): Expression | undefined {
  if (parser.accept('DEFAULT')) return undefined;
  const value = parser.expression();
  // A bare word, such as ON or utf8mb4, is its own text.
  return value.kind === 'column' ? literal(value.name) : value;
}

function parseCharacteristic(parser: ExpressionParser, target: Scope): Assignment {
  if (parser.accept('READ', 'ONLY')) return { target, name: 'transaction_read_only', value: literal('ON') };
  if (parser.accept('READ', 'WRITE')) return { target, name: 'transaction_read_only', value: literal('OFF') };
  parser.expect('ISOLATION', 'LEVEL');
  const level =
    ISOLATION_LEVELS.find((words) => parser.accept(...words.split(' '))) ?? parser.fail('Expected an isolation level');
  return { target, name: 'transaction_isolation', value: literal(level.replace(' ', '-')) };
}
