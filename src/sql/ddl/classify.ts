import type { TokenCursor } from '../token-cursor.ts';
import type { StatementKind } from './types.ts';

function byKeyword(kinds: Partial<Record<StatementKind, string>>): Map<string, StatementKind> {
  return new Map(
    Object.entries(kinds).flatMap(([kind, words]) => words.split(' ').map((word) => [word, kind as StatementKind])),
  );
}

const VERBS = byKeyword({
  transaction: 'BEGIN COMMIT ROLLBACK SAVEPOINT RELEASE XA',
  table: 'TRUNCATE',
  maintenance: 'ANALYZE OPTIMIZE REPAIR',
  account: 'GRANT REVOKE',
  server: 'FLUSH INSTALL UNINSTALL',
  dml: 'INSERT REPLACE UPDATE DELETE LOAD SELECT WITH DO CALL',
});

const OBJECTS = byKeyword({
  database: 'DATABASE SCHEMA',
  table: 'TABLE TABLES INDEX SEQUENCE',
  view: 'VIEW',
  trigger: 'TRIGGER',
  routine: 'PROCEDURE FUNCTION PACKAGE LIBRARY',
  event: 'EVENT',
  account: 'USER ROLE',
  server: 'SERVER TABLESPACE LOGFILE INSTANCE RESOURCE REFERENCE',
});

/** More tokens than the modifiers of any statement take: OR REPLACE, ALGORITHM, DEFINER, SQL SECURITY. */
const MOST_MODIFIERS = 24;

export interface Head {
  readonly kind: StatementKind;
  readonly verb: string;
  /** What CREATE, ALTER, DROP or RENAME acts on, such as INDEX. */
  readonly object?: string;
  /** The keywords between the verb and the object, such as IGNORE or SPATIAL. */
  readonly modifiers?: readonly string[];
}

/** Reads the verb and, where there is one, the kind of object. */
export function readHead(cursor: TokenCursor): Head {
  if (cursor.accept('SET', 'STATEMENT')) {
    while (!cursor.accept('FOR')) cursor.take();
  }
  if (cursor.sees('SET', 'PASSWORD') || cursor.sees('SET', 'DEFAULT', 'ROLE')) return { kind: 'account', verb: 'SET' };
  const verb = cursor.peek() ? cursor.take().keyword : '';
  if (verb === 'ANALYZE' && VERBS.get(cursor.peek()?.keyword ?? '') === 'dml') return readHead(cursor);
  if (!['CREATE', 'ALTER', 'DROP', 'RENAME'].includes(verb)) return { kind: VERBS.get(verb) ?? 'unknown', verb };

  const modifiers: string[] = [];
  for (let count = 0; count < MOST_MODIFIERS && cursor.peek(); count++) {
    // An account may be called anything, `user` included.
    if (cursor.accept('DEFINER', '=')) cursor.take();
    const object = cursor.take().keyword;
    const kind = OBJECTS.get(object);
    const isTemporary = kind === 'table' && modifiers.includes('TEMPORARY');
    if (kind) return { kind: isTemporary ? 'temporary' : kind, verb, object, modifiers };
    modifiers.push(object);
  }
  return { kind: 'unknown', verb };
}
