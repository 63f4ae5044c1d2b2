import type { Token } from '../lexer.ts';
import type { TokenCursor } from '../token-cursor.ts';
import { isName, readTableName, skipExistenceTest, textOf } from './names.ts';
import type { Clause, ForeignKey, Name, ParsedStatement } from './types.ts';
import { COLUMN_ATTRIBUTES, INDEXES_OF_VALUES, RESERVED_WORDS } from './words.ts';

const CONSTRAINT_KINDS = new Map<string, Clause['kind']>([
  ['PRIMARY', 'primaryKey'],
  ['FOREIGN', 'foreignKey'],
  ['CHECK', 'check'],
  ...['UNIQUE', 'INDEX', 'KEY', 'FULLTEXT', 'SPATIAL'].map((word) => [word, 'index'] as const),
]);

type Draft = { -readonly [Key in keyof Clause]: Clause[Key] } & { mentions: Name[]; columns: Name[] };

/** Reads the body of CREATE and ALTER TABLE, and adds the tables that it names to the statement. */
export class ClauseReader {
  readonly #cursor: TokenCursor;
  readonly #statement: ParsedStatement;

  constructor(cursor: TokenCursor, statement: ParsedStatement) {
    this.#cursor = cursor;
    this.#statement = statement;
  }

  /** `(definition, ...)` */
  definitions(): Clause[] {
    this.#cursor.expect('(');
    const clauses = this.#cursor.list(() => this.#definition(this.#draft()));
    this.#cursor.expect(')');
    return clauses;
  }

  /** ALTER TABLE's list, up to any PARTITION BY. */
  changes(): Clause[] {
    return this.#endsClause() ? [] : this.#cursor.list(() => this.#change());
  }

  /** All that is left, up to the query of CREATE TABLE ... SELECT. */
  rest(kind: Clause['kind']): Clause {
    return this.#finish({ ...this.#draft(), kind }, () => !this.#cursor.peek() || seesQuery(this.#cursor));
  }

  #draft(): Draft {
    return { kind: 'other', start: this.#cursor.start, end: this.#cursor.start, columns: [], mentions: [] };
  }

  #change(): Clause {
    const cursor = this.#cursor;
    const clause = this.#draft();
    const verb = cursor.acceptAny('ADD', 'MODIFY', 'CHANGE', 'DROP', 'ALTER', 'RENAME');
    if (cursor.accept('ORDER', 'BY')) clause.mentions.push(...cursor.list(() => this.#orderedColumn()));
    if (!verb || cursor.sees('PARTITION') || cursor.sees('SYSTEM', 'VERSIONING')) return this.#finish(clause);

    const isColumn = cursor.accept('COLUMN');
    skipExistenceTest(cursor);
    if (verb === 'ADD' && cursor.sees('(')) {
      return { ...clause, kind: 'group', children: this.definitions(), end: cursor.end };
    }
    if (verb === 'CHANGE') clause.columns.push(this.#name());
    if (verb === 'ADD' || verb === 'MODIFY' || verb === 'CHANGE') return this.#definition(clause);

    if (!isColumn && this.#constraintKind()) {
      // An index is usually named after its first column.
      if (cursor.acceptAny('INDEX', 'KEY')) {
        skipExistenceTest(cursor);
        clause.kind = 'index';
        clause.columns.push(this.#name());
      }
    } else if (verb === 'RENAME' && !isColumn) {
      cursor.acceptAny('TO', 'AS', '=');
      this.#statement.targets.push(readTableName(cursor));
    } else {
      clause.kind = 'column';
      clause.columns.push(this.#name());
      clause.setsDefault = cursor.sees('SET', 'DEFAULT');
      if (verb === 'RENAME' && cursor.accept('TO')) clause.columns.push(this.#name());
    }
    return this.#finish(clause);
  }

  #orderedColumn(): Name {
    const name = this.#name();
    this.#cursor.acceptAny('ASC', 'DESC');
    return name;
  }

  #constraintKind(): Clause['kind'] | undefined {
    const cursor = this.#cursor;
    if (cursor.sees('PERIOD', 'FOR')) return 'other';
    if (cursor.sees('VECTOR', 'INDEX') || cursor.sees('VECTOR', 'KEY')) return 'index';
    if (!cursor.sees('CONSTRAINT')) return CONSTRAINT_KINDS.get(textOf(cursor.peek()));
    // CONSTRAINT [IF NOT EXISTS] [name] kind
    const ahead = cursor.sees('CONSTRAINT', 'IF', 'NOT') ? [4, 5] : [1, 2];
    return ahead.map((distance) => CONSTRAINT_KINDS.get(textOf(cursor.peek(distance)))).find(Boolean) ?? 'other';
  }

  #definition(clause: Draft): Clause {
    const cursor = this.#cursor;
    clause.kind = this.#constraintKind() ?? 'column';
    if (clause.kind !== 'column')
      return this.#finish({ ...clause, needsValues: INDEXES_OF_VALUES.has(textOf(cursor.peek())) });

    clause.columns.push(this.#name());
    const endsDefinition = (): boolean =>
      this.#endsClause() ||
      (cursor.sees('FIRST') && this.#endsClause(1)) ||
      (cursor.sees('AFTER') && this.#endsClause(2));
    const type = this.#scan(clause, () => endsDefinition() || COLUMN_ATTRIBUTES.has(textOf(cursor.peek())));
    const start = cursor.end;
    const words = this.#scan(clause, endsDefinition);
    const unique = words.includes('UNIQUE');
    const primary =
      type.includes('SERIAL') ||
      words.some((word) => word === 'PRIMARY' || word === 'AUTO_INCREMENT' || (word === 'KEY' && !unique));
    clause.attributes = { start, end: cursor.end, primary, unique };
    if (cursor.accept('AFTER')) clause.after = this.#name();
    return this.#finish(clause);
  }

  #name(): Name {
    const { start } = this.#cursor;
    let value = this.#cursor.name();
    // MariaDB still takes `table.column` here.
    while (this.#cursor.accept('.')) value = this.#cursor.name();
    return { value, start, end: this.#cursor.end };
  }

  #endsClause(distance = 0): boolean {
    const token = this.#cursor.peek(distance);
    const text = textOf(token);
    if (text === 'PARTITION') return textOf(this.#cursor.peek(distance + 1)) === 'BY';
    return !token || text === ',' || text === ')' || text === ';';
  }

  #finish(clause: Draft, ends = (): boolean => this.#endsClause()): Clause {
    this.#scan(clause, ends);
    clause.end = Math.max(clause.start, this.#cursor.end);
    return clause;
  }

  /** Takes tokens until `ends` holds outside parentheses, and returns the keywords met there. */
  #scan(clause: Draft, ends: () => boolean): string[] {
    const cursor = this.#cursor;
    const words: string[] = [];
    const hasKeyParts = clause.kind !== 'column' && clause.kind !== 'other';
    let depth = 0;
    let inBareDefault = false;
    while (depth > 0 || !ends()) {
      if (this.#acceptTableName(clause, depth)) continue;
      const token = cursor.take();
      const text = textOf(token);
      if (text === '(') depth++;
      else if (text === ')') depth--;
      else if (text === 'COLLATE' && depth === 0 && clause.kind === 'column') clause.collation = cursor.take();
      else if (text === '.') this.#statement.longestName = 3;
      else if (text === 'CONNECTION' && (cursor.sees('=') || cursor.peek()?.kind === 'string')) {
        this.#statement.opaque = 'it connects a table to another server';
      } else if ((depth > 0 || inBareDefault) && this.#mayBeColumn(token, hasKeyParts && depth === 1)) {
        clause.mentions.push(token);
      } else if (depth === 0) words.push(text);
      // MariaDB takes `DEFAULT other_column` without parentheses.
      inBareDefault = text === 'DEFAULT' && clause.kind === 'column';
    }
    return words;
  }

  #mayBeColumn(token: Token, isKeyPart: boolean): boolean {
    if (!isName(token) || RESERVED_WORDS.has(token.keyword)) return false;
    const next = this.#cursor.peek();
    if (token.keyword.startsWith('_') && (next?.kind === 'string' || next?.kind === 'hex')) return false;
    // `name(10)` is a prefix in a key, and a function anywhere else.
    return textOf(next) !== '(' || (isKeyPart && this.#cursor.peek(1)?.kind === 'number');
  }

  #acceptTableName(clause: Draft, depth: number): boolean {
    const cursor = this.#cursor;
    const { targets, references } = this.#statement;
    if (cursor.accept('REFERENCES')) clause.foreignKey = this.#foreignKey();
    else if (depth === 0 && cursor.accept('TABLE')) targets.push(readTableName(cursor));
    else if (cursor.accept('UNION', '=', '(') || cursor.accept('UNION', '(')) {
      // A MERGE table reads and writes its members.
      if (!cursor.sees(')')) targets.push(...cursor.list(() => readTableName(cursor)));
      cursor.expect(')');
    } else if (cursor.accept('VALUE', 'FOR')) references.push(readTableName(cursor));
    else if (['NEXTVAL', 'LASTVAL'].some((name) => cursor.accept(name, '('))) {
      references.push(readTableName(cursor));
      cursor.expect(')');
    } else return false;
    return true;
  }

  #foreignKey(): ForeignKey {
    const cursor = this.#cursor;
    const parent = readTableName(cursor);
    let parentColumns: Name[] = [];
    if (cursor.accept('(')) {
      parentColumns = cursor.list(() => this.#name());
      cursor.expect(')');
    }
    if (cursor.accept('MATCH')) cursor.take();
    let cascades = false;
    while (cursor.accept('ON', 'DELETE') || cursor.accept('ON', 'UPDATE')) {
      const action = cursor.take().keyword;
      if (action === 'SET' || action === 'NO') cursor.take();
      cascades ||= action === 'SET' || action === 'CASCADE';
    }
    return { parent, parentColumns, cascades };
  }
}

/** Whether a query starts here, perhaps in parentheses. */
export function seesQuery(cursor: TokenCursor): boolean {
  let distance = 0;
  while (textOf(cursor.peek(distance)) === '(') distance++;
  const word = textOf(cursor.peek(distance));
  if (word === 'WITH') {
    // Not WITH SYSTEM VERSIONING, WITH PARSER or a sequence's START WITH.
    return textOf(cursor.peek(distance + 1)) === 'RECURSIVE' || ['AS', '('].includes(textOf(cursor.peek(distance + 2)));
  }
  return word === 'SELECT' || word === 'TABLE' || word === 'VALUES';
}
