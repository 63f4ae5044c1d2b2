import { SqlLimitError } from './errors.ts';
import type { Token } from './lexer.ts';
import { MAX_NESTING, MAX_TOKENS } from './limits.ts';
import type { Expression, Limit, Operator, Scope, SqlValue, Step } from './syntax-tree.ts';
import { TokenCursor } from './token-cursor.ts';

const NOT_LEVEL = 4;
const COMPARISON_LEVEL = 5;
const SIGN_LEVEL = 8;

/** Spelling to operator and precedence. */
const INFIX = new Map<string, [Operator, number]>([
  ['OR', ['OR', 1]],
  ['||', ['OR', 1]],
  ['XOR', ['XOR', 2]],
  ['AND', ['AND', 3]],
  ['&&', ['AND', 3]],
  ['=', ['=', COMPARISON_LEVEL]],
  ['<=>', ['<=>', COMPARISON_LEVEL]],
  ['<>', ['<>', COMPARISON_LEVEL]],
  ['!=', ['<>', COMPARISON_LEVEL]],
  ['<', ['<', COMPARISON_LEVEL]],
  ['<=', ['<=', COMPARISON_LEVEL]],
  ['>', ['>', COMPARISON_LEVEL]],
  ['>=', ['>=', COMPARISON_LEVEL]],
  ['+', ['+', 6]],
  ['-', ['-', 6]],
  ['*', ['*', 7]],
  ['/', ['/', 7]],
  ['DIV', ['DIV', 7]],
  ['%', ['%', 7]],
  ['MOD', ['%', 7]],
]);

const CONSTANTS = new Map<string, SqlValue>([
  ['NULL', null],
  ['TRUE', 1n],
  ['FALSE', 0n],
]);

const BRACKETLESS_FUNCTIONS = new Set(['CURRENT_USER', 'CURRENT_TIMESTAMP', 'CURRENT_DATE', 'UTC_TIMESTAMP']);
const RESERVED = new Set(['SELECT', 'FROM', 'WHERE', 'LIMIT', 'AS', 'AND', 'OR', 'UNION', 'INTO', 'FOR', 'CASE']);
const NOT: Step = { operator: 'NOT', operands: [] };
/** 2^64 has 20 digits; a server reads longer integers as decimals too. */
const INTEGER = /^\d{1,20}$/;

export function literal(value: SqlValue): Expression {
  return { kind: 'literal', value };
}

/** DATE_ADD(a, b) and DATE_SUB(a, b) are other spellings of a + b and a - b. */
function call(name: string, operands: Expression[]): Expression {
  const [first, ...rest] = operands;
  if ((name !== 'DATE_ADD' && name !== 'DATE_SUB') || !first || rest.length !== 1)
    return { kind: 'call', name, operands };
  return { kind: 'chain', first, steps: [{ operator: name === 'DATE_ADD' ? '+' : '-', operands: rest }] };
}

/** The part of the grammar that statements share: expressions, variables, LIMIT. */
export class ExpressionParser extends TokenCursor {
  #tokens = 0;
  #depth = 0;

  override take(): Token {
    if (++this.#tokens > MAX_TOKENS) throw new SqlLimitError(`The statement has more than ${MAX_TOKENS} tokens`);
    return super.take();
  }

  /** Precedence climbing: takes the operators that bind at least as tightly as `level`. */
  expression(level = 0): Expression {
    if (++this.#depth > MAX_NESTING) throw new SqlLimitError(`The statement is nested more than ${MAX_NESTING} deep`);
    const first = this.#operand();
    const steps: Step[] = [];
    for (let next = this.#steps(level); next; next = this.#steps(level)) steps.push(...next);
    this.#depth--;
    return steps.length > 0 ? { kind: 'chain', first, steps } : first;
  }

  string(): string {
    return this.peek()?.kind === 'string' ? this.take().value : this.fail('Expected a quoted string');
  }

  nameOrString(): string {
    return this.peek()?.kind === 'string' ? this.take().value : this.name();
  }

  integer(): number {
    const token = this.peek();
    return token?.kind === 'number' && INTEGER.test(token.value)
      ? Number(this.take().value)
      : this.fail('Expected a whole number');
  }

  limit(): Limit | undefined {
    if (!this.accept('LIMIT')) return undefined;
    const first = this.integer();
    if (this.accept(',')) return { offset: first, count: this.integer() };
    return { count: first, offset: this.accept('OFFSET') ? this.integer() : 0 };
  }

  scope(): Scope | undefined {
    if (this.acceptAny('GLOBAL', 'PERSIST', 'PERSIST_ONLY')) return 'global';
    return this.acceptAny('SESSION', 'LOCAL') && 'session';
  }

  /** What follows `@@`. */
  systemVariable(): { name: string; scope: Scope | undefined } {
    const scope = this.peek(1)?.value === '.' ? this.scope() : undefined;
    if (scope) this.expect('.');
    return { scope, name: this.variableName() };
  }

  /** The variables of a component have a dot in their name. */
  variableName(): string {
    const name = this.name();
    return this.accept('.') ? `${name}.${this.name()}` : name;
  }

  #steps(level: number): Step[] | undefined {
    const token = this.peek();
    const infix = token && INFIX.get(token.kind === 'symbol' ? token.value : token.keyword);
    if (!infix) return level <= COMPARISON_LEVEL ? this.#predicate() : undefined;
    const [operator, operatorLevel] = infix;
    if (operatorLevel < level) return undefined;
    this.take();
    return [{ operator, operands: [this.expression(operatorLevel + 1)] }];
  }

  #predicate(): Step[] | undefined {
    if (this.accept('IS', 'NULL')) return [{ operator: 'IS NULL', operands: [] }];
    if (this.accept('IS', 'NOT', 'NULL')) return [{ operator: 'IS NULL', operands: [] }, NOT];
    const negation = this.accept('NOT') ? [NOT] : [];
    const operator = this.acceptAny('IN', 'LIKE', 'BETWEEN');
    if (!operator) return negation.length > 0 ? this.fail('Expected IN, LIKE or BETWEEN') : undefined;
    const operands = operator === 'IN' ? this.#bracketedList() : [this.expression(COMPARISON_LEVEL + 1)];
    if (operator === 'BETWEEN') {
      this.expect('AND');
      operands.push(this.expression(COMPARISON_LEVEL + 1));
    }
    return [{ operator, operands }, ...negation];
  }

  #operand(): Expression {
    if (this.accept('NOT')) return { kind: 'chain', first: this.expression(NOT_LEVEL), steps: [NOT] };
    const sign = this.acceptAny('-', '+', '!');
    if (sign) {
      const first = this.expression(SIGN_LEVEL);
      if (sign === '+') return first;
      return { kind: 'chain', first, steps: [sign === '!' ? NOT : { operator: 'NEGATE', operands: [] }] };
    }
    if (this.accept('(')) {
      const inner = this.expression();
      this.expect(')');
      return inner;
    }
    if (this.accept('@@')) return { kind: 'systemVariable', ...this.systemVariable() };
    // Only meaningful after + or -.
    if (this.accept('INTERVAL')) {
      const amount = this.expression(COMPARISON_LEVEL + 1);
      return { kind: 'call', name: 'INTERVAL', operands: [amount, literal(this.name().toUpperCase())] };
    }
    return this.#atom();
  }

  #atom(): Expression {
    const token = this.peek();
    // Dollar quotes: the mysql client sends `select $$` and needs a syntax error back.
    const isDollarQuote = token?.kind === 'word' && token.value.startsWith('$$');
    if (!token || token.kind === 'symbol' || RESERVED.has(token.keyword) || isDollarQuote) {
      this.fail('Expected an expression');
    }
    const { kind, value, keyword } = this.take();
    switch (kind) {
      case 'string':
        return literal(value + this.#adjacentStrings());
      case 'number':
        return literal(INTEGER.test(value) ? BigInt(value) : Number(value));
      case 'hex':
        return literal(Buffer.from(value.length % 2 ? `0${value}` : value, 'hex').toString());
      case 'bits':
        return literal(BigInt(`0b0${value.slice(-64)}`));
      case 'userVariable':
        return { kind: 'userVariable', name: value.toLowerCase() };
      default:
        return this.#named(value, keyword);
    }
  }

  #named(name: string, keyword: string): Expression {
    const constant = CONSTANTS.get(keyword);
    if (constant !== undefined) return literal(constant);
    const isCharsetIntroducer = keyword === 'N' || keyword.startsWith('_');
    if (isCharsetIntroducer && this.peek()?.kind === 'string') return literal(this.#adjacentStrings());
    if (this.accept('(', ')')) return { kind: 'call', name: name.toUpperCase(), operands: [] };
    if (this.sees('(')) return call(name.toUpperCase(), this.#bracketedList());
    if (BRACKETLESS_FUNCTIONS.has(keyword)) return { kind: 'call', name: keyword, operands: [] };
    return { kind: 'column', name };
  }

  #adjacentStrings(): string {
    let text = '';
    while (this.peek()?.kind === 'string') text += this.take().value;
    return text;
  }

  #bracketedList(): Expression[] {
    this.expect('(');
    const operands = this.list(() => this.expression());
    this.expect(')');
    return operands;
  }
}
