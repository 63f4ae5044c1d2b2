import { createHash } from 'node:crypto';
import { isUtf8 as isValidUtf8, isAscii } from 'node:buffer';
import { comparePositions } from '../../binlog/position.ts';
import { charsetOf } from '../../binlog/rows/charsets.ts';
import { dropSignature } from '../../binlog/rows/statement-text.ts';
import { lexerOptionsOf } from '../../rules/statements.ts';
import { Lexer, type Token } from '../../sql/lexer.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import type { DdlStatement, DdlStep } from '../change.ts';
import { isRejection, SyncError } from '../errors.ts';
import { type Session, STRICT_MODE } from '../server/session.ts';
import { showCreate } from '../server/tables.ts';
import { isUtf8, tableKey } from '../values/cells.ts';
import { bytesLiteral } from '../values/literals.ts';
import type { Choice, Journal, StateStore } from './state.ts';

/** The flavours number their collations alike below this id. */
const FIRST_UNSHARED_COLLATION = 248;

/** Each flavour's nearest match for the other's Unicode collations. */
function nearestCollation(word: string, toMariadb: boolean): string {
  if (!toMariadb) return word.replace(/^(?:utf8mb4_)?uca1400_(?:nopad_)?(ai_ci|as_ci|as_cs)$/i, 'utf8mb4_0900_$1');
  if (/^utf8mb4_0900_bin$/i.test(word)) return 'utf8mb4_nopad_bin';
  return word.replace(/^utf8mb4_0900_(ai_ci|as_ci|as_cs)$/i, 'utf8mb4_uca1400_nopad_$1');
}

interface PreparedDdl {
  readonly sql: string;
  readonly keywords: readonly string[];
}

/** Runs DDL on the target, marked, and once only. */
export class DdlRunner {
  readonly #session: Session;
  readonly #state: StateStore;
  readonly #marker: string;

  constructor(session: Session, state: StateStore, marker: string) {
    this.#session = session;
    this.#state = state;
    this.#marker = marker;
  }

  /** `journal` is the one found at start-up. Gives false if the statement had run before, or need not. */
  async apply(step: DdlStep, journal: Journal | undefined, choice: Choice | undefined): Promise<boolean> {
    const { statement, start: at, end } = step;
    const ddl = await this.#prepare(statement);
    const before = await this.#fingerprint(statement);
    const done = end ? { checkpoint: end, journal: undefined } : { journal: { at } };
    const begun = journal && comparePositions(journal.at, at) === 0 && choice !== 'source';
    if ((begun && journal.before !== before) || (await this.#dropsNothing(statement, ddl))) {
      await this.#state.write(done);
      return false;
    }
    if (begun && (await this.#maySwapTables(statement, ddl))) {
      const problem = 'The target was interrupted in a statement that swaps tables, and does not show whether it ran.';
      throw new SyncError('SYNC_DDL_FAILED', `${problem} Look, then skip it or keep the source's side.`, [ddl.sql]);
    }
    try {
      // In one packet, which the server works through even if this process dies.
      await this.#run(statement, ddl, [this.#state.update({ journal: { at, before } })], [this.#state.update(done)]);
    } catch (error) {
      if (error instanceof SyncError) await this.#state.write({ journal: undefined });
      throw error;
    }
    return true;
  }

  /** For the first copy, which keeps its own records. */
  async run(statement: DdlStatement): Promise<void> {
    await this.#run(statement, await this.#prepare(statement), [], []);
  }

  async #run(statement: DdlStatement, ddl: PreparedDdl, first: string[], last: string[]): Promise<void> {
    const settings: Record<string, string | number> = { ...statement.settings };
    const { serverCollation, fromMariadb } = statement;
    if (settings.sql_mode && fromMariadb === this.#session.mariadb) settings.sql_mode = String(statement.sqlMode);
    // Only ALTER fills rows from the clock, which some servers let no ordinary account set.
    if (!ddl.keywords.includes('ALTER')) delete settings.timestamp;
    if (serverCollation !== undefined) {
      const known = fromMariadb === this.#session.mariadb || serverCollation < FIRST_UNSHARED_COLLATION;
      if (known) settings.collation_server = serverCollation;
      else settings.character_set_server = charsetOf(serverCollation) ?? 'utf8mb4';
    }
    // MySQL also rewrites a CREATE TABLE, if it adds an invisible key.
    if (ddl.keywords[0] === 'DROP' || ddl.keywords[0] === 'CREATE')
      Object.assign(settings, dropSignature(this.#marker));
    const set = Object.entries(settings).map(([name, value]) => `${name}=${value}`);
    const defaults = Object.keys(settings).filter((name) => name !== 'sql_mode' && name !== 'time_zone');
    const reset = `SET ${[`sql_mode='${STRICT_MODE}'`, "time_zone='+00:00'", ...defaults.map((name) => `${name}=DEFAULT`)].join()}`;
    await this.#use(statement.database);
    try {
      await this.#session.run([...first, ...(set.length > 0 ? [`SET ${set.join()}`] : []), ddl.sql, reset, ...last]);
    } catch (error) {
      if (!isRejection(error)) throw error;
      await this.#session.run([reset]);
      throw new SyncError('SYNC_DDL_FAILED', `The target refused a DDL statement (error ${error.errno}).`, [
        error.message,
        ddl.sql,
      ]);
    }
  }

  /** A session cannot go back to having no database, so one in which nothing can be written stands for none. */
  async #use(database: string): Promise<void> {
    try {
      await this.#session.run([`USE ${quoteIdentifier(database || 'information_schema')}`]);
    } catch (error) {
      if (!isRejection(error) || !database) throw error;
      await this.#use('');
    }
  }

  async #prepare(statement: DdlStatement): Promise<PreparedDdl> {
    const text = await this.#decode(statement);
    const lexer = new Lexer(text, lexerOptionsOf(statement.sqlMode));
    const tokens: Token[] = [];
    for (let token = lexer.next(); token; token = lexer.next()) tokens.push(token);
    const semicolon = tokens.findIndex(({ kind, value }) => kind === 'symbol' && value === ';');
    // What one server takes for a comment, another may run.
    if (semicolon >= 0 && semicolon < tokens.length - 1) {
      throw new SyncError('SYNC_DDL_FAILED', 'A DDL statement holds a second one in a versioned comment.', [text]);
    }
    const keywords = tokens.map(({ keyword }) => keyword);
    // MySQL logs CREATE TABLE ... SELECT as a CREATE that ends in START TRANSACTION, and then rows.
    const cut = semicolon >= 0 ? semicolon : keywords.slice(-2).join(' ') === 'START TRANSACTION' ? -2 : tokens.length;
    let sql = text.slice(0, tokens.at(cut)?.start);
    const { mariadb } = this.#session;
    for (const [i, { start, end, value }] of [...tokens.entries()].reverse()) {
      const namesCollation =
        statement.fromMariadb !== mariadb && keywords.slice(Math.max(0, i - 2), i).includes('COLLATE');
      const nearest = namesCollation ? nearestCollation(value, mariadb) : value;
      if (nearest !== value) sql = sql.slice(0, start) + nearest + sql.slice(end);
    }
    // The line break ends a comment at the statement's end.
    return { sql: `${sql}\n`, keywords };
  }

  async #decode({ sql, clientCollation }: DdlStatement): Promise<string> {
    const charset = charsetOf(clientCollation) ?? 'binary';
    if (!isAscii(sql) && !isUtf8(charset) && charset !== 'binary') {
      return String(await this.#session.value(`SELECT CONVERT(${bytesLiteral(sql, charset)} USING utf8mb4)`));
    }
    if (isValidUtf8(sql)) return sql.toString();
    throw new SyncError('SYNC_DDL_FAILED', 'A DDL statement holds bytes that are not text.', [sql.toString()]);
  }

  async #fingerprint({ objects }: DdlStatement): Promise<string> {
    const hash = createHash('sha256');
    for (const { database, table } of objects) {
      const definition = await showCreate(this.#session, database, table);
      hash.update(`${definition?.replace(/ AUTO_INCREMENT=\d+/, '')}\0`);
    }
    return hash.digest('hex');
  }

  /** It would be logged all the same, and a DROP cannot name the pairs that it crossed, so it could circle for ever. */
  async #dropsNothing(statement: DdlStatement, { keywords }: PreparedDdl): Promise<boolean> {
    if (keywords.slice(0, 4).join(' ') !== 'DROP TABLE IF EXISTS' || statement.objects.length === 0) return false;
    return (await this.#countExisting(statement)) === 0;
  }

  /** Other statements that change no definition, such as TRUNCATE, do no harm when they run twice in a row. */
  async #maySwapTables(statement: DdlStatement, { keywords }: PreparedDdl): Promise<boolean> {
    return keywords.includes('EXCHANGE') || (keywords[0] === 'RENAME' && (await this.#countExisting(statement)) > 1);
  }

  async #countExisting({ objects }: DdlStatement): Promise<number> {
    const existing = new Set<string>();
    for (const object of objects) {
      if (await showCreate(this.#session, object.database, object.table)) existing.add(tableKey(object));
    }
    return existing.size;
  }
}
