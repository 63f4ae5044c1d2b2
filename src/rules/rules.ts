import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { isValidMarker } from '../binlog/rows/statement-text.ts';
import { RulesError } from './errors.ts';
import { foldCase, Pattern, type RuleKey } from './pattern.ts';
import { parseRenames, type Rename } from './renames.ts';
import type { ColumnRule, RuleSpec, TableRule } from './types.ts';

/** They hold password hashes and the server's own state. */
const SYSTEM_DATABASES = new Set(['mysql', 'sys', 'performance_schema', 'information_schema']);

const REMEMBERED_TABLES = 20_000;

/** Which databases, tables and columns pass, and under which names. Every rule speaks of the source's names. */
export class Rules {
  readonly skipMarkers: ReadonlySet<string>;
  /** No rule hides or renames anything, beyond the system databases. */
  readonly isTransparent: boolean;
  /** Changes with the rules, but not with their order or spelling. */
  readonly fingerprint: string;
  readonly patterns: readonly Pattern[];
  readonly #include: Pattern[];
  readonly #exclude: Pattern[];
  readonly #mask: Pattern[];
  readonly #renames: Rename[];
  readonly #tables = new LRUCache<string, { rule: TableRule | undefined }>({ max: REMEMBERED_TABLES });

  constructor(spec: RuleSpec = {}) {
    const parse = (key: Exclude<RuleKey, 'rename'>): Pattern[] =>
      (spec[key] ?? []).map((text) => new Pattern(key, text));
    this.#include = parse('include');
    this.#exclude = parse('exclude');
    this.#mask = parse('mask');
    this.#renames = parseRenames(spec.rename ?? {});
    this.skipMarkers = new Set(spec.skipMarkers);

    if (spec.include?.length === 0) throw new RulesError('include is empty: name what passes, or leave the key out');
    const notColumn = this.#mask.find((pattern) => pattern.parts.length < 3);
    if (notColumn) throw new RulesError(`mask ${JSON.stringify(notColumn.text)} must be database.table.column`);
    const badMarker = spec.skipMarkers?.find((marker) => !isValidMarker(marker));
    if (badMarker !== undefined) {
      throw new RulesError(`the marker ${JSON.stringify(badMarker)} may hold only letters, digits, "_", "." and "-"`);
    }

    this.patterns = [...this.#include, ...this.#exclude, ...this.#mask, ...this.#renames.map(({ from }) => from)];
    this.isTransparent = this.patterns.length === 0;
    const lines = new Set([
      ...this.patterns.map((pattern) => pattern.canonical),
      ...this.#renames.map(describeRename),
      ...this.skipMarkers,
    ]);
    this.fingerprint = createHash('sha256')
      .update([...lines].sort().join('\n'))
      .digest('hex');
  }

  /** The name that a database arrives under, or `undefined` if nothing in it passes. */
  database(name: string): string | undefined {
    if (!this.#passes(name)) return undefined;
    return this.#renameOf(name)?.name ?? name;
  }

  /** Whether the target's database is this one's equal: no table is left out of it, or moved in or out. */
  coversWholeDatabase(name: string): boolean {
    const includes = this.#includesOf(name);
    return (
      this.#passes(name) &&
      (includes.length === 0 || includes.some((pattern) => pattern.parts.length === 1)) &&
      !this.#exclude.some((pattern) => pattern.parts.length === 2 && pattern.matches(name)) &&
      !this.movesTablesOf(name)
    );
  }

  /** Whether a table is renamed out of this database, or into the one that it arrives as. */
  movesTablesOf(name: string): boolean {
    const target = foldCase(this.database(name) ?? name);
    return this.#renames.some(
      ({ from, database }) => database !== undefined && from.matches(name) !== (foldCase(database) === target),
    );
  }

  /** `undefined` if the table does not pass. */
  table(database: string, table: string): TableRule | undefined {
    const key = `${database}\0${table}`;
    let known = this.#tables.get(key);
    if (!known) {
      known = { rule: this.#passes(database, table) ? this.#buildRule(database, table) : undefined };
      this.#tables.set(key, known);
    }
    return known.rule;
  }

  #includesOf(...names: [string, ...string[]]): Pattern[] {
    const isSystem = SYSTEM_DATABASES.has(foldCase(names[0]));
    return this.#include.filter((pattern) => pattern.matches(...names) && (!isSystem || pattern.parts[0]?.isLiteral));
  }

  #passes(...names: [string, ...string[]]): boolean {
    const needsInclude = this.#include.length > 0 || SYSTEM_DATABASES.has(foldCase(names[0]));
    if (needsInclude && this.#includesOf(...names).length === 0) return false;
    return !this.#exclude.some((pattern) => pattern.parts.length <= names.length && pattern.matches(...names));
  }

  #renameOf(...names: string[]): Rename | undefined {
    return this.#renames.find(({ from }) => from.parts.length === names.length && from.matches(...names));
  }

  #buildRule(database: string, table: string): TableRule {
    const aboutColumns = (pattern: Pattern): boolean => pattern.parts.length === 3 && pattern.matches(database, table);
    const includes = this.#includesOf(database, table);
    // Including some of a table's columns leaves out the others, even where a wider pattern includes the table.
    const only = includes.filter(aboutColumns);
    const excluded = this.#exclude.filter(aboutColumns);
    const masked = this.#mask.filter(aboutColumns);
    const renames = this.#renames.filter(({ from }) => aboutColumns(from));
    const columnRules = [
      ...[...only, ...excluded, ...masked].map(({ key, parts }) => [key, foldCase(parts[2]?.text ?? '')]),
      ...renames.map(({ from, name }) => [from.key, foldCase(from.parts[2]?.text ?? ''), name]),
    ];

    const rename = this.#renameOf(database, table);
    return {
      database: rename?.database ?? this.#renameOf(database)?.name ?? database,
      table: rename?.name ?? table,
      hasColumnRules: columnRules.length > 0,
      columnRulesKey: [...new Set(columnRules.map((rule) => JSON.stringify(rule)))].sort().join(),
      column(name: string): ColumnRule | undefined {
        const matches = (pattern: Pattern): boolean => pattern.matches(database, table, name);
        if ((only.length > 0 && !only.some(matches)) || excluded.some(matches)) return undefined;
        return { name: renames.find(({ from }) => matches(from))?.name ?? name, masked: masked.some(matches) };
      },
    };
  }
}

function describeRename({ from, name, database }: Rename): string {
  return JSON.stringify([from.canonical, database, name]);
}
