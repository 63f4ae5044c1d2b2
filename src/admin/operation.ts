import type { ZodType } from 'zod';
import { AdminError } from './errors.ts';

/** Takes the query string or JSON body of a request, and gives the JSON to answer with. */
export type Operation = (input: unknown) => Promise<unknown>;

/** An operation whose input is checked first. An error with a `code` reaches the caller as `{code, message}`. */
export function operation<Input>(schema: ZodType<Input>, run: (input: Input) => unknown): Operation {
  return async (input) => {
    const parsed = schema.safeParse(input);
    if (parsed.success) return await run(parsed.data);
    const faults = parsed.error.issues.map(({ path, message }) =>
      path.length ? `${path.join('.')}: ${message}` : message,
    );
    throw new AdminError('BAD_REQUEST', faults.join('; '));
  };
}
