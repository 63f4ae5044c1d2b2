import { SqlSyntaxError } from './errors.ts';

export type TokenKind =
  /** A keyword or an unquoted name; only the grammar can tell which. */
  | 'word'
  /** A name in backticks, or in double quotes under ANSI_QUOTES. */
  | 'identifier'
  | 'string'
  | 'number'
  /** X'1f' or 0x1f; the value holds the digits. */
  | 'hex'
  /** b'01' or 0b01; the value holds the digits. */
  | 'bits'
  /** `@name` in any quoting, so also the host part of `user@host`; the value holds the name. */
  | 'userVariable'
  /** Operators and punctuation, among them `@@` and `?`. */
  | 'symbol'
  /** Only with `keepComments`; the value holds the whole comment. */
  | 'comment';

export interface Token {
  readonly kind: TokenKind;
  /** The text with quotes and escapes resolved. */
  readonly value: string;
  /** A word in upper case; empty for other kinds, and for a word that follows the dot of a qualified name. */
  readonly keyword: string;
  /** `sql.slice(start, end)` is the token as it was written. */
  readonly start: number;
  readonly end: number;
}

export interface ServerVersion {
  readonly mariadb: boolean;
  /** As versioned comments spell it: 80402 for 8.4.2. */
  readonly id: number;
}

export interface LexerOptions {
  readonly ansiQuotes?: boolean;
  readonly noBackslashEscapes?: boolean;
  /** Decides which versioned comments are code. Without it, all of them are. */
  readonly server?: ServerVersion;
  readonly keepComments?: boolean;
}

const SPACE = /[ \t\n\r\f\v]+/y;
const LINE_COMMENT = /(?:#|--(?![!-~\u0080-\uffff]))[^\n]*/y;
const VERSIONED_COMMENT = /\/\*(M?)!(\d{5,6})?/y;
const WORD = /[\w$\u0080-\uffff]+/y;
const VARIABLE_NAME = /[\w$.\u0080-\uffff]*/y;
const HEX = /[xX]'([\da-fA-F]*)'|0x([\da-fA-F]+)(?![\w$\u0080-\uffff])/y;
const BITS = /[bB]'([01]*)'|0b([01]+)(?![\w$\u0080-\uffff])/y;
/** Digits followed by a letter are a name, such as `1st`, unless they have a point or an exponent. */
const NUMBER = /(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+|\d+(?![\w$\u0080-\uffff])/y;
const SYMBOL = /<=>|->>|:=|<=|>=|<>|!=|<<|>>|&&|\|\||->|@@|[^]/y;

/** `\%` and `\_` keep their backslash, for LIKE to see. */
const ESCAPES: Record<string, string> = {
  0: '\0',
  b: '\b',
  n: '\n',
  r: '\r',
  t: '\t',
  Z: '\x1a',
  '%': '\\%',
  _: '\\_',
};

/** Reads tokens on demand, so that looking at the start of a huge statement costs nothing. */
export class Lexer {
  readonly #sql: string;
  readonly #options: LexerOptions;
  #offset = 0;
  #inVersionedComment = false;
  #previous: Token | undefined;

  constructor(sql: string, options: LexerOptions = {}) {
    this.#sql = sql;
    this.#options = options;
  }

  /** The next token, or undefined at the end. Throws SqlSyntaxError on an unclosed quote or comment. */
  next(): Token | undefined {
    for (;;) {
      this.#match(SPACE);
      const start = this.#offset;
      if (start >= this.#sql.length) {
        if (this.#inVersionedComment) throw new SqlSyntaxError('Unclosed comment', this.#sql, start);
        return undefined;
      }
      if (this.#skipVersionedCommentMark()) continue;
      if (!this.#skipComment()) return (this.#previous = this.#readToken(start));
      if (this.#options.keepComments) return this.#token('comment', this.#sql.slice(start, this.#offset), start);
    }
  }

  #readToken(start: number): Token {
    const first = this.#sql[start];
    if (first === '`' || (first === '"' && this.#options.ansiQuotes)) {
      return this.#token('identifier', this.#readQuoted(false), start);
    }
    if (first === "'" || first === '"') return this.#token('string', this.#readString(), start);
    if (first === '@' && this.#sql[start + 1] !== '@') return this.#readUserVariable(start);

    // Around the dot of a qualified name, digits are no number: db.1e5 is a table.
    const touching = this.#previous?.end === start ? this.#previous : undefined;
    const afterDot = touching?.kind === 'symbol' && touching.value === '.';
    const afterName = touching?.kind === 'word' || touching?.kind === 'identifier';
    const literal = afterDot || (afterName && first === '.') ? undefined : this.#readNumeric(start);
    if (literal) return literal;

    const word = this.#match(WORD)?.[0];
    if (word) return this.#token('word', word, start, afterDot ? '' : word.toUpperCase());
    return this.#token('symbol', this.#match(SYMBOL)?.[0] ?? '', start);
  }

  #readNumeric(start: number): Token | undefined {
    const hex = this.#match(HEX);
    if (hex) return this.#token('hex', hex[1] ?? hex[2] ?? '', start);
    const bits = this.#match(BITS);
    if (bits) return this.#token('bits', bits[1] ?? bits[2] ?? '', start);
    const number = this.#match(NUMBER);
    return number ? this.#token('number', number[0], start) : undefined;
  }

  #readUserVariable(start: number): Token {
    const first = this.#sql[++this.#offset];
    if (first === '`') return this.#token('userVariable', this.#readQuoted(false), start);
    const name = first === "'" || first === '"' ? this.#readString() : (this.#match(VARIABLE_NAME)?.[0] ?? '');
    return this.#token('userVariable', name, start);
  }

  #readString(): string {
    return this.#readQuoted(!this.#options.noBackslashEscapes);
  }

  #readQuoted(backslashEscapes: boolean): string {
    const sql = this.#sql;
    const quote = sql[this.#offset];
    let value = '';
    let runStart = this.#offset + 1;
    for (let at = runStart; at < sql.length; at++) {
      const character = sql[at];
      if (character !== quote && (character !== '\\' || !backslashEscapes)) continue;
      value += sql.slice(runStart, at);
      const following = sql[++at] ?? '';
      if (character === quote && following !== quote) {
        this.#offset = at;
        return value;
      }
      value += ESCAPES[following] ?? following;
      runStart = at + 1;
    }
    throw new SqlSyntaxError('Unclosed quote', sql, this.#offset);
  }

  /** Steps over the opening or closing mark of a comment whose content is code. */
  #skipVersionedCommentMark(): boolean {
    const start = this.#offset;
    if (this.#inVersionedComment && this.#sql.startsWith('*/', start)) {
      this.#inVersionedComment = false;
      this.#offset += 2;
      return true;
    }
    const opening = this.#match(VERSIONED_COMMENT);
    if (!opening) return false;
    if (isCode(opening[1] === 'M', Number(opening[2] ?? 0), this.#options.server)) {
      this.#inVersionedComment = true;
      return true;
    }
    this.#offset = start;
    return false;
  }

  #skipComment(): boolean {
    if (!this.#sql.startsWith('/*', this.#offset)) return this.#match(LINE_COMMENT) !== null;
    const close = this.#sql.indexOf('*/', this.#offset + 2);
    if (close < 0) throw new SqlSyntaxError('Unclosed comment', this.#sql, this.#offset);
    this.#offset = close + 2;
    return true;
  }

  #match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#offset;
    const match = pattern.exec(this.#sql);
    if (match) this.#offset = pattern.lastIndex;
    return match;
  }

  #token(kind: TokenKind, value: string, start: number, keyword = ''): Token {
    return { kind, value, keyword, start, end: this.#offset };
  }
}

function isCode(forMariadbOnly: boolean, since: number, server: ServerVersion | undefined): boolean {
  if (!server) return true;
  if (forMariadbOnly) return server.mariadb && since <= server.id;
  // MariaDB forked before 5.7 and ignores what is meant for later versions of MySQL.
  if (server.mariadb && since >= 50700 && since <= 99999) return false;
  return since <= server.id;
}

export function* tokenize(sql: string, options?: LexerOptions): Generator<Token, void> {
  const lexer = new Lexer(sql, options);
  for (let token = lexer.next(); token; token = lexer.next()) yield token;
}

/** Reads what `VERSION()` gives, such as `10.11.19-MariaDB-log`. */
export function parseServerVersion(version: string): ServerVersion {
  const [major = 0, minor = 0, patch = 0] = version
    .replace(/^5\.5\.5-/, '')
    .split('.', 3)
    .map((part) => Number.parseInt(part, 10) || 0);
  return { mariadb: /mariadb/i.test(version), id: major * 10000 + minor * 100 + patch };
}
