import { parseStatement, statementKind } from '../sql/ddl/parse.ts';
import type { ListItem, ParsedStatement, TableName } from '../sql/ddl/types.ts';
import { SqlLimitError, SqlSyntaxError } from '../sql/errors.ts';
import type { LexerOptions } from '../sql/lexer.ts';
import { ClauseTranslator } from './clauses.ts';
import { CannotFilter } from './errors.ts';
import type { Rules } from './rules.ts';
import { StatementEditor } from './statement-editor.ts';
import type { LoggedStatement, NamedTable, StatementKind, TableRule, Verdict } from './types.ts';

const ANSI_QUOTES = 1n << 2n;
const NO_BACKSLASH_ESCAPES = 1n << 20n;

export function lexerOptionsOf(sqlMode: bigint): LexerOptions {
  return { ansiQuotes: (sqlMode & ANSI_QUOTES) !== 0n, noBackslashEscapes: (sqlMode & NO_BACKSLASH_ESCAPES) !== 0n };
}

/** What the rules make of a logged statement. Whatever they cannot prove safe is refused. */
export function translateStatement(rules: Rules, logged: LoggedStatement): Verdict {
  const editor = new StatementEditor(logged);
  const options = lexerOptionsOf(logged.sqlMode);
  const database = logged.database === '' ? '' : (rules.database(logged.database) ?? '');
  let kind: StatementKind = 'unknown';
  try {
    kind = statementKind(editor.text, options);
    const unchanged: Verdict = { kind, action: 'keep', sql: logged.sql, database };
    switch (kind) {
      case 'transaction':
        return unchanged;
      case 'account':
      case 'server':
        return { kind, action: 'drop' };
      case 'view':
      case 'trigger':
      case 'routine':
      case 'event':
        // A body can name anything, even inside a string.
        return rules.isTransparent && database === logged.database ? unchanged : { kind, action: 'drop' };
      case 'unknown':
        return { kind, action: 'refuse', reason: 'it is a kind of statement that the rules do not know' };
      default: {
        const statement = parseStatement(editor.text, options);
        if (rules.isTransparent && statement.opaque && statement.targets.length === 0) {
          return { ...unchanged, database: logged.database };
        }
        const translation = new Translation(rules, logged, statement, editor);
        const tables = statement.computesRows ? translation.tables : undefined;
        if (!translation.run()) return { kind, action: 'drop', tables };
        return { kind, action: 'keep', sql: editor.result(statement.versionMarks), database, tables };
      }
    }
  } catch (error) {
    if (error instanceof SqlSyntaxError) return { kind, action: 'refuse', reason: 'its names could not be read' };
    if (error instanceof CannotFilter || error instanceof SqlLimitError) {
      return { kind, action: 'refuse', reason: error.message };
    }
    throw error;
  }
}

class Translation {
  readonly #rules: Rules;
  readonly #logged: LoggedStatement;
  readonly #statement: ParsedStatement;
  readonly #editor: StatementEditor;

  constructor(rules: Rules, logged: LoggedStatement, statement: ParsedStatement, editor: StatementEditor) {
    this.#rules = rules;
    this.#logged = logged;
    this.#statement = statement;
    this.#editor = editor;
  }

  get tables(): NamedTable[] {
    const { targets, references } = this.#statement;
    return [...targets, ...references].map(({ database, table }, index) => ({
      database: database === undefined ? this.#logged.database : this.#editor.decodeName(database),
      table: this.#editor.decodeName(table),
      isChanged: index < targets.length,
    }));
  }

  /** Makes the edits, and returns whether anything is left to run. */
  run(): boolean {
    const { kind, comments, items, hasWideNames } = this.#statement;
    if (!this.#rules.isTransparent) {
      this.#editor.requireReadable(hasWideNames);
      // A comment can hold anything.
      for (const comment of comments) this.#editor.replace(comment, ' ');
    }
    if (kind === 'database') return this.#translateDatabase();
    if (items) return this.#editor.filterList(items, (item) => this.#translateItem(item));
    return this.#translateTable();
  }

  #translateDatabase(): boolean {
    const { database, verb } = this.#statement;
    const name = database ? this.#editor.decodeName(database.value) : this.#logged.database;
    const target = this.#rules.database(name);
    if (verb === 'DROP' && target !== undefined && this.#rules.movesTablesOf(name)) {
      throw new CannotFilter('it drops a database that tables are renamed into or out of');
    }
    if (database && target !== undefined && target !== name) this.#editor.replaceName(database, target);
    return target !== undefined;
  }

  #translateItem({ tables }: ListItem): boolean {
    const rule = this.#commonRule(tables);
    // A histogram holds a column's values.
    return rule !== undefined && !(this.#statement.kind === 'maintenance' && rule.hasColumnRules);
  }

  #translateTable(): boolean {
    const { verb, targets, like, references, clauses, options, computesRows, opaque, dropsDuplicates } =
      this.#statement;
    if (opaque && computesRows) this.#refuseOpaque();
    const rule = this.#commonRule(targets);
    if (!rule) {
      if (targets.length === 0) this.#refuseOpaque();
      return false;
    }
    if (opaque) this.#refuseOpaque();
    if (like) this.#commonRule([...targets, like]);

    const read = references.map((name) => this.#translateName(name));
    if (read.includes(undefined)) throw new CannotFilter('it uses a hidden table to change one that is not');
    if (computesRows && [rule, ...read].some((table) => table?.hasColumnRules)) {
      throw new CannotFilter('it is logged as a statement and uses a table with column rules; set binlog_format=ROW');
    }

    // A foreign key's parent is looked for beside its child, not in the default database.
    const home = targets[0]?.database;
    const translator = new ClauseTranslator(this.#editor, rule, (parent) => this.#translateName(parent, home));
    if (dropsDuplicates && rule.hasColumnRules) {
      throw new CannotFilter('it is an ALTER IGNORE, which may delete rows by the values of a hidden column');
    }
    const anyLeft = clauses.length === 0 || translator.translateAll(clauses);
    if (!anyLeft && verb === 'CREATE') throw new CannotFilter('it would create a table with no columns');
    if (options && !translator.translate(options)) return false;
    return anyLeft || (options !== undefined && options.end > options.start);
  }

  #refuseOpaque(): void {
    if (this.#rules.isTransparent) return;
    const remedy = this.#statement.kind === 'dml' || this.#statement.computesRows ? '; set binlog_format=ROW' : '';
    throw new CannotFilter(`${this.#statement.opaque ?? 'it names no table'}${remedy}`);
  }

  /** Rows or definitions pass between these tables, so the rules must treat them alike. */
  #commonRule(tables: readonly TableName[]): TableRule | undefined {
    const [first, ...others] = tables.map((name) => this.#translateName(name));
    if (others.some((rule) => rule?.columnRulesKey !== first?.columnRulesKey)) {
      throw new CannotFilter('it involves two tables that the rules treat differently');
    }
    return first;
  }

  #translateName(name: TableName, impliedDatabase?: string): TableRule | undefined {
    const written = name.database ?? impliedDatabase;
    const database = written === undefined ? this.#logged.database : this.#editor.decodeName(written);
    const table = this.#editor.decodeName(name.table);
    const rule = this.#rules.table(database, table);
    if (!rule || (rule.database === database && rule.table === table && !this.#movesAnyTable())) return rule;

    const { longestName } = this.#statement;
    if ((longestName > 1 && rule.table !== table) || (longestName > 2 && rule.database !== database)) {
      throw new CannotFilter('it names a column through a table or database that is renamed');
    }
    this.#editor.replaceName(name, rule.database, rule.table);
    return rule;
  }

  /** Then a name without a database might be looked for in the wrong one. */
  #movesAnyTable(): boolean {
    const home = this.#statement.targets[0]?.database;
    return this.#rules.movesTablesOf(home === undefined ? this.#logged.database : this.#editor.decodeName(home));
  }
}
