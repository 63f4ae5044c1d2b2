import { afterAll, beforeEach } from 'vitest';
import { cleanUpEverything, openScope, printDiagnostics } from './cleanup.ts';

beforeEach(({ task }) => {
  const closeScope = openScope();
  return async () => {
    if (task.result?.state === 'fail') printDiagnostics();
    await closeScope();
  };
});

afterAll(cleanUpEverything);
