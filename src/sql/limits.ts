/** In characters. The longest statement of real use holds a GTID set. */
export const MAX_STATEMENT_LENGTH = 1024 * 1024;
export const MAX_TOKENS = 4096;
export const MAX_NESTING = 64;
