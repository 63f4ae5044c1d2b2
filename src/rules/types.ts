import type { StatementKind } from '../sql/ddl/types.ts';

export type { StatementKind };

/** A `[rules.NAME]` section. */
export interface RuleSpec {
  readonly include?: readonly string[] | undefined;
  readonly exclude?: readonly string[] | undefined;
  readonly rename?: Readonly<Record<string, string>> | undefined;
  readonly mask?: readonly string[] | undefined;
  /** Loop markers whose transactions a view leaves out. */
  readonly skipMarkers?: readonly string[] | undefined;
}

export interface ColumnRule {
  /** The name that the column arrives under. */
  readonly name: string;
  /** Its values arrive as NULL. */
  readonly masked: boolean;
}

/** What becomes of a table that passes. */
export interface TableRule {
  /** The names that the table arrives under. */
  readonly database: string;
  readonly table: string;
  /** Some rule may exclude, mask or rename a column of this table. */
  readonly hasColumnRules: boolean;
  /** Equal for two tables whose columns are treated alike. */
  readonly columnRulesKey: string;
  /** `undefined` for an excluded column. */
  column(name: string): ColumnRule | undefined;
}

/** The text of a Query event, and the session state that decides how it is read. */
export interface LoggedStatement {
  readonly sql: Buffer;
  /** The default database, or ''. */
  readonly database: string;
  readonly sqlMode: bigint;
  /** The collation id that stands for character_set_client. */
  readonly clientCollation: number;
}

/** Under the source's names. */
export interface NamedTable {
  readonly database: string;
  readonly table: string;
  /** False if the statement only reads it. */
  readonly isChanged: boolean;
}

export type Verdict = {
  readonly kind: StatementKind;
  /** Set for a statement that computes rows, unless it is refused. */
  readonly tables?: readonly NamedTable[] | undefined;
} & (
  | {
      readonly action: 'keep';
      /** In the original character set. */
      readonly sql: Buffer;
      /** The default database to run it in; '' if it needs none. */
      readonly database: string;
    }
  | { readonly action: 'drop' }
  /** `reason` quotes nothing from the statement, so that it can be shown to the reader of a view. */
  | { readonly action: 'refuse'; readonly reason: string }
);
