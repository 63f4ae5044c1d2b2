import { accessSync, constants, existsSync, statfsSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';

const PROC_FILE_SYSTEM = 0x9fa0;

export function nearestExisting(path: string): string {
  let existing = resolve(path);
  while (!existsSync(existing)) existing = dirname(existing);
  return existing;
}

/** Why a relay could not make or use this data directory. */
export function dataDirProblem(dataDir: string): { detail: string; fix: string } | undefined {
  const existing = nearestExisting(dataDir);
  const fix = 'Choose another with --data-dir';
  if (!statSync(existing).isDirectory()) return { detail: `${existing} is not a directory`, fix };
  try {
    accessSync(existing, constants.R_OK | constants.W_OK | constants.X_OK);
  } catch {
    return {
      detail: `this user cannot write to ${existing}`,
      fix: 'Give it write access, or choose another with --data-dir',
    };
  }
  // Node's recursive mkdir never returns under /proc.
  if (statfsSync(existing).type === PROC_FILE_SYSTEM) return { detail: `${existing} cannot hold files`, fix };
  return undefined;
}
