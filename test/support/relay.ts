import type { ChildProcess } from 'node:child_process';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ConnectionOptions } from 'mysql2/promise';
import { stringify } from 'smol-toml';
import { cliPath } from './build.ts';
import { endProcess, isRunning, onCleanup, scratchDirectory, showOnFailure } from './cleanup.ts';
import { freePort, HOST } from './ports.ts';
import { launch, type RunOptions, type RunResult, run, type Started, startProgram } from './run.ts';
import { REPL, type Row, SqlEndpoint, urlOf } from './sql-endpoint.ts';
import { Hopeless, until } from './until.ts';

export interface RelayOptions {
  /** A server, relay or forwarder, or a URL. Leave it out if `config` or `flags` name the source. */
  source?: { port: number } | string;
  flags?: string[];
  /** The configuration file, as an object or as TOML. Data directory and addresses are given as flags. */
  config?: Record<string, unknown> | string;
  env?: NodeJS.ProcessEnv;
  nodeFlags?: string[];
  /** How `query`, `position` and `catchUpWith` log in. The default is the replication account. */
  login?: ConnectionOptions;
  /** What a start waits for: /readyz (the default), /healthz, or nothing. */
  waitFor?: 'ready' | 'healthy' | 'nothing';
}

/** Runs a `binrelay` command to its end. */
export function runCli(args: string[], options?: RunOptions): Promise<RunResult> {
  return run(process.execPath, [cliPath(), ...args], options);
}

/** Starts a `binrelay` command in the background. */
export function startCli(args: string[], options?: RunOptions): Started {
  return startProgram(process.execPath, [cliPath(), ...args], options);
}

/** A `binrelay serve` process. */
export class Relay extends SqlEndpoint {
  readonly directory = scratchDirectory('relay');
  readonly dataDir = join(this.directory, 'data');
  readonly configFile = join(this.directory, 'binrelay.toml');
  readonly adminUrl: string;
  #process: Started | undefined;
  #earlierLogs = '';

  constructor(
    port: number,
    readonly adminPort: number,
    private options: RelayOptions,
  ) {
    super(port, options.login ?? REPL);
    this.adminUrl = `http://${HOST}:${adminPort}`;
    showOnFailure(() => `The relay on port ${port} logged:\n${this.logs.slice(-3000)}`);
    onCleanup(() => this.crash());
  }

  get child(): ChildProcess | undefined {
    return this.#process?.child;
  }

  /** Everything it has printed, over all its starts. */
  get logs(): string {
    return this.#earlierLogs + (this.#process?.output() ?? '');
  }

  /** The flags with which other commands find this relay. */
  get #location(): string[] {
    return ['--data-dir', this.dataDir, '--admin', `${HOST}:${this.adminPort}`];
  }

  /** Rewrites the configuration file, for the next start or SIGHUP. */
  writeConfig(config: Record<string, unknown> | string): void {
    this.options.config = config;
    writeFileSync(this.configFile, typeof config === 'string' ? config : stringify(config), { mode: 0o600 });
  }

  /** Starts it on the same ports and data directory. Changed options last, but for `waitFor`. */
  async start({ waitFor, ...changes }: RelayOptions = {}): Promise<void> {
    this.options = { ...this.options, ...changes };
    const { source, flags = [], config, env, nodeFlags = [] } = this.options;
    const args = [...nodeFlags, cliPath(), 'serve', ...this.#location, '--listen', `${HOST}:${this.port}`];
    if (source) args.push('--source', typeof source === 'string' ? source : urlOf(source.port));
    if (config) {
      this.writeConfig(config);
      args.push('--config', this.configFile);
    }
    this.#earlierLogs = this.logs;
    this.#process = launch(process.execPath, [...args, ...flags], { env, cwd: this.directory });
    const goal = waitFor ?? this.options.waitFor ?? 'ready';
    if (goal === 'nothing') return;
    await until(
      async () => {
        if (!isRunning(this.child)) throw new Hopeless(`The relay exited:\n${this.#process?.output()}`);
        return (await this.fetch(goal === 'ready' ? '/readyz' : '/healthz')).ok;
      },
      { what: `the relay to be ${goal}` },
    );
  }

  /** SIGTERM. Returns the exit code. */
  async stop(): Promise<number | null | undefined> {
    this.closeSession();
    await endProcess(this.child, 'SIGTERM');
    return (await this.#process?.finished)?.code;
  }

  async crash(): Promise<void> {
    this.closeSession();
    await endProcess(this.child, 'SIGKILL');
  }

  async restart(changes?: RelayOptions): Promise<void> {
    await this.stop();
    await this.start(changes);
  }

  fetch(path: string, init?: RequestInit): Promise<Response> {
    return fetch(this.adminUrl + path, init);
  }

  async status(): Promise<Row> {
    return (await this.fetch('/api/status')).json() as Promise<Row>;
  }

  /** The samples of /metrics, by name with labels as printed. */
  async metrics(): Promise<Record<string, number>> {
    const text = await (await this.fetch('/metrics')).text();
    return Object.fromEntries(
      [...text.matchAll(/^([^#\n].*) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]),
    );
  }

  /** Runs a command such as `status` or `purge` against this relay. */
  cli(command: string, ...args: string[]): Promise<RunResult> {
    return runCli([command, ...args, ...this.#location]);
  }

  async waitForLog(pattern: RegExp): Promise<RegExpExecArray> {
    return until(() => pattern.exec(this.logs), { what: `the relay to log ${pattern}` });
  }

  /** Waits until it serves all that the source has now. */
  async catchUpWith(source: SqlEndpoint, timeoutMs?: number): Promise<void> {
    const { file, offset } = await source.position();
    await until(async () => (await this.binaryLogs()).some(({ name, size }) => name === file && size >= offset), {
      what: `the relay to reach ${file}:${offset}`,
      timeoutMs,
    });
  }

  /** Where a binlog file is stored, in the newest timeline that has it. */
  pathOf(file: string): string {
    const timelines = join(this.dataDir, 'timelines');
    const newestFirst = readdirSync(timelines).sort((a, b) => Number(b) - Number(a));
    const path = newestFirst.map((timeline) => join(timelines, timeline, file)).find(existsSync);
    if (!path) throw new Error(`The relay has no file ${file}`);
    return path;
  }
}

export async function startRelay(options: RelayOptions): Promise<Relay> {
  const relay = new Relay(await freePort(), await freePort(), options);
  await relay.start();
  return relay;
}
