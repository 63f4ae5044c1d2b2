import type { Connection, ResultSetHeader } from 'mysql2';
import { flavorOf } from '../../binlog/flavors.ts';
import { connect, hostAndPort, type ServerConnection, type SourceAddress } from '../../client/connect.ts';
import { explainQueryFailure } from '../../client/explain.ts';
import { statementPrefix } from '../bookkeeping.ts';
import { SyncError } from '../errors.ts';

/** Values are stored as they come, or refused: never cut or adjusted. */
export const STRICT_MODE = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION';

/** Statements are sent together up to this many characters. */
export const PACKET_SIZE = 512 * 1024;
const LARGEST_PIECE = 8 * 1024 * 1024;

export type RawRow = (Buffer | null)[];

/** A connection whose session reads and writes values exactly, and whose statements all begin with the marker. */
export class Session {
  readonly server: ServerConnection;
  readonly mariadb: boolean;
  /** `host:port` */
  readonly name: string;
  readonly #address: SourceAddress;
  readonly #marker: string;
  #prefix: string;
  #maxPacket = 0;

  private constructor(server: ServerConnection, address: SourceAddress, marker: string) {
    this.server = server;
    this.mariadb = flavorOf(server.serverVersion).name === 'mariadb';
    this.name = hostAndPort(address);
    this.#address = address;
    this.#marker = marker;
    this.#prefix = statementPrefix(marker);
  }

  static async open(address: SourceAddress, marker: string, signal?: AbortSignal): Promise<Session> {
    const mysql2 = { multipleStatements: true, charset: 'utf8mb4_general_ci', trace: false };
    const session = new Session(await connect(address, { signal, mysql2 }), address, marker);
    try {
      await session.run([
        `SET sql_mode='${STRICT_MODE}', time_zone='+00:00', character_set_results=binary, autocommit=1, ` +
          'sql_safe_updates=0, sql_auto_is_null=0, sql_quote_show_create=1, sql_select_limit=18446744073709551615, ' +
          'net_write_timeout=3600, @binrelay_sync=1, ' +
          (session.mariadb ? 'max_statement_time=0' : 'max_execution_time=0'),
      ]);
      session.#maxPacket = Number(await session.value('SELECT @@max_allowed_packet'));
    } catch (error) {
      session.server.destroy();
      throw error;
    }
    return session;
  }

  /** The markers of the pairs that the next statements' changes have already crossed; see `trailOf`. */
  set trail(markers: ReadonlySet<string>) {
    this.#prefix = statementPrefix(this.#marker, markers);
  }

  async value(sql: string): Promise<string | undefined> {
    return (await this.rows(sql))[0]?.[0]?.toString();
  }

  /** Each cell as the server's own bytes. */
  async rows(sql: string): Promise<RawRow[]> {
    return (await this.#send(this.#prefix + sql)) as RawRow[];
  }

  /** Runs statements in one round trip, up to the first error. Gives the rows that each matched, or its one value. */
  async run(statements: readonly string[]): Promise<number[]> {
    const reply = await this.#send(this.#prefix + statements.join(`;${this.#prefix}`));
    const results = (statements.length === 1 ? [reply] : reply) as (ResultSetHeader | RawRow[])[];
    return results.map((result) => (Array.isArray(result) ? Number(result[0]?.[0]?.toString()) : result.affectedRows));
  }

  /** Puts a value in a user variable piece by piece, since as one hex literal it might not fit in a packet. */
  async stage(variable: string, bytes: Buffer): Promise<void> {
    if (bytes.length > this.#maxPacket) {
      const problem = `A value of ${bytes.length} bytes exceeds max_allowed_packet on ${this.name}. Raise that setting.`;
      throw new SyncError('SYNC_UNSAFE_SETTING', problem);
    }
    const size = Math.min(LARGEST_PIECE, this.#maxPacket >> 2);
    for (let start = 0; start < bytes.length; start += size) {
      const piece = `X'${bytes.toString('hex', start, start + size)}'`;
      await this.run([`SET ${variable}=${start === 0 ? piece : `CONCAT(${variable},${piece})`}`]);
    }
  }

  async #send(sql: string): Promise<unknown> {
    // The server would drop the connection, which looks like a passing fault.
    if (this.#maxPacket > 0 && sql.length > this.#maxPacket - 1024) {
      const problem = `A statement of ${sql.length} bytes exceeds max_allowed_packet on ${this.name}. Raise that setting.`;
      throw new SyncError('SYNC_UNSAFE_SETTING', problem);
    }
    try {
      return (await this.server.connection.query({ sql, rowsAsArray: true, typeCast: false }))[0];
    } catch (error) {
      throw explainQueryFailure(error, this.#address);
    }
  }

  /** Rows as they arrive, with back-pressure. Leaving early spoils the connection. */
  async *stream(sql: string): AsyncGenerator<RawRow[]> {
    const driver = (this.server.connection as unknown as { connection: Connection }).connection;
    let rows: RawRow[] = [];
    let bytes = 0;
    let outcome: { error?: unknown } | undefined;
    let wake = (): void => {};
    const finish = (error?: unknown): void => {
      outcome ??= { error };
      wake();
    };
    driver.once('error', finish);
    driver
      .query({ sql: this.#prefix + sql, rowsAsArray: true, typeCast: false })
      .on('result', (result: unknown) => {
        const row = result as RawRow;
        rows.push(row);
        for (const cell of row) bytes += 16 + (cell?.length ?? 0);
        if (bytes < PACKET_SIZE) return;
        driver.pause();
        wake();
      })
      .on('error', finish)
      .on('end', () => finish());
    try {
      while (!outcome || rows.length > 0) {
        if (!outcome && bytes < PACKET_SIZE) await new Promise<void>((resolve) => (wake = resolve));
        const chunk = rows;
        [rows, bytes] = [[], 0];
        driver.resume();
        if (chunk.length > 0) yield chunk;
      }
    } finally {
      driver.off('error', finish);
    }
    if (outcome.error) throw explainQueryFailure(outcome.error, this.#address);
  }

  close(): Promise<void> {
    return this.server.close();
  }
}
