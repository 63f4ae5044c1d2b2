/** Wrong settings. Each problem is one line that says where the setting was given. */
export class ConfigError extends Error {
  readonly code = 'BAD_CONFIG';
  readonly problems: string[];

  constructor(...problems: string[]) {
    super(problems.join('\n'));
    this.problems = problems;
  }
}
