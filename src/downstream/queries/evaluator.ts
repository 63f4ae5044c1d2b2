import { type Expression, type SqlValue, type Step, walk } from '../../sql/syntax-tree.ts';
import { addInterval } from './dates.ts';
import { errors } from './errors.ts';
import { findFunction } from './functions.ts';
import { OPERATORS } from './operators.ts';
import type { SessionState } from './session-state.ts';

/** One statement's share of the event loop, roughly in characters handled. */
const MAX_WORK = 4_000_000;
const WORK_PER_NODE = 16;
/** A look-up scans a block of the log. */
const WORK_PER_LOOK_UP = 256 * 1024;

type Call = Extract<Expression, { kind: 'call' }>;
/** The current row's values, by column name in lower case. */
export type Columns = ReadonlyMap<string, SqlValue>;

const lengthOf = (value: SqlValue | undefined): number => (typeof value === 'string' ? value.length : 0);

/** Computes the expressions of one statement. */
export class Evaluator {
  readonly #session: SessionState;
  readonly #lookedUp = new Map<Expression, SqlValue>();
  #work = 0;

  private constructor(session: SessionState) {
    this.#session = session;
  }

  /** Runs the functions that read the disk first, innermost first, so that evaluating needs no waiting. */
  static async prepare(session: SessionState, expressions: readonly Expression[]): Promise<Evaluator> {
    const evaluator = new Evaluator(session);
    for (const node of expressions.flatMap((expression) => [...walk(expression)]).reverse()) {
      if (node.kind !== 'call') continue;
      const definition = findFunction(node.name, session);
      if (definition && 'lookUp' in definition) {
        evaluator.#spend(WORK_PER_LOOK_UP);
        evaluator.#lookedUp.set(node, await definition.lookUp(evaluator.#arguments(node), session));
      }
    }
    return evaluator;
  }

  evaluate(expression: Expression, columns?: Columns): SqlValue {
    const value = this.#compute(expression, columns);
    this.#spend(WORK_PER_NODE + lengthOf(value));
    return value;
  }

  #compute(expression: Expression, columns: Columns | undefined): SqlValue {
    switch (expression.kind) {
      case 'literal':
        return expression.value;
      case 'userVariable':
        return this.#session.userVariables.get(expression.name);
      case 'systemVariable':
        return this.#session.variables.select(expression.name, expression.scope);
      case 'column': {
        const value = columns?.get(expression.name.toLowerCase());
        if (value === undefined) throw errors.unknownColumn(expression.name);
        return value;
      }
      case 'call':
        return this.#call(expression, columns);
      case 'chain':
        return expression.steps.reduce(
          (left, step) => this.#apply(left, step, columns),
          this.evaluate(expression.first, columns),
        );
    }
  }

  #apply(left: SqlValue, { operator, operands }: Step, columns: Columns | undefined): SqlValue {
    const [right] = operands;
    if ((operator === '+' || operator === '-') && right?.kind === 'call' && right.name === 'INTERVAL') {
      const [amount = null, unit = null] = right.operands.map((operand) => this.evaluate(operand, columns));
      return addInterval(left, operator === '+' ? 1 : -1, amount, unit);
    }
    const values = operands.map((operand) => this.evaluate(operand, columns));
    this.#spend(lengthOf(left) * values.length);
    if (operator === 'LIKE') this.#spend(((lengthOf(left) + 32) * (lengthOf(values[0]) + 32)) / 8);
    return OPERATORS[operator](left, ...values);
  }

  #call(call: Call, columns: Columns | undefined): SqlValue {
    const definition = findFunction(call.name, this.#session);
    if (!definition) throw errors.unknownFunction(call.name);
    if ('lookUp' in definition) return this.#lookedUp.get(call) ?? null;
    return definition.compute(this.#arguments(call, columns), this.#session, (work) => this.#spend(work));
  }

  #arguments(call: Call, columns?: Columns): SqlValue[] {
    const [least, most] = findFunction(call.name, this.#session)?.arity ?? [0, 0];
    if (call.operands.length < least || call.operands.length > most) throw errors.parameterCount(call.name);
    return call.operands.map((operand) => this.evaluate(operand, columns));
  }

  #spend(work: number): void {
    this.#work += work;
    if (this.#work > MAX_WORK) throw errors.limit(`The statement would handle more than ${MAX_WORK} characters`);
  }
}
