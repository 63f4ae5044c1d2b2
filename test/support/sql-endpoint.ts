import mysql, { type Connection, type ConnectionOptions } from 'mysql2/promise';
import { onCleanup } from './cleanup.ts';
import { HOST } from './ports.ts';

export interface Login {
  user: string;
  password: string;
}

export interface Position {
  file: string;
  offset: number;
}

// oxlint-disable-next-line typescript/no-explicit-any -- the columns depend on the statement
export type Row = Record<string, any>;

/** Has REPLICATION SLAVE and REPLICATION CLIENT, and nothing else. */
export const REPL: Login = { user: 'repl', password: 'secret' };
export const ADMIN: Login = { user: 'admin', password: 'admin-secret' };

export const urlOf = (port: number, { user, password }: Login = REPL) =>
  `mysql://${encodeURIComponent(user)}:${encodeURIComponent(password)}@${HOST}:${port}`;

/** What servers and relays have in common: they answer SQL on a port. */
export abstract class SqlEndpoint {
  #session: Promise<Connection> | undefined;

  constructor(
    readonly port: number,
    private readonly login: ConnectionOptions,
  ) {}

  /** The source URL with the replication account. */
  get url(): string {
    return urlOf(this.port);
  }

  /** A connection of its own, closed at clean-up. */
  async connect(options: ConnectionOptions = {}): Promise<Connection> {
    const connection = await this.open(options);
    onCleanup(() => connection.destroy());
    return connection;
  }

  /** A connection that the caller closes. */
  async open(options: ConnectionOptions = {}): Promise<Connection> {
    const connection = await mysql.createConnection({
      host: HOST,
      port: this.port,
      supportBigNumbers: true,
      dateStrings: true,
      allowPublicKeyRetrieval: true,
      connectTimeout: 60_000,
      ...this.login,
      ...options,
    });
    connection.on('error', () => {}); // The next query reports it.
    return connection;
  }

  /** Runs a statement in one lasting session, which is opened again after a restart. */
  async query(sql: string, values?: unknown[]): Promise<Row[]> {
    this.#session ??= this.open();
    try {
      return (await (await this.#session).query(sql, values))[0] as Row[];
    } catch (error) {
      const { fatal, sqlState, errno } = error as { fatal?: boolean; sqlState?: string; errno?: number };
      const session = await this.#session?.catch(() => undefined);
      if (!session || fatal || !sqlState || errno === 1927) this.closeSession();
      throw error;
    }
  }

  /** Runs the statements in turn. */
  async run(...statements: string[]): Promise<void> {
    for (const statement of statements) await this.query(statement);
  }

  async column(sql: string, values?: unknown[]): Promise<Array<Row[string]>> {
    return (await this.query(sql, values)).map((row) => Object.values(row)[0]);
  }

  async value(sql: string, values?: unknown[]): Promise<Row[string]> {
    return (await this.column(sql, values))[0];
  }

  async binaryLogs(): Promise<Array<{ name: string; size: number }>> {
    return (await this.query('SHOW BINARY LOGS')).map((row) => ({ name: row.Log_name, size: Number(row.File_size) }));
  }

  /** The end of the binlog. */
  async position(): Promise<Position> {
    const newest = (await this.binaryLogs()).at(-1);
    if (!newest) throw new Error(`Port ${this.port} has no binlog yet`);
    return { file: newest.name, offset: newest.size };
  }

  protected closeSession(): void {
    this.#session?.then((connection) => connection.destroy()).catch(() => {});
    this.#session = undefined;
  }
}
