/** A row event that is well formed, but that cannot be read without guessing. */
export class UnreadableRows extends Error {
  readonly code = 'UNREADABLE_ROWS';
}
