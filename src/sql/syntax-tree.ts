/** Integers are `bigint`; `number` is for decimals and floats. */
export type SqlValue = string | bigint | number | null;

export type Scope = 'global' | 'session';

export type Operator =
  | ('OR' | 'XOR' | 'AND' | 'NOT')
  | ('=' | '<=>' | '<>' | '<' | '<=' | '>' | '>=' | 'IS NULL' | 'IN' | 'LIKE' | 'BETWEEN')
  | ('+' | '-' | '*' | '/' | 'DIV' | '%' | 'NEGATE');

/** Applied to the value so far, with these further operands. */
export interface Step {
  readonly operator: Operator;
  readonly operands: Expression[];
}

export type Expression =
  | { readonly kind: 'literal'; readonly value: SqlValue }
  | { readonly kind: 'column'; readonly name: string }
  | { readonly kind: 'userVariable'; readonly name: string }
  | { readonly kind: 'systemVariable'; readonly name: string; readonly scope: Scope | undefined }
  | { readonly kind: 'call'; readonly name: string; readonly operands: Expression[] }
  /** A flat list, so that `a OR b OR ...` of any length is no deeper than its brackets. */
  | { readonly kind: 'chain'; readonly first: Expression; readonly steps: Step[] };

export type Assignment =
  | { readonly target: 'user'; readonly name: string; readonly value: Expression }
  /** No value means DEFAULT. */
  | { readonly target: Scope; readonly name: string; readonly value: Expression | undefined }
  | { readonly target: 'names'; readonly charset: string | undefined; readonly collation: string | undefined };

export interface Limit {
  readonly offset: number;
  readonly count: number;
}

export interface SelectStatement {
  readonly kind: 'select';
  readonly items: { readonly name: string; readonly expression: Expression }[];
  readonly where: Expression | undefined;
  readonly limit: Limit | undefined;
}

export interface ShowValuesStatement {
  readonly kind: 'showVariables' | 'showStatus';
  readonly scope: Scope;
  /** LIKE is given as the WHERE that it stands for. */
  readonly where: Expression | undefined;
}

export interface ShowBinlogEventsStatement {
  readonly kind: 'showBinlogEvents';
  readonly file: string | undefined;
  readonly from: number | undefined;
  readonly limit: Limit | undefined;
}

export type ShowStatement =
  | ShowValuesStatement
  | ShowBinlogEventsStatement
  | { readonly kind: 'showBinaryLogStatus' | 'showBinaryLogs' | 'showGrants' | 'showTimelines' }
  /** `legacy` is the spelling with SLAVE, which has other column names in MySQL. */
  | { readonly kind: 'showReplicas'; readonly legacy: boolean }
  | { readonly kind: 'showReplicaStatus'; readonly legacy: boolean; readonly all: boolean; readonly channel?: string }
  | { readonly kind: 'showProcesslist' }
  | { readonly kind: 'showWarnings'; readonly errorsOnly: boolean };

export type Statement =
  | SelectStatement
  | ShowStatement
  | { readonly kind: 'set'; readonly assignments: Assignment[] }
  | { readonly kind: 'do'; readonly expressions: Expression[] }
  | { readonly kind: 'use'; readonly database: string }
  | { readonly kind: 'kill'; readonly id: Expression; readonly queryOnly: boolean }
  | { readonly kind: 'purgeTo'; readonly file: string }
  | { readonly kind: 'purgeBefore'; readonly time: Expression }
  | { readonly kind: 'begin' | 'endTransaction' | 'empty' }
  /** SQL that only a real server can run, read no further than needed to tell. */
  | { readonly kind: 'other'; readonly what: string };

/** An expression and all those inside it. */
export function* walk(expression: Expression): Generator<Expression, void> {
  yield expression;
  if (expression.kind === 'call') {
    for (const operand of expression.operands) yield* walk(operand);
  } else if (expression.kind === 'chain') {
    yield* walk(expression.first);
    for (const operand of expression.steps.flatMap((step) => step.operands)) yield* walk(operand);
  }
}
