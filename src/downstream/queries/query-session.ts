import { isServerControl } from '../../sql/control.ts';
import { SqlLimitError, SqlSyntaxError } from '../../sql/errors.ts';
import type { LexerOptions } from '../../sql/lexer.ts';
import { parseStatement } from '../../sql/parser.ts';
import type { Statement } from '../../sql/syntax-tree.ts';
import { type Reply, SqlError } from '../../wire/replies.ts';
import { showBinaryLogStatus, showBinaryLogs, showBinlogEvents, showTimelines } from './binary-logs.ts';
import { kill, showGrants, showProcesslist, showReplicas } from './connections.ts';
import { errors } from './errors.ts';
import { Evaluator } from './evaluator.ts';
import { LogView } from './log-view.ts';
import { toInteger } from './operators.ts';
import { purge, purgeTime } from './purge.ts';
import type { QueryClient, QueryContext, Route } from './query-context.ts';
import { showReplicaStatus } from './replica-status.ts';
import { expressionsOf, routeStatement } from './routing.ts';
import { select, showValues } from './select.ts';
import type { SessionState } from './session-state.ts';
import { set } from './set.ts';
import { statisticsLine, statusValues } from './status.ts';
import { SystemVariables, TIMELINE_VARIABLE } from './system-variables.ts';
import { OK, table, text, u32 } from './tables.ts';
import { detach, UserVariables } from './user-variables.ts';

const PURGE_SPARED_FILE = 1867;
const MAX_DATABASE_LENGTH = 64;

type Condition = readonly [level: 'Error' | 'Warning', errno: number, message: string];

/** Answers one connection's statements, and keeps what they set. */
export class QuerySession {
  /** Only remembered: the relay has no databases to check it against. */
  database: string | undefined;
  readonly #context: QueryContext;
  readonly #client: QueryClient;
  readonly #overrides = new Map<string, string>();
  #userVariables = new UserVariables();
  #conditions: Condition[] = [];

  constructor(context: QueryContext, client: QueryClient) {
    this.#context = context;
    this.#client = client;
  }

  /** Throws SqlError for anything that the client got wrong. */
  async execute(sql: string): Promise<Reply> {
    try {
      const session = this.#state();
      const statement = this.#parse(sql, session);
      if (statement.kind !== 'showWarnings') this.#conditions = [];
      return await this.#run(statement, sql, session);
    } catch (error) {
      if (error instanceof SqlError) this.#conditions = [['Error', error.errno, detach(error.message)]];
      throw error;
    }
  }

  /** Where the statement goes for a pass-through account. */
  route(sql: string): Route {
    if (!this.#context.log.source) return 'relay';
    const session = this.#state();
    if (isServerControl(sql, lexerOptions(session))) return 'relay';
    try {
      return routeStatement(this.#parse(sql, session), session);
    } catch (error) {
      if (error instanceof SqlError) return 'source';
      throw error;
    }
  }

  /** By lower-case name, without the `@`. Undefined for NULL. */
  userVariable(name: string): string | undefined {
    return this.#userVariables.get(name)?.toString();
  }

  /** As SHOW SESSION VARIABLES prints it. */
  sessionVariable(name: string): string | undefined {
    return this.#context.log.source && this.#state().variables.text(name);
  }

  /** The value of a system variable, only if this client has set it. */
  sessionOverride(name: string): string | undefined {
    return this.#overrides.get(name);
  }

  get autocommit(): boolean {
    return this.#overrides.get('autocommit') !== 'OFF';
  }

  statistics(): string {
    return statisticsLine(this.#context, this.#client);
  }

  reset(): void {
    this.#overrides.clear();
    this.#userVariables = new UserVariables();
    this.#conditions = [];
  }

  #state(): SessionState {
    const { user, timeline } = this.#client;
    const view = new LogView(this.#context, user, Number(this.#overrides.get(TIMELINE_VARIABLE)) || timeline);
    return {
      context: this.#context,
      client: this.#client,
      server: view.server,
      view,
      variables: new SystemVariables(view, this.#overrides),
      userVariables: this.#userVariables,
      database: this.database,
    };
  }

  #parse(sql: string, session: SessionState): Statement {
    try {
      return parseStatement(sql, lexerOptions(session));
    } catch (error) {
      if (error instanceof SqlSyntaxError) throw errors.syntax(error.message);
      throw error instanceof SqlLimitError ? errors.limit(error.message) : error;
    }
  }

  async #run(statement: Statement, sql: string, session: SessionState): Promise<Reply> {
    const evaluator = await Evaluator.prepare(session, expressionsOf(statement));
    switch (statement.kind) {
      case 'select':
        return select(statement, evaluator, session);
      case 'set':
        set(statement.assignments, evaluator, session);
        return OK;
      case 'do':
        for (const expression of statement.expressions) evaluator.evaluate(expression);
        return OK;
      case 'use':
        if (statement.database.length > MAX_DATABASE_LENGTH) throw errors.wrongDatabaseName(statement.database);
        this.database = detach(statement.database);
        return OK;
      case 'empty':
        if (sql.trim() === '') throw errors.emptyQuery();
        return OK;
      // Drivers open and close transactions unasked. With no tables there is nothing to isolate or undo.
      case 'begin':
      case 'endTransaction':
        return OK;
      case 'kill':
        kill(session, toInteger(evaluator.evaluate(statement.id) ?? 0n), statement.queryOnly);
        return OK;
      case 'purgeTo':
        return this.#purged(await purge({ to: statement.file }, session));
      case 'purgeBefore':
        return this.#purged(await purge({ before: purgeTime(evaluator.evaluate(statement.time), session) }, session));
      case 'showVariables':
        return showValues(statement, session.variables.all(statement.scope), evaluator);
      case 'showStatus':
        return showValues(statement, statusValues(this.#context, this.#client), evaluator);
      case 'showWarnings':
        return table(
          [text('Level'), u32('Code'), text('Message')],
          this.#conditions.filter(([level]) => !statement.errorsOnly || level === 'Error'),
        );
      case 'showBinaryLogStatus':
        return showBinaryLogStatus(session);
      case 'showBinaryLogs':
        return showBinaryLogs(session);
      case 'showBinlogEvents':
        return showBinlogEvents(statement, session);
      case 'showTimelines':
        return showTimelines(session);
      case 'showReplicas':
        return showReplicas(session, statement.legacy);
      case 'showReplicaStatus':
        return showReplicaStatus(session, statement);
      case 'showProcesslist':
        return showProcesslist(session, sql);
      case 'showGrants':
        return showGrants(session);
      case 'other':
        throw isServerControl(sql, lexerOptions(session))
          ? errors.controlRefused()
          : errors.unsupported(statement.what);
    }
  }

  #purged(warning: string | undefined): Reply {
    if (warning === undefined) return OK;
    this.#conditions = [['Warning', PURGE_SPARED_FILE, warning]];
    return { kind: 'ok', warnings: 1, info: warning };
  }
}

function lexerOptions({ server, variables }: SessionState): LexerOptions {
  const mode = variables.text('sql_mode') ?? '';
  return { server, ansiQuotes: /ANSI/i.test(mode), noBackslashEscapes: /NO_BACKSLASH_ESCAPES/i.test(mode) };
}
