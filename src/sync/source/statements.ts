import type { Logger } from 'pino';
import type { Query } from '../../binlog/control-events.ts';
import { formatPosition, type Position } from '../../binlog/position.ts';
import { decodeQueryStatus, StatusCode, textSettings } from '../../binlog/rows/query-status.ts';
import { hasDropSignature } from '../../binlog/rows/statement-text.ts';
import type { Rules } from '../../rules/rules.ts';
import { lexerOptionsOf, translateStatement } from '../../rules/statements.ts';
import type { LoggedStatement } from '../../rules/types.ts';
import { parseStatement } from '../../sql/ddl/parse.ts';
import type { ParsedStatement } from '../../sql/ddl/types.ts';
import { SqlLimitError, SqlSyntaxError } from '../../sql/errors.ts';
import { tokenize } from '../../sql/lexer.ts';
import { isBookkeeping } from '../bookkeeping.ts';
import type { DdlStatement, ObjectName } from '../change.ts';
import { SyncError } from '../errors.ts';
import { DEFAULT_STATE_DATABASE, type SyncJobOptions } from '../options.ts';
import { textLiteral } from '../values/literals.ts';
import type { Snapshots } from './snapshots.ts';

/** For a target of the other flavour: the SQL modes that bear on DDL and have the same bit in both. */
const SQL_MODE_BITS = Object.entries({
  REAL_AS_FLOAT: 0,
  PIPES_AS_CONCAT: 1,
  ANSI_QUOTES: 2,
  IGNORE_SPACE: 3,
  NO_UNSIGNED_SUBTRACTION: 6,
  NO_AUTO_VALUE_ON_ZERO: 19,
  NO_BACKSLASH_ESCAPES: 20,
  STRICT_TRANS_TABLES: 21,
  STRICT_ALL_TABLES: 22,
  ALLOW_INVALID_DATES: 25,
  HIGH_NOT_PRECEDENCE: 29,
  NO_ENGINE_SUBSTITUTION: 30,
});
const NO_FOREIGN_KEY_CHECKS = 1 << 26;
/** Among MariaDB's session flags. */
const EXPLICIT_TIMESTAMP_DEFAULTS = 1 << 24;
/** binlog_alter_two_phase logs an ALTER twice; only its commit counts. */
const START_OR_ROLLBACK_ALTER = 0x02 | 0x08;
const MARIADB_CODE = '/*M!';
const SHOWN_BYTES = 4000;

interface Origin {
  readonly start: Position;
  readonly timestamp: number;
  readonly mariadb: boolean;
}

const parse = ({ sql, sqlMode }: LoggedStatement): ParsedStatement =>
  parseStatement(sql.toString(), lexerOptionsOf(sqlMode));

/** To MySQL a comment that opens with `M!` is only that. A MariaDB target would run it. */
function withoutMariadbCode(sql: Buffer, sqlMode: bigint): Buffer {
  if (!sql.includes(MARIADB_CODE)) return sql;
  const options = { ...lexerOptionsOf(sqlMode), server: { mariadb: false, id: Infinity }, keepComments: true };
  const plain = Buffer.from(sql);
  for (const { kind, value, start } of tokenize(sql.toString('latin1'), options)) {
    if (kind === 'comment' && value.startsWith(MARIADB_CODE)) plain.write('/*M ', start);
  }
  return plain;
}

/** The tables, or the database, that a statement creates, changes or drops. */
function objectsOf(logged: LoggedStatement): ObjectName[] {
  const { database } = logged;
  try {
    const parsed = parse(logged);
    if (parsed.kind === 'database') return [{ database: parsed.database?.value ?? database }];
    return parsed.targets.map((target) => ({ database: target.database ?? database, table: target.table }));
  } catch (error) {
    // The rules refuse such a statement, and say why.
    if (error instanceof SqlSyntaxError || error instanceof SqlLimitError) return [];
    throw error;
  }
}

function sessionSettings(status: Map<number, Buffer>, { timestamp, mariadb }: Origin): Record<string, string> {
  const { sqlMode } = textSettings(status);
  const flags = status.get(StatusCode.FLAGS)?.readUInt32LE() ?? 0;
  const modes = SQL_MODE_BITS.filter(([, bit]) => (sqlMode >> BigInt(bit)) & 1n).map(([name]) => name);
  const settings: Record<string, string> = {
    sql_mode: `'${modes.join()}'`,
    foreign_key_checks: flags & NO_FOREIGN_KEY_CHECKS ? '0' : '1',
    ...autoIncrementSettings(status),
  };
  // The zone and the fraction are logged only if the statement used them. A new TIMESTAMP column needs no zone.
  const zone = status.get(StatusCode.TIME_ZONE);
  if (zone) settings.time_zone = textLiteral(zone.toString('latin1', 1));
  const fraction = status.get(mariadb ? StatusCode.MARIADB_MICROSECONDS : StatusCode.MICROSECONDS)?.readUIntLE(0, 3);
  settings.timestamp = `${timestamp}.${String(fraction ?? 0).padStart(6, '0')}`;
  const explicit = mariadb
    ? flags & EXPLICIT_TIMESTAMP_DEFAULTS
    : status.get(StatusCode.EXPLICIT_TIMESTAMP_DEFAULTS)?.[0];
  if (explicit !== undefined) settings.explicit_defaults_for_timestamp = explicit ? '1' : '0';
  return settings;
}

function autoIncrementSettings(status: Map<number, Buffer>): Record<string, string> {
  const value = status.get(StatusCode.AUTO_INCREMENT);
  if (!value) return {};
  return {
    auto_increment_increment: String(value.readUInt16LE(0)),
    auto_increment_offset: String(value.readUInt16LE(2)),
  };
}

/** Decides what becomes of each unmarked statement in the binlog. */
export class StatementJudge {
  readonly #job: SyncJobOptions;
  readonly #rules: Rules;
  readonly #snapshots: Snapshots;
  readonly #logger: Logger;

  constructor(job: SyncJobOptions, rules: Rules, snapshots: Snapshots, logger: Logger) {
    this.#job = job;
    this.#rules = rules;
    this.#snapshots = snapshots;
    this.#logger = logger;
  }

  /** The DDL to run on the target, if any. Throws if the statement can neither be run nor left out safely. */
  judge(query: Query, origin: Origin): DdlStatement | undefined {
    const status = decodeQueryStatus(query.status);
    if ((status.get(StatusCode.MARIADB_ALTER_PHASE)?.[0] ?? 0) & START_OR_ROLLBACK_ALTER) return undefined;
    if (hasDropSignature(status, this.#job.marker)) return undefined;

    const settings = textSettings(status);
    const sql = origin.mariadb ? query.text : withoutMariadbCode(query.text, settings.sqlMode);
    const logged = { sql, database: query.database, ...settings };
    const stop = (problem: string): SyncError =>
      new SyncError('SYNC_UNSAFE_EVENT', problem, [query.text.toString('utf8', 0, SHOWN_BYTES)]);
    const verdict = translateStatement(this.#rules, logged);
    const { kind } = verdict;
    if (kind === 'view' || kind === 'trigger' || kind === 'routine' || kind === 'event') {
      this.#logger.warn(
        { at: formatPosition(origin.start) },
        `Left out a statement about a ${kind}: sync carries tables only`,
      );
      return undefined;
    }
    if (verdict.action === 'drop') return undefined;
    if (kind === 'dml') {
      throw stop('The source logged a change as a statement, not as rows. Set binlog_format=ROW, in every session.');
    }
    if (!this.#job.ddl || (kind !== 'database' && kind !== 'table' && kind !== 'unknown')) return undefined;

    const objects = kind === 'unknown' ? [] : objectsOf(logged);
    const isOwn = ({ database, table }: ObjectName): boolean =>
      table === undefined ? database === DEFAULT_STATE_DATABASE : isBookkeeping(table);
    const copied = objects.filter((object) => this.#snapshots.cover(object, origin.start));
    if (objects.length > 0 && (copied.length === objects.length || objects.every(isOwn))) return undefined;
    if (verdict.action === 'refuse') throw stop(`A DDL statement cannot be translated safely: ${verdict.reason}.`);
    const database = objects[0]?.database ?? '';
    const dropsDatabase = kind === 'database' && parse(logged).verb === 'DROP';
    if (copied.length > 0 || (dropsDatabase && this.#snapshots.coverTableOf(database, origin.start))) {
      const remedy = 'Make the rest of it on the target and skip it, or start the job afresh.';
      throw stop(`A DDL statement ran during the first copy, which holds only a part of its effect. ${remedy}`);
    }
    if (dropsDatabase && !this.#rules.coversWholeDatabase(database)) {
      throw stop('A database was dropped, and on the target it may hold tables that the rules leave out.');
    }
    if (query.errorCode !== 0) throw stop(`A DDL statement failed part way on the source (error ${query.errorCode}).`);

    const translated = { ...logged, sql: Buffer.from(verdict.sql), database: verdict.database };
    return {
      ...translated,
      objects: objectsOf(translated),
      settings: sessionSettings(status, origin),
      serverCollation: kind === 'database' ? status.get(StatusCode.CHARSET)?.readUInt16LE(4) : undefined,
      fromMariadb: origin.mariadb,
    };
  }
}
