export type StatementKind =
  | 'transaction' // BEGIN, COMMIT, ROLLBACK, SAVEPOINT, XA
  | 'database' // CREATE, ALTER, DROP DATABASE
  | 'table' // CREATE, ALTER, DROP, RENAME, TRUNCATE of tables, indexes and sequences
  | 'temporary' // CREATE, DROP TEMPORARY TABLE
  | 'maintenance' // ANALYZE, OPTIMIZE, REPAIR
  | 'view'
  | 'trigger'
  | 'routine' // procedures, functions, packages
  | 'event'
  | 'account' // users, roles, grants, passwords
  | 'server' // FLUSH, tablespaces, plugins, foreign servers
  | 'dml' // a change logged as a statement
  | 'unknown';

/** `sql.slice(start, end)` */
export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface Name extends Span {
  readonly value: string;
}

export interface TableName extends Span {
  /** `undefined` where the default database applies. */
  readonly database: string | undefined;
  readonly table: string;
}

/** One entry of a list such as DROP TABLE's; in RENAME TABLE, the old and the new name. */
export interface ListItem extends Span {
  readonly tables: readonly TableName[];
}

export interface ForeignKey {
  readonly parent: TableName;
  readonly parentColumns: readonly Name[];
  /** A change to the parent changes this table, and the log does not show it. */
  readonly cascades: boolean;
}

/** A definition in CREATE TABLE, a change in ALTER TABLE, or the options that follow either. */
export interface Clause extends Span {
  readonly kind: 'column' | 'primaryKey' | 'index' | 'foreignKey' | 'check' | 'group' | 'other';
  /** The column that it defines, changes or drops, under both names if it renames one; or the index that it changes. */
  readonly columns: readonly Name[];
  /** What follows a column's type and character set. */
  readonly attributes?: Span & { readonly primary: boolean; readonly unique: boolean };
  /** The name after COLLATE, which may stand among the attributes. */
  readonly collation?: Span;
  /** A SPATIAL or VECTOR index, whose column cannot be nullable. */
  readonly needsValues?: boolean;
  readonly after?: Name;
  /** It is `ALTER COLUMN ... SET DEFAULT`. */
  readonly setsDefault?: boolean;
  /** Key parts, and every word in an expression that could be a column. */
  readonly mentions: readonly Name[];
  readonly foreignKey?: ForeignKey;
  /** Of `ADD (a INT, b INT)`. */
  readonly children?: readonly Clause[];
}

export interface ParsedStatement {
  readonly kind: StatementKind;
  /** The first keyword, such as CREATE. */
  readonly verb: string;
  /** Of a statement about a database. ALTER DATABASE may leave it out. */
  database?: Name;
  /** The tables that it creates, changes or drops. */
  readonly targets: TableName[];
  /** Set where each target stands for itself, and could be left out. */
  items?: readonly ListItem[];
  /** The table whose definition it copies. */
  like?: TableName;
  /** The other tables that it names, apart from the parents of foreign keys. */
  readonly references: TableName[];
  clauses: readonly Clause[];
  options?: Clause;
  readonly comments: Span[];
  /** The gaps between tokens in which a versioned comment opens or closes. */
  readonly versionMarks: Span[];
  /** It computes rows: DML, or CREATE TABLE ... SELECT. */
  computesRows: boolean;
  /** ALTER IGNORE: it deletes the rows that break a unique key, and the log does not show which. */
  readonly dropsDuplicates: boolean;
  /** The most parts in any other name: 2 for `t.id`, 3 for `shop.t.id`. */
  longestName: number;
  /** Why it may touch or reveal more than it names. */
  opaque?: string;
  /** Some name or keyword is not ASCII. */
  hasWideNames: boolean;
}
