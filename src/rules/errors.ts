/** The rules are wrong in themselves. */
export class RulesError extends Error {
  readonly code = 'INVALID_RULES';
}

/** The rules cannot be applied safely to some table or statement. The message quotes nothing that they hide. */
export class CannotFilter extends Error {
  readonly code = 'CANNOT_FILTER';
}
