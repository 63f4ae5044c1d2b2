import type { ChildProcess } from 'node:child_process';
import { cp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { endProcess, isRunning, onCleanup, scratchDirectory } from './cleanup.ts';
import { freePort, HOST } from './ports.ts';
import { launch, type Started } from './run.ts';
import { dataTemplate, type ServerKind, serverProgram, storageFlags } from './server-kinds.ts';
import { ADMIN, type Login, type Position, REPL, type Row, SqlEndpoint } from './sql-endpoint.ts';
import { Hopeless, until } from './until.ts';

export interface ServerOptions {
  /** More server flags. They override the defaults. */
  flags?: string[];
  /** MySQL's gtid_mode. The default is on. */
  gtidMode?: boolean;
  /** The default is the server's own: on for MySQL, off for MariaDB. */
  tls?: boolean;
  serverId?: number;
  /** Changes the data directory before the first start. */
  prepare?: (dataDir: string) => void;
}

export interface FollowOptions {
  /** The default is 'gtid'. */
  by?: 'gtid' | 'position';
  /** Where to start by position. The default is the oldest file. */
  from?: Position;
  login?: Login;
  tls?: boolean;
  /** More CHANGE MASTER options, spelt MASTER_*; they are renamed for MySQL. */
  options?: string;
}

const ACCOUNTS = `SET sql_log_bin = 0;
CREATE USER '${ADMIN.user}'@'%' IDENTIFIED BY '${ADMIN.password}';
GRANT ALL ON *.* TO '${ADMIN.user}'@'%' WITH GRANT OPTION;
CREATE USER '${REPL.user}'@'%' IDENTIFIED BY '${REPL.password}';
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO '${REPL.user}'@'%';
`;

/** A throw-away mariadbd or mysqld with a binlog. It can be master, replica or both. */
export class Server extends SqlEndpoint {
  readonly flavor: 'mariadb' | 'mysql';
  readonly serverId: number;
  readonly dataDir: string;
  #process: Started | undefined;

  constructor(
    readonly kind: ServerKind,
    port: number,
    private readonly options: ServerOptions,
  ) {
    super(port, { ...ADMIN, multipleStatements: true });
    this.flavor = kind === 'mariadb' ? 'mariadb' : 'mysql';
    this.serverId = options.serverId ?? port;
    this.dataDir = scratchDirectory(kind);
    onCleanup(() => this.crash());
  }

  get child(): ChildProcess | undefined {
    return this.#process?.child;
  }

  /** The error log since the last start. */
  get logs(): string {
    return this.#process?.output() ?? '';
  }

  #flags(): string[] {
    const { gtidMode = true, tls, flags = [] } = this.options;
    const own =
      this.flavor === 'mariadb'
        ? [
            '--skip-slave-start',
            '--log-slave-updates',
            '--character-set-server=utf8mb4',
            ...(tls ? ['cert', 'key'].map((part) => `--ssl-${part}=${this.dataDir}/server-${part}.pem`) : []),
          ]
        : [
            '--skip-replica-start',
            '--mysqlx=OFF',
            ...(gtidMode ? ['--gtid-mode=ON', '--enforce-gtid-consistency=ON'] : []),
            ...(tls === false ? ['--tls-version='] : []),
          ];
    return [
      '--no-defaults',
      ...storageFlags(this.kind),
      `--datadir=${this.dataDir}`,
      `--tmpdir=${this.dataDir}`,
      `--port=${this.port}`,
      `--bind-address=${HOST}`,
      '--socket=server.sock',
      '--pid-file=server.pid',
      `--server-id=${this.serverId}`,
      '--log-bin=bin',
      '--relay-log=relay',
      '--binlog-format=ROW',
      '--sync-binlog=0',
      '--max-allowed-packet=1G',
      '--secure-file-priv=',
      '--skip-name-resolve',
      ...own,
      ...flags,
    ];
  }

  /** Starts it again after `stop` or `crash`, on the same port. Replication stays stopped. */
  async start(...moreFlags: string[]): Promise<void> {
    this.#process = launch(await serverProgram(this.kind), [...this.#flags(), ...moreFlags]);
    await until(
      async () => {
        if (!isRunning(this.child)) throw new Hopeless(`${this.kind} did not start:\n${this.logs}`);
        return this.logs.includes('ready for connections') && this.query('SELECT 1');
      },
      { what: `${this.kind} to start`, timeoutMs: 120_000 },
    );
  }

  /** A clean shutdown. MySQL takes about 10 s while a dump is open, and 1 s otherwise. */
  async stop(): Promise<void> {
    this.closeSession();
    await endProcess(this.child, 'SIGTERM');
  }

  async crash(): Promise<void> {
    this.closeSession();
    await endProcess(this.child, 'SIGKILL');
  }

  /** Turns a statement in MariaDB's words (MASTER, SLAVE) into this server's. */
  #dialect(sql: string): string {
    if (this.flavor === 'mariadb') return sql;
    return sql
      .replace('CHANGE MASTER', 'CHANGE REPLICATION SOURCE')
      .replaceAll('MASTER_', 'SOURCE_')
      .replace(/\bSLAVE\b/, 'REPLICA');
  }

  /** Makes this a replica of a server, relay or forwarder, and starts it. */
  async follow(source: { port: number }, options: FollowOptions = {}): Promise<void> {
    const { by = 'gtid', from, login = REPL, tls } = options;
    const settings = [
      `MASTER_HOST='${HOST}', MASTER_PORT=${source.port}, MASTER_CONNECT_RETRY=1`,
      `MASTER_USER='${login.user}', MASTER_PASSWORD='${login.password}'`,
      this.flavor === 'mariadb'
        ? `MASTER_USE_GTID=${by === 'gtid' ? 'slave_pos' : 'no'}`
        : `MASTER_AUTO_POSITION=${by === 'gtid' ? 1 : 0}, MASTER_RETRY_COUNT=86400, GET_MASTER_PUBLIC_KEY=1`,
      from && `MASTER_LOG_FILE='${from.file}', MASTER_LOG_POS=${from.offset}`,
      tls !== undefined && `MASTER_SSL=${Number(tls)}`,
      options.options,
    ];
    await this.stopReplica();
    await this.query(this.#dialect(`CHANGE MASTER TO ${settings.filter(Boolean).join(', ')}`));
    await this.startReplica();
  }

  async startReplica(clause = ''): Promise<void> {
    await this.query(this.#dialect(`START SLAVE ${clause}`));
  }

  async stopReplica(clause = ''): Promise<void> {
    await this.query(this.#dialect(`STOP SLAVE ${clause}`));
  }

  /** SHOW SLAVE STATUS, with MariaDB's column names (Slave_IO_Running, Master_Log_File...) on both flavours. */
  async replicaStatus(): Promise<Row> {
    const [row = {}] = await this.query(this.#dialect('SHOW SLAVE STATUS'));
    const rename = (name: string) => name.replace('Source', 'Master').replace(/^Replica_/, 'Slave_');
    return Object.fromEntries(Object.entries(row).map(([name, value]) => [rename(name), value]));
  }

  /** Waits until either replication thread has stopped with an error, and returns its text. */
  replicaError(): Promise<string> {
    return until(async () => stoppedBy(await this.replicaStatus()), { what: 'the replica to stop with an error' });
  }

  /** The GTIDs that this server has executed, in a form that compares equal between servers. */
  async gtidState(): Promise<string> {
    const variable = this.flavor === 'mariadb' ? 'gtid_current_pos' : 'gtid_executed';
    return String(await this.value(`SELECT @@GLOBAL.${variable}`))
      .split(/,\s*/)
      .sort()
      .join(',');
  }

  /** CHECKSUM TABLE of every user table, by `database.table`. */
  async checksums(): Promise<Record<string, string>> {
    const tables = await this.query(
      `SELECT table_schema AS d, table_name AS t FROM information_schema.tables WHERE table_type = 'BASE TABLE'
       AND table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')`,
    );
    const checksums: Record<string, string> = {};
    for (const { d, t } of tables) {
      checksums[`${d}.${t}`] = String((await this.query('CHECKSUM TABLE ??.??', [d, t]))[0]?.Checksum);
    }
    return checksums;
  }

  /** Waits until this replica has applied all that the master has now. Fails as soon as replication stops with an error. */
  async catchUpWith(master: Server, timeoutMs?: number): Promise<void> {
    const gtids = await master.gtidState();
    const { file, offset } = await master.position();
    await until(
      async () => {
        const status = await this.replicaStatus();
        const error = stoppedBy(status);
        if (error) throw new Hopeless(`The replica stopped: ${error}`);
        if (status.Auto_Position) return this.value('SELECT GTID_SUBSET(?, @@GLOBAL.gtid_executed)', [gtids]);
        if (/_pos$/i.test(status.Using_Gtid)) return (await this.value('SELECT MASTER_GTID_WAIT(?, 0)', [gtids])) === 0;
        const applied = status.Relay_Master_Log_File;
        return applied > file || (applied === file && status.Exec_Master_Log_Pos >= offset);
      },
      { what: `the replica to reach ${file}:${offset} (${gtids})`, timeoutMs },
    );
  }

  /** Waits until the binlog grows no more by itself: MariaDB follows a rotation with a checkpoint event some time later. */
  async settle(): Promise<void> {
    if (this.flavor !== 'mariadb') return;
    await until(async () => {
      const { file } = await this.position();
      const events = await this.query(`SHOW BINLOG EVENTS IN '${file}'`);
      return events.some((event) => event.Event_type === 'Binlog_checkpoint' && event.Info === file);
    });
  }

  /** Makes commits wait for a semi-sync acknowledgement. `legacy` picks MySQL 8's master/slave plugin. */
  async enableSemiSyncMaster({ timeoutMs = 600_000, legacy = false } = {}): Promise<void> {
    const role = legacy || this.flavor === 'mariadb' ? 'master' : 'source';
    if (this.flavor === 'mariadb') await this.query("SET GLOBAL rpl_semi_sync_master_wait_point = 'AFTER_SYNC'");
    else await this.#installSemiSync(role);
    await this.run(
      `SET GLOBAL rpl_semi_sync_${role}_timeout = ${timeoutMs}`,
      `SET GLOBAL rpl_semi_sync_${role}_enabled = 1`,
    );
  }

  /** Takes effect at the next `follow` or `startReplica`. */
  async enableSemiSyncReplica(): Promise<void> {
    if (this.flavor === 'mysql') await this.#installSemiSync('replica');
    await this.query(`SET GLOBAL rpl_semi_sync_${this.flavor === 'mysql' ? 'replica' : 'slave'}_enabled = 1`);
  }

  async #installSemiSync(role: string): Promise<void> {
    if (await this.value('SELECT 1 FROM mysql.plugin WHERE name = ?', [`rpl_semi_sync_${role}`])) return;
    await this.query(`INSTALL PLUGIN rpl_semi_sync_${role} SONAME 'semisync_${role}.so'`);
  }

  /** The master's semi-sync counters without their prefix: clients, status, yes_tx, no_tx... */
  async semiSyncStatus(): Promise<Record<string, string>> {
    const rows = await this.query("SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync%'");
    return Object.fromEntries(
      rows.map((row) => [row.Variable_name.replace(/^Rpl_semi_sync_(master|source)_/, ''), row.Value]),
    );
  }
}

function stoppedBy(status: Row): string {
  return (
    (status.Slave_IO_Running === 'No' && status.Last_IO_Error) ||
    (status.Slave_SQL_Running === 'No' && status.Last_SQL_Error) ||
    ''
  );
}

export async function startServer(kind: ServerKind, options: ServerOptions = {}): Promise<Server> {
  const server = new Server(kind, await freePort(), options);
  await cp(await dataTemplate(kind), server.dataDir, { recursive: true });
  options.prepare?.(server.dataDir);
  const accounts = join(server.dataDir, 'accounts.sql');
  await writeFile(accounts, ACCOUNTS);
  await server.start(`--init-file=${accounts}`);
  return server;
}

/** Starts several servers at once. */
export function startServers(kind: ServerKind, count: number, options?: ServerOptions): Promise<Server[]> {
  return Promise.all(Array.from({ length: count }, () => startServer(kind, options)));
}
