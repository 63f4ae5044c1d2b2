import type { SqlValue } from '../../sql/syntax-tree.ts';
import { errors } from './errors.ts';

export const MAX_USER_VARIABLES = 256;
/** In characters, for all values of a connection together: room for a start and an end state of the longest kind. */
const MAX_USER_VARIABLES_LENGTH = 2 * 1024 * 1024;
const MAX_NAME_LENGTH = 64;

/** A connection's `@name` variables. */
export class UserVariables {
  #values = new Map<string, SqlValue>();

  get(name: string): SqlValue {
    return this.#values.get(name) ?? null;
  }

  /** Sets all of them or, past a limit, none. */
  setAll(assignments: readonly (readonly [name: string, value: SqlValue])[]): void {
    const values = new Map(this.#values);
    for (const [name, value] of assignments) {
      if (name === '' || name.length > MAX_NAME_LENGTH) throw errors.illegalVariableName(name);
      if (value === null) values.delete(name);
      else values.set(detach(name), typeof value === 'string' ? detach(value) : value);
    }
    if (values.size > MAX_USER_VARIABLES) {
      throw errors.limit(`The connection would have more than ${MAX_USER_VARIABLES} user variables`);
    }
    if (
      [...values.values()].reduce<number>((sum, value) => sum + String(value).length, 0) > MAX_USER_VARIABLES_LENGTH
    ) {
      throw errors.limit(`The connection's user variables would exceed ${MAX_USER_VARIABLES_LENGTH} characters`);
    }
    this.#values = values;
  }
}

/** A slice of a statement keeps the whole statement in memory; a copy does not. */
export function detach(text: string): string {
  return structuredClone(text);
}
