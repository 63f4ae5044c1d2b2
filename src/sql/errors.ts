const EXCERPT_LENGTH = 80;

/** The text is not SQL, or not a form of it that the parser knows. */
export class SqlSyntaxError extends Error {
  readonly code = 'SQL_SYNTAX';
  /** What is wrong, without any of the statement's text, for callers that must not repeat it. */
  readonly reason: string;
  readonly offset: number;

  constructor(reason: string, sql: string, offset: number) {
    super(`${reason} near '${sql.slice(offset, offset + EXCERPT_LENGTH).replace(/\s+/g, ' ')}'`);
    this.reason = reason;
    this.offset = offset;
  }
}

/** The statement is longer or more deeply nested than the parser allows. */
export class SqlLimitError extends Error {
  readonly code = 'SQL_LIMIT';
}
