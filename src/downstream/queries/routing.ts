import { type Expression, type Statement, walk } from '../../sql/syntax-tree.ts';
import { findFunction } from './functions.ts';
import type { Route } from './query-context.ts';
import type { SessionState } from './session-state.ts';
import { SEMI_SYNC_VARIABLE } from './source-variables.ts';

/** The user variables with which a reader sets up its dump. */
const DUMP_VARIABLE =
  /^(?:(?:master|source)_(?:binlog_checksum|heartbeat_period)|(?:slave|replica)_uuid|mariadb_slave_capability|slave_(?:connect_state|until_gtid|gtid_\w+)|rpl_semi_sync_\w+|binrelay_\w+)$/;
const RELAY_VARIABLE = /^binrelay_/i;
const IDENTITY_VARIABLE = /^server_(?:id|uuid)$/i;
/** Their result depends on the time zone, and the source's SYSTEM zone need not be the relay's. */
const ZONED_FUNCTION = /^(?:NOW|SYSDATE|CURRENT_TIMESTAMP|CURDATE|CURRENT_DATE|FROM_UNIXTIME)$/;

/** The expressions at the top of a statement. */
export function expressionsOf(statement: Statement): Expression[] {
  const present = (...expressions: (Expression | undefined)[]): Expression[] =>
    expressions.filter((expression) => expression !== undefined);
  switch (statement.kind) {
    case 'select':
      return present(...statement.items.map((item) => item.expression), statement.where);
    case 'set':
      return present(...statement.assignments.map((each) => (each.target === 'names' ? undefined : each.value)));
    case 'showVariables':
    case 'showStatus':
      return present(statement.where);
    case 'do':
      return statement.expressions;
    case 'kill':
      return [statement.id];
    case 'purgeBefore':
      return [statement.time];
    default:
      return [];
  }
}

/** Where a pass-through account's statement goes. Server control has been sorted out before. */
export function routeStatement(statement: Statement, session: SessionState): Route {
  const nodes = expressionsOf(statement).flatMap((expression) => [...walk(expression)]);
  const literals = nodes.flatMap((node) => (node.kind === 'literal' ? [String(node.value)] : []));
  switch (statement.kind) {
    case 'other':
    case 'begin':
    // Tools check their real privileges before they take a snapshot.
    case 'showGrants':
      return 'source';
    case 'kill':
    case 'purgeTo':
    case 'purgeBefore':
    case 'showTimelines':
    // The ids that it lists are the ones that KILL acts on.
    case 'showProcesslist':
      return 'relay';
    case 'use':
      return 'database';
    case 'set': {
      const targets = statement.assignments.flatMap((each) => (each.target === 'names' ? [] : [each]));
      const isForDump = ({ target, name }: (typeof targets)[number]): boolean =>
        (target === 'user' ? DUMP_VARIABLE : RELAY_VARIABLE).test(name);
      if (targets.length > 0 && targets.length === statement.assignments.length && targets.every(isForDump)) {
        return 'relay';
      }
      const isLocal = targets.every(
        ({ target, name }) => target === 'user' || (target === 'session' && session.variables.has(name)),
      );
      return isLocal && nodes.every((node) => isKnown(node, session)) ? 'session' : 'source';
    }
    case 'showVariables':
      return literals.some(isRelayName) ? 'relay' : 'either';
    case 'showStatus':
      return literals.some((name) => /^binlog\\?_snapshot/i.test(name)) ? 'source' : 'either';
    case 'select':
    case 'do':
      if (nodes.every(concernsRelay)) return 'relay';
      return nodes.every((node) => isKnown(node, session)) ? 'either' : 'source';
    default:
      return 'either';
  }
}

function isRelayName(name: string): boolean {
  const unescaped = name.slice(0, 64).replaceAll('\\', '');
  return [SEMI_SYNC_VARIABLE, RELAY_VARIABLE, IDENTITY_VARIABLE].some((pattern) => pattern.test(unescaped));
}

function concernsRelay(node: Expression): boolean {
  if (node.kind === 'call') return node.name === 'CONNECTION_ID';
  if (node.kind === 'userVariable') return DUMP_VARIABLE.test(node.name);
  return node.kind === 'systemVariable' && isRelayName(node.name);
}

function isKnown(node: Expression, session: SessionState): boolean {
  if (node.kind === 'call') {
    const isZoned = node.name === 'UNIX_TIMESTAMP' ? node.operands.length > 0 : ZONED_FUNCTION.test(node.name);
    return !isZoned && findFunction(node.name, session) !== undefined;
  }
  if (node.kind === 'systemVariable') return session.variables.has(node.name);
  return node.kind !== 'column';
}
