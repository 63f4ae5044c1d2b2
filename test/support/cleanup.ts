import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const cleanups: Array<() => unknown> = [];
const diagnostics = new Set<() => string>();
let scratchRoot: string | undefined;

/** Registers an action for the end of the current test or, outside one, of the test file or program. */
export function onCleanup(action: () => unknown): void {
  cleanups.push(action);
}

/** Returns a function that undoes, newest first, everything registered from now on. */
export function openScope(): () => Promise<void> {
  const depth = cleanups.length;
  return async () => {
    while (cleanups.length > depth) await cleanups.pop()?.();
  };
}

/** Has a text, such as a log, printed if a test fails before the current clean-up. */
export function showOnFailure(describe: () => string): void {
  diagnostics.add(describe);
  onCleanup(() => diagnostics.delete(describe));
}

export function printDiagnostics(): void {
  for (const describe of diagnostics) console.error(describe());
}

export const cleanUpEverything = openScope();

export async function scoped<T>(work: () => Promise<T>): Promise<T> {
  const close = openScope();
  try {
    return await work();
  } finally {
    await close();
  }
}

/** A detached shell runs the script when its input closes, which happens however this process ends, SIGKILL included. */
function whenThisProcessEnds(script: string, argument: string): ChildProcess {
  const guard = spawn('sh', ['-c', `read _; ${script}`, 'guard', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  guard.unref();
  (guard.stdin as Socket).unref();
  return guard;
}

export function removeWhenThisProcessEnds(path: string): void {
  // The pause lets the other guards kill whatever still writes there.
  whenThisProcessEnds('sleep 1; rm -rf "$1"', path);
}

/** Like `spawn`, but the child cannot outlive this process. */
export function spawnGuarded(command: string, args: string[], options: SpawnOptions = {}): ChildProcess {
  const child = spawn(command, args, { detached: true, ...options });
  if (child.pid !== undefined) {
    const guard = whenThisProcessEnds('kill -9 "$1"', String(child.pid));
    child.once('exit', () => guard.kill('SIGKILL'));
  }
  return child;
}

export function isRunning(child: ChildProcess | undefined): child is ChildProcess {
  return child?.pid !== undefined && child.exitCode === null && child.signalCode === null;
}

/** Sends the signal and waits for the child to be gone. */
export async function endProcess(child: ChildProcess | undefined, signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
  if (!isRunning(child)) return;
  const exited = once(child, 'exit');
  child.kill(signal);
  await exited;
}

/** A fresh directory that is removed at clean-up. */
export function scratchDirectory(name = 'scratch'): string {
  if (!scratchRoot) {
    scratchRoot = mkdtempSync(join(tmpdir(), 'binrelay-'));
    removeWhenThisProcessEnds(scratchRoot);
  }
  const directory = mkdtempSync(join(scratchRoot, `${name}-`));
  onCleanup(() => rm(directory, { recursive: true, force: true, maxRetries: 3 }));
  return directory;
}

/** Resolves at Ctrl-C or SIGTERM. */
export function untilInterrupted(): Promise<unknown> {
  // npm and tsx pass a terminal's signal on, so it can come more than once.
  return new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
}
