import { RulesError } from './errors.ts';

const PART = /\s*(?:`((?:[^`]|``)+)`|([^.`]*[^.`\s]))\s*(\.|$)/gy;
const MAX_NAME_LENGTH = 64;

/** Servers differ in whether case matters in a name, so the rules never let it matter. */
export function foldCase(name: string): string {
  return name.normalize().toLowerCase();
}

/** A name, in which `*` and `?` are wildcards unless it was in backticks. */
export class NamePattern {
  readonly text: string;
  readonly isLiteral: boolean;
  readonly #characters: string[];

  constructor(text: string, quoted: boolean) {
    this.text = text;
    this.isLiteral = quoted || !/[*?]/.test(text);
    this.#characters = Array.from(foldCase(text));
  }

  get matchesAll(): boolean {
    return !this.isLiteral && /^\*+$/.test(this.text);
  }

  matches(name: string): boolean {
    if (this.isLiteral) return foldCase(name) === this.#characters.join('');
    const pattern = this.#characters;
    const characters = Array.from(foldCase(name));
    // Going back only to the latest star keeps this quadratic, where a regular expression is exponential.
    let at = 0;
    let star = -1;
    let resume = 0;
    for (let index = 0; index < characters.length; ) {
      if (pattern[at] === '*') [star, resume] = [at++, index];
      else if (pattern[at] === '?' || pattern[at] === characters[index]) [at, index] = [at + 1, index + 1];
      else if (star >= 0) [at, index] = [star + 1, ++resume];
      else return false;
    }
    return pattern.slice(at).every((character) => character === '*');
  }
}

export type RuleKey = 'include' | 'exclude' | 'mask' | 'rename';

/** `database`, `database.table` or `database.table.column`. */
export class Pattern {
  readonly key: RuleKey;
  readonly text: string;
  readonly parts: readonly NamePattern[];

  constructor(key: RuleKey, text: string) {
    this.key = key;
    this.text = text;
    const parts = parseParts(key, text);
    // `shop.*` means the database, and `shop.t.*` the table.
    while ((key === 'include' || key === 'exclude') && parts.length > 1 && parts.at(-1)?.matchesAll) parts.pop();
    this.parts = parts;
  }

  /** Whether it agrees with these names for as many parts as both have. */
  matches(...names: string[]): boolean {
    return names.every((name, index) => this.parts[index]?.matches(name) ?? true);
  }

  /** The same for any two ways of writing it. */
  get canonical(): string {
    return JSON.stringify([this.key, this.parts.map((part) => [foldCase(part.text), part.isLiteral])]);
  }
}

export function parseParts(key: RuleKey, text: string): NamePattern[] {
  const refuse = (problem: string): RulesError => new RulesError(`${key} ${JSON.stringify(text)} ${problem}`);
  const found = [...text.matchAll(PART)];
  if (found.at(-1)?.[3] !== '' || found.length > 3) {
    throw refuse('is not of the form database, database.table or database.table.column');
  }
  return found.map(([, quoted, bare = '']) => {
    // Each of these would match nothing, and so hide nothing, without a word.
    if (bare.includes('%')) throw refuse('holds %: the wildcards are * and ?; put a name with % in backticks');
    if (bare.includes(',')) throw refuse('holds a comma: give each pattern as an item of its own');
    if (/['"\\[\]]/.test(bare)) throw refuse('holds a quote, bracket or backslash: put such a name in backticks');
    if (/[\p{Pi}\p{Pf}\p{Cf}\p{Cc};]/u.test(bare)) {
      throw refuse(
        'holds a curly quote, semicolon or invisible character: type it again, or put the name in backticks',
      );
    }
    const name = quoted?.replaceAll('``', '`') ?? bare;
    if (name.length > MAX_NAME_LENGTH) throw refuse(`holds a name of more than ${MAX_NAME_LENGTH} characters`);
    return new NamePattern(name, quoted !== undefined);
  });
}
