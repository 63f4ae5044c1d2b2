import { SqlSyntaxError } from './errors.ts';
import { Lexer, type LexerOptions, type Token } from './lexer.ts';

/** Look-ahead over a lexer, for recursive-descent parsers. Keywords are given in upper case. */
export class TokenCursor {
  readonly sql: string;
  /** Where the token taken last ends. */
  end = 0;
  readonly #lexer: Lexer;
  readonly #ahead: Token[] = [];

  constructor(sql: string, options?: LexerOptions) {
    this.sql = sql;
    this.#lexer = new Lexer(sql, options);
  }

  /** Where the next token starts. */
  get start(): number {
    return this.peek()?.start ?? this.sql.length;
  }

  peek(distance = 0): Token | undefined {
    while (this.#ahead.length <= distance) {
      const token = this.#lexer.next();
      if (!token) return undefined;
      this.#ahead.push(token);
    }
    return this.#ahead[distance];
  }

  take(): Token {
    const token = this.peek() ?? this.fail('Unexpected end of statement');
    this.#ahead.shift();
    this.end = token.end;
    return token;
  }

  /** Whether these keywords or symbols come next, in this order. */
  sees(...expected: string[]): boolean {
    return expected.every((text, distance) => {
      const token = this.peek(distance);
      return (token?.kind === 'symbol' ? token.value : token?.keyword) === text;
    });
  }

  /** Takes these keywords or symbols if all of them come next. */
  accept(...expected: string[]): boolean {
    if (!this.sees(...expected)) return false;
    for (let left = expected.length; left > 0; left--) this.take();
    return true;
  }

  /** Takes whichever of these comes next, and returns it. */
  acceptAny<Choice extends string>(...choices: readonly Choice[]): Choice | undefined {
    return choices.find((choice) => this.accept(choice));
  }

  expect(...expected: string[]): void {
    if (!this.accept(...expected)) this.fail(`Expected ${expected.join(' ')}`);
  }

  /** Takes a quoted or unquoted name. */
  name(): string {
    const kind = this.peek()?.kind;
    return kind === 'word' || kind === 'identifier' ? this.take().value : this.fail('Expected a name');
  }

  /** One or more items with commas between them. */
  list<Item>(parseItem: () => Item): Item[] {
    const items = [parseItem()];
    while (this.accept(',')) items.push(parseItem());
    return items;
  }

  fail(reason: string): never {
    throw new SqlSyntaxError(reason, this.sql, this.start);
  }
}
