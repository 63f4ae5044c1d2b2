import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { endProcess, onCleanup, spawnGuarded } from './cleanup.ts';

export interface RunOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string | Buffer;
}

export interface RunResult {
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface Started {
  child: ChildProcess;
  /** Standard output and error so far, interleaved. */
  output(): string;
  finished: Promise<RunResult>;
}

/** Starts a program in the background. It is killed at clean-up. */
export function startProgram(command: string, args: string[], options: RunOptions = {}): Started {
  const started = launch(command, args, options);
  onCleanup(() => endProcess(started.child));
  return started;
}

/** Starts a program whose end is the caller's business. */
export function launch(command: string, args: string[], { env, cwd, input }: RunOptions = {}): Started {
  const child = spawnGuarded(command, args, { cwd, env: { ...process.env, ...env } });
  const text = { stdout: '', stderr: '', both: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name]?.setEncoding('utf8').on('data', (chunk: string) => {
      text[name] += chunk;
      text.both += chunk;
    });
  }
  child.stdin?.on('error', () => {}).end(input);
  const finished = once(child, 'close').then(([code]) => ({ code, stdout: text.stdout, stderr: text.stderr }));
  return { child, output: () => text.both, finished };
}

/** Runs a program to its end, whatever its exit code. */
export function run(command: string, args: string[], options?: RunOptions): Promise<RunResult> {
  return startProgram(command, args, options).finished;
}

/** Runs a program that must succeed, and returns its standard output. */
export async function runOk(command: string, args: string[], options?: RunOptions): Promise<string> {
  const { code, stdout, stderr } = await run(command, args, options);
  if (code !== 0) throw new Error(`${command} failed with code ${code}: ${(stderr || stdout).trim().slice(-2000)}`);
  return stdout;
}
