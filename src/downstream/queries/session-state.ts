import type { ServerVersion } from '../../sql/lexer.ts';
import type { SqlValue } from '../../sql/syntax-tree.ts';
import type { ColumnType } from '../../wire/replies.ts';
import type { LogView } from './log-view.ts';
import type { QueryClient, QueryContext } from './query-context.ts';
import type { SystemVariables } from './system-variables.ts';
import type { UserVariables } from './user-variables.ts';

/** All that one statement can read or change. */
export interface SessionState {
  readonly context: QueryContext;
  readonly client: QueryClient;
  readonly server: ServerVersion;
  readonly view: LogView;
  readonly variables: SystemVariables;
  readonly userVariables: UserVariables;
  readonly database: string | undefined;
}

export type SqlFunction = {
  /** The least and greatest number of arguments. */
  readonly arity: readonly [number, number];
  /** For a result that is text to us but not to the client. */
  readonly type?: ColumnType;
} & (
  | {
      /** A function that does more work than reading its arguments announces it with `spend`. */
      compute(values: SqlValue[], session: SessionState, spend: (work: number) => void): SqlValue;
    }
  | { lookUp(values: SqlValue[], session: SessionState): Promise<SqlValue> }
);
