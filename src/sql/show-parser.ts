import { type ExpressionParser, literal } from './expression-parser.ts';
import type { Expression, ShowStatement, Statement } from './syntax-tree.ts';

const FIXED_FORMS: [string, ShowStatement][] = [
  ['MASTER STATUS', { kind: 'showBinaryLogStatus' }],
  ['BINLOG STATUS', { kind: 'showBinaryLogStatus' }],
  ['BINARY LOG STATUS', { kind: 'showBinaryLogStatus' }],
  ['BINARY LOGS', { kind: 'showBinaryLogs' }],
  ['MASTER LOGS', { kind: 'showBinaryLogs' }],
  ['REPLICAS', { kind: 'showReplicas', legacy: false }],
  ['REPLICA HOSTS', { kind: 'showReplicas', legacy: true }],
  ['SLAVE HOSTS', { kind: 'showReplicas', legacy: true }],
  ['REPLICA STATUS', { kind: 'showReplicaStatus', legacy: false, all: false }],
  ['SLAVE STATUS', { kind: 'showReplicaStatus', legacy: true, all: false }],
  ['ALL REPLICAS STATUS', { kind: 'showReplicaStatus', legacy: false, all: true }],
  ['ALL SLAVES STATUS', { kind: 'showReplicaStatus', legacy: true, all: true }],
  ['PROCESSLIST', { kind: 'showProcesslist' }],
  ['FULL PROCESSLIST', { kind: 'showProcesslist' }],
  ['WARNINGS', { kind: 'showWarnings', errorsOnly: false }],
  ['ERRORS', { kind: 'showWarnings', errorsOnly: true }],
  ['BINRELAY TIMELINES', { kind: 'showTimelines' }],
];

/** What follows SHOW. */
export function parseShow(parser: ExpressionParser): Statement {
  const fixed = FIXED_FORMS.find(([words]) => parser.accept(...words.split(' ')));
  if (fixed?.[1].kind === 'showReplicaStatus' && !fixed[1].all && parser.accept('FOR', 'CHANNEL')) {
    return { ...fixed[1], channel: parser.nameOrString() };
  }
  if (fixed) return fixed[1];
  const legacy = parser.sees('SLAVE');
  if (parser.peek(1)?.kind === 'string' && parser.acceptAny('SLAVE', 'REPLICA')) {
    const channel = parser.string();
    parser.expect('STATUS');
    return { kind: 'showReplicaStatus', legacy, all: false, channel };
  }
  if (parser.accept('GRANTS')) return parseGrants(parser);
  if (parser.accept('BINLOG', 'EVENTS')) {
    const file = parser.accept('IN') ? parser.string() : undefined;
    const from = parser.accept('FROM') ? parser.integer() : undefined;
    return { kind: 'showBinlogEvents', file, from, limit: parser.limit() };
  }
  const scope = parser.scope() ?? 'session';
  if (parser.accept('VARIABLES')) return { kind: 'showVariables', scope, where: parseFilter(parser) };
  if (parser.accept('STATUS')) return { kind: 'showStatus', scope, where: parseFilter(parser) };
  parser.accept('FULL');
  return { kind: 'other', what: `SHOW ${parser.name().slice(0, 64).toUpperCase()}` };
}

function parseGrants(parser: ExpressionParser): Statement {
  if (!parser.accept('FOR')) return { kind: 'showGrants' };
  if (!parser.accept('CURRENT_USER')) return { kind: 'other', what: 'SHOW GRANTS for a named user' };
  parser.accept('(', ')');
  return { kind: 'showGrants' };
}

function parseFilter(parser: ExpressionParser): Expression | undefined {
  if (parser.accept('WHERE')) return parser.expression();
  if (!parser.accept('LIKE')) return undefined;
  const operands = [literal(parser.string())];
  return { kind: 'chain', first: { kind: 'column', name: 'Variable_name' }, steps: [{ operator: 'LIKE', operands }] };
}
