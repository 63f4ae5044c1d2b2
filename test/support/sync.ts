import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import { endProcess, isRunning, scratchDirectory, showOnFailure } from './cleanup.ts';
import { freePort, HOST } from './ports.ts';
import { runCli, startCli } from './relay.ts';
import type { Started } from './run.ts';
import { type Server, startServer } from './server.ts';
import type { ServerKind } from './server-kinds.ts';
import { type Row, urlOf } from './sql-endpoint.ts';
import { Hopeless, until } from './until.ts';

/** Has only what a managed database grants: no SUPER, RELOAD, or right to change how it is logged. */
export const SYNC = { user: 'sync', password: 'sync-secret' };
const PRIVILEGES =
  'SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, REFERENCES, TRIGGER, LOCK TABLES, ' +
  'REPLICATION SLAVE, REPLICATION CLIENT';

export const markerSetting = ({ flavor }: Server) =>
  flavor === 'mariadb' ? 'binlog_annotate_row_events' : 'binlog_rows_query_log_events';

/** A server with the settings and the account that sync needs, and MySQL's GTIDs off. */
export async function startSite(kind: ServerKind, flags: string[] = []): Promise<Server> {
  const own =
    kind === 'mariadb' ? [] : ['--binlog-rows-query-log-events', '--gtid-mode=OFF', '--enforce-gtid-consistency=OFF'];
  const site = await startServer(kind, {
    gtidMode: false,
    tls: false,
    flags: ['--binlog-row-metadata=FULL', ...own, ...flags],
  });
  await site.run(
    `CREATE USER ${SYNC.user} IDENTIFIED BY '${SYNC.password}'`,
    `GRANT ${PRIVILEGES} ON *.* TO ${SYNC.user}`,
  );
  return site;
}

export const syncUrl = ({ port }: { port: number }) => urlOf(port, SYNC);

/** A `[[sync]]` section. */
export function jobSection(name: string, from: Server, to: Server, more: Row = {}): Row {
  return { name, from: syncUrl(from), to: syncUrl(to), marker: 'ccw', ...more };
}

/** Waits until a job has applied or skipped all that its source has now. */
export async function reachEnd(status: () => Row | Promise<Row>, source: Server, timeoutMs?: number): Promise<void> {
  const { file, offset } = await source.position();
  await until(
    async () => {
      const { name, state, position, error } = await status();
      if (state === 'stopped') throw new Hopeless(`${name} stopped: ${error.message}`);
      return position?.file > file || (position?.file === file && position.offset >= offset);
    },
    { what: `the job to reach ${file}:${offset}`, timeoutMs },
  );
}

/** Waits until every job is at its source's end and no binlog has grown meanwhile. */
export async function settle(jobs: Array<{ source: Server; status: () => Row | Promise<Row> }>): Promise<void> {
  const ends = async () => JSON.stringify(await Promise.all(jobs.map(({ source }) => source.position())));
  await until(
    async () => {
      const before = await ends();
      for (const { source, status } of jobs) await reachEnd(status, source);
      return before === (await ends());
    },
    { what: 'the binlogs to stop growing' },
  );
}

/** Waits until no binlog has grown for longer than a job ever puts off storing its position. */
export async function untilSilent(...sites: Server[]): Promise<void> {
  let last = { ends: '', since: 0 };
  await until(
    async () => {
      const ends = JSON.stringify(await Promise.all(sites.map((site) => site.position())));
      if (ends !== last.ends) last = { ends, since: Date.now() };
      return Date.now() - last.since > 1200;
    },
    { what: 'the binlogs to fall silent', timeoutMs: 20_000 },
  );
}

/** A `binrelay sync` process. */
export class SyncProcess {
  readonly directory = scratchDirectory('sync');
  readonly configFile = join(this.directory, 'sync.toml');
  readonly adminUrl: string;
  #process: Started | undefined;
  #earlierLogs = '';

  constructor(
    readonly adminPort: number,
    config: Row,
  ) {
    this.adminUrl = `http://${HOST}:${adminPort}`;
    const settings = { data_dir: this.directory, admin: { listen: `${HOST}:${adminPort}` }, ...config };
    writeFileSync(this.configFile, stringify(settings), { mode: 0o600 });
    showOnFailure(() => `The sync process logged:\n${this.logs.slice(-3000)}`);
  }

  get child() {
    return this.#process?.child;
  }

  get logs(): string {
    return this.#earlierLogs + (this.#process?.output() ?? '');
  }

  launch(): void {
    this.#earlierLogs = this.logs;
    this.#process = startCli(['sync', '--config', this.configFile]);
  }

  /** Starts it and waits until each job is in one of the states. */
  async start(...states: string[]): Promise<void> {
    this.launch();
    await this.reach(...states);
  }

  async reach(...states: string[]): Promise<void> {
    const wanted = states.length > 0 ? states : ['streaming'];
    await until(
      async () => {
        const jobs = await this.jobs();
        const stopped = !wanted.includes('stopped') && jobs.find(({ state }) => state === 'stopped');
        if (stopped) throw new Hopeless(`${stopped.name} stopped:\n${this.logs.slice(-2000)}`);
        return jobs.every(({ state }) => wanted.includes(state));
      },
      { what: `the jobs to be ${wanted.join(' or ')}`, timeoutMs: 600_000 },
    );
  }

  crash(): Promise<void> {
    return endProcess(this.child, 'SIGKILL');
  }

  async jobs(): Promise<Row[]> {
    if (!isRunning(this.child)) throw new Hopeless(`The sync process exited:\n${this.logs.slice(-2000)}`);
    return ((await (await fetch(`${this.adminUrl}/api/status`)).json()) as Row).jobs;
  }

  /** A getter of one job's status. */
  job(name: string): () => Promise<Row> {
    return async () => (await this.jobs()).find((job) => job.name === name)!;
  }

  /** Runs a command with the same file. */
  cli(command: string, ...flags: string[]) {
    return runCli([command, '--config', this.configFile, ...flags]);
  }
}

export const prepareSync = async (config: Row) => new SyncProcess(await freePort(), config);

export async function startSync(config: Row, ...states: string[]): Promise<SyncProcess> {
  const sync = await prepareSync(config);
  await sync.start(...states);
  return sync;
}
