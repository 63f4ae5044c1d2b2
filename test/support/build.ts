import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { removeWhenThisProcessEnds } from './cleanup.ts';

export const PROJECT_ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** Compiles the sources once for this process and its children, so that edits during a run do not reach it. */
export function buildDirectory(): string {
  if (!process.env.TEST_BUILD_DIR) {
    const directory = join(PROJECT_ROOT, `.build-${process.pid}`);
    removeWhenThisProcessEnds(directory);
    const tsc = join(PROJECT_ROOT, 'node_modules/.bin/tsc');
    spawnSync(tsc, ['--noCheck', '--outDir', directory], { cwd: PROJECT_ROOT, stdio: ['ignore', 2, 2] });
    process.env.TEST_BUILD_DIR = directory;
  }
  return process.env.TEST_BUILD_DIR;
}

/** The script behind the `binrelay` command. */
export const cliPath = () => join(buildDirectory(), 'cli/main.js');
