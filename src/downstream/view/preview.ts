import { eventLength, FIRST_EVENT_OFFSET, MalformedEvent } from '../../binlog/event.ts';
import { UnreadableRows } from '../../binlog/rows/errors.ts';
import { decodeTableMap, decodeTableNames } from '../../binlog/rows/table-map.ts';
import type { RowDialect } from '../../binlog/rows/types.ts';
import type { Log } from '../../log/log.ts';
import type { LogFile } from '../../log/log-file.ts';
import type { Rules } from '../../rules/rules.ts';
import { lexerOptionsOf } from '../../rules/statements.ts';
import type { StatementKind } from '../../rules/types.ts';
import { parseStatement } from '../../sql/ddl/parse.ts';
import type { NamedRules } from './account-rules.ts';
import { TransactionRefused } from './errors.ts';
import { ProgramIndex } from './program-index.ts';
import { readQuery } from './rewrite-query.ts';
import { scan } from './scan.ts';
import type { TablePlan } from './table-plans.ts';
import { type FilterObserver, View } from './view.ts';

/** A preview reads the newest files on disk, until it has read this much. */
const PREVIEW_BYTES: number = 1024 ** 3;
const LISTED_REFUSALS = 5;

export interface TableTally {
  readonly name: string;
  /** `undefined` if it is dropped. */
  readonly arrivesAs: string | undefined;
  readonly masked: Set<string>;
  readonly excluded: Set<string>;
  rowBytes: number;
}

/** What a rule set would do to the stored log. */
export class Preview implements FilterObserver {
  readonly files: string[] = [];
  readonly tables: Map<string, TableTally> = new Map();
  readonly statements: { kept: number; dropped: number; changes: number } = { kept: 0, dropped: 0, changes: 0 };
  /** The first few. */
  readonly refusals: TransactionRefused[] = [];
  refusalCount = 0;
  storedBytes = 0;
  sentBytes = 0;
  readonly #rules: Rules;
  readonly #unmatched: Set<Rules['patterns'][number]>;
  #dialect: RowDialect = 'mysql';

  private constructor(rules: Rules) {
    this.#rules = rules;
    this.#unmatched = new Set(rules.patterns);
  }

  static async of(log: Log, { name, rules }: NamedRules): Promise<Preview> {
    const preview = new Preview(rules);
    const files = newestFiles(log);
    const programs = new ProgramIndex(() => files);
    for (const file of files) {
      const { flavor } = file.timeline;
      preview.#dialect = flavor.name;
      const view = new View({
        name,
        rules,
        flavor,
        observer: preview,
        sourceVariables: () => log.source?.variables ?? {},
      });
      await preview.#read(file, view, programs);
    }
    return preview;
  }

  /** Such as `exclude "shop.audti"`. */
  get unmatchedPatterns(): string[] {
    return Array.from(this.#unmatched, ({ key, text }) => `${key} ${JSON.stringify(text)}`);
  }

  async #read(file: LogFile, view: View, programs: ProgramIndex): Promise<void> {
    const { size } = file;
    this.files.push(file.name);
    this.storedBytes += size - FIRST_EVENT_OFFSET;
    const onPiece = (piece: Buffer | TransactionRefused): void => {
      if (piece instanceof TransactionRefused) {
        if (++this.refusalCount <= LISTED_REFUSALS) this.refusals.push(piece);
      } else {
        // The last event may be only the start of a large one.
        for (let at = 0; at < piece.length; at += eventLength(piece, at)) this.sentBytes += eventLength(piece, at);
      }
    };
    await programs.readUpTo(file, size);
    await scan(view, file, FIRST_EVENT_OFFSET, size, onPiece, (table, offset) => programs.find(file, offset, table));
  }

  tableMap(event: Buffer): void {
    const { database, table } = decodeTableNames(event);
    const tally = this.#tally(database, table);
    const rule = this.#rules.table(database, table);
    for (const name of this.#columnNames(event)) {
      this.#noteName(database, table, name);
      const column = rule?.column(name);
      if (rule && !column) tally.excluded.add(name);
      else if (column?.masked) tally.masked.add(name);
    }
  }

  rows({ database, table }: TablePlan, bytes: number): void {
    this.#tally(database, table).rowBytes += bytes;
  }

  statement(query: Buffer, kind: StatementKind, passes: boolean): void {
    if (kind === 'transaction') return;
    this.statements[passes ? 'kept' : 'dropped']++;
    if (kind === 'dml') this.statements.changes++;
    if (kind !== 'dml' && kind !== 'table' && kind !== 'database') return;

    const { sql, sqlMode, database: usual } = readQuery(query).statement;
    const { database, targets, clauses } = parseStatement(sql.toString('latin1'), lexerOptionsOf(sqlMode));
    const decode = (name: string): string => Buffer.from(name, 'latin1').toString();
    if (database) this.#noteName(decode(database.value));
    for (const target of targets) {
      const names = [target.database === undefined ? usual : decode(target.database), decode(target.table)] as const;
      this.#tally(...names);
      for (const column of clauses.flatMap(({ columns }) => columns)) this.#noteName(...names, decode(column.value));
    }
  }

  #columnNames(event: Buffer): string[] {
    try {
      return decodeTableMap(event, 0, this.#dialect).columns.flatMap(({ name }) => name ?? []);
    } catch (error) {
      // The filter reports it, if the table has column rules.
      if (error instanceof UnreadableRows || error instanceof MalformedEvent) return [];
      throw error;
    }
  }

  #tally(database: string, table: string): TableTally {
    const name = `${database}.${table}`;
    let tally = this.tables.get(name);
    if (!tally) {
      const rule = this.#rules.table(database, table);
      const arrivesAs = rule && `${rule.database}.${rule.table}`;
      tally = { name, arrivesAs, masked: new Set(), excluded: new Set(), rowBytes: 0 };
      this.tables.set(name, tally);
      this.#noteName(database, table);
    }
    return tally;
  }

  #noteName(...names: string[]): void {
    for (const pattern of this.#unmatched) {
      if (pattern.parts.length <= names.length && pattern.matches(...names)) this.#unmatched.delete(pattern);
    }
  }
}

function newestFiles(log: Log): LogFile[] {
  const files: LogFile[] = [];
  let bytes = 0;
  for (const file of log.files.toReversed()) {
    if (!file.isLocal || bytes >= PREVIEW_BYTES) break;
    files.unshift(file);
    bytes += file.size;
  }
  return files;
}
