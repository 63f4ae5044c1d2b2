import type { Assignment, SqlValue } from '../../sql/syntax-tree.ts';
import { errors } from './errors.ts';
import type { Evaluator } from './evaluator.ts';
import type { SessionState } from './session-state.ts';

const DEFAULT_CHARSET = 'utf8mb4';

/** All values are computed and checked before any is stored, so a failed SET changes nothing. */
export function set(assignments: readonly Assignment[], evaluator: Evaluator, session: SessionState): void {
  const user: [string, SqlValue][] = [];
  const system: [string, SqlValue | undefined][] = [];
  for (const assignment of assignments) {
    switch (assignment.target) {
      case 'global':
        throw errors.denied('the relay has no global variables to set; use its configuration');
      case 'user':
        user.push([assignment.name, evaluator.evaluate(assignment.value)]);
        break;
      case 'session':
        system.push([assignment.name, assignment.value && evaluator.evaluate(assignment.value)]);
        break;
      case 'names':
        system.push(...namesVariables(assignment.charset ?? DEFAULT_CHARSET, assignment.collation));
        break;
    }
  }
  const store = session.variables.prepare(system);
  session.userVariables.setAll(user);
  store();
}

function namesVariables(charset: string, collation: string | undefined): [string, string][] {
  const usual = charset === 'binary' ? 'binary' : `${charset}_${charset === 'latin1' ? 'swedish' : 'general'}_ci`;
  return [
    ['character_set_client', charset],
    ['character_set_connection', charset],
    ['character_set_results', charset],
    ['collation_connection', collation ?? usual],
  ];
}
