import type { Flavor } from '../binlog/flavor.ts';
import { flavorOf } from '../binlog/flavors.ts';
import type { GtidState, Origin } from '../binlog/gtid.ts';
import type { Position } from '../binlog/position.ts';
import { REQUIRES_VARIABLE, readAccountRequires } from '../client/account-requires.ts';
import { type ServerConnection, SourceError } from '../client/connect.ts';
import { readBinlogEnd, readVariables } from '../client/server-state.ts';
import type { SourceInfo } from '../log/metadata.ts';
import { type LinkReport, readLinkReport, type TimelineRow } from '../log/relay-dialect.ts';
import { withoutSecret } from '../log/source-secrets.ts';
import { UpstreamError } from './errors.ts';

/** Opens another connection to the same address. */
export type Dial = () => Promise<ServerConnection>;

/** One unbroken binlog that a source offers: a server's own, or one timeline of a relay. */
export interface History {
  origin: Origin;
  /** Only on a relay. */
  row?: TimelineRow;
}

/** These change with every commit and can be long; the relay answers them from its own log. */
const GTID_VARIABLE = /^gtid_(executed|purged|owned|binlog_state|\w+_pos)$/;
const ER_SPECIFIC_ACCESS_DENIED = 1227;

/** The rows of a statement that needs REPLICATION CLIENT; undefined for an account without it. */
function unlessDenied<T>(rows: Promise<T>): Promise<T | undefined> {
  return rows.catch((error: unknown) => {
    if (error instanceof SourceError && error.errno === ER_SPECIFIC_ACCESS_DENIED) return undefined;
    throw error;
  });
}

/** A server or relay that the relay is logged in to, and what it says of itself. */
export class SourceServer {
  readonly connection: ServerConnection;
  readonly flavor: Flavor;
  readonly variables: Record<string, string>;
  /** Only of a relay. */
  readonly link: LinkReport | undefined;
  /** Oldest first. */
  readonly histories: History[] = [];
  readonly #dial: Dial;

  private constructor(dial: Dial, connection: ServerConnection, variables: Record<string, string>) {
    this.#dial = dial;
    this.connection = connection;
    this.variables = variables;
    this.flavor = flavorOf(connection.serverVersion);
    this.link = readLinkReport(variables);
  }

  static async inspect(dial: Dial): Promise<SourceServer> {
    const connection = await dial();
    try {
      const variables = await readVariables(connection);
      const server = new SourceServer(dial, connection, variables);
      if (!server.link) {
        server.histories.push({
          origin: { serverId: Number(variables.server_id), uuid: variables.server_uuid ?? null },
        });
        return server;
      }
      for (const row of await connection.query<TimelineRow>('SHOW BINRELAY TIMELINES')) {
        const numbers = { Timeline: Number(row.Timeline), End_position: row.End_position && Number(row.End_position) };
        server.histories.push({
          origin: { serverId: Number(row.Origin_server_id), uuid: row.Origin_uuid },
          row: { ...row, ...numbers },
        });
      }
      return server;
    } catch (error) {
      connection.destroy();
      throw error;
    }
  }

  /** Throws if no relay with this identity could mirror it. */
  checkSuitable(relay: { serverId: number; uuid: string }): void {
    const { log_bin, server_id, binlog_storage_engine } = this.variables;
    const unsuitable = (message: string): UpstreamError => new UpstreamError('SOURCE_UNSUITABLE', message);
    if (this.link?.chain.includes(relay.uuid)) {
      throw new UpstreamError(
        'SOURCE_LOOP',
        'The source is this relay, or a relay that reads from it. Point --source towards the master.',
      );
    }
    if (log_bin !== 'ON')
      throw unsuitable('The source has its binlog off. Start it with log_bin set, as in --log-bin=binlog.');
    if (binlog_storage_engine) {
      throw unsuitable(
        'The source keeps its binlog in a storage engine, which has no files to mirror. Unset binlog_storage_engine.',
      );
    }
    if (Number(server_id) === relay.serverId)
      throw unsuitable(`The source has the relay's server id, ${server_id}. Choose another with --server-id.`);
  }

  /** The REQUIRE clause of the relay's account. It waits while an account statement waits for an acknowledgement. */
  async accountRequires(): Promise<string | undefined> {
    if (this.link) return this.variables[REQUIRES_VARIABLE] || undefined;
    return readAccountRequires(this.connection).catch((error: unknown) => {
      // Where the source will not say, the relay asks of its replicas the TLS that it uses itself.
      if (error instanceof SourceError && error.code === 'SOURCE_QUERY_FAILED') return 'SSL';
      throw error;
    });
  }

  /** What the relay keeps, to answer in the source's place. */
  info(accountRequires: string | undefined): SourceInfo {
    const kept = Object.entries(this.variables)
      .filter(([name]) => !GTID_VARIABLE.test(name) && !name.startsWith('binrelay_'))
      .map(([name, value]) => [name, withoutSecret(name, value)] as const);
    const { serverVersion: version, tls } = this.connection;
    return { flavor: this.flavor.name, version, variables: Object.fromEntries(kept), tls, accountRequires };
  }

  /** Undefined when it has no semi-sync plugin. */
  get semiSyncEnabled(): boolean | undefined {
    const value = this.variables.rpl_semi_sync_source_enabled ?? this.variables.rpl_semi_sync_master_enabled;
    return value === undefined ? undefined : value === 'ON';
  }

  after(history: History): History | undefined {
    return this.histories[this.histories.indexOf(history) + 1];
  }

  /** Makes later statements and the dump on `connection` speak of this history. */
  async select({ row }: History, connection: ServerConnection = this.connection): Promise<void> {
    if (row) await connection.query('SET binrelay_timeline = ?', [row.Timeline]);
  }

  /** For side dumps of one history. */
  dialer(history: History): Dial {
    return async () => {
      const connection = await this.#dial();
      await this.select(history, connection);
      return connection;
    };
  }

  async #stateIn(variable: string | undefined): Promise<GtidState> {
    // SHOW VARIABLES cuts long values short.
    const rows = variable ? await this.connection.query<{ state: string }>(`SELECT @@GLOBAL.${variable} AS state`) : [];
    return this.flavor.parseState(String(rows[0]?.state ?? ''));
  }

  async state({ row }: History): Promise<GtidState> {
    return row ? this.flavor.parseState(row.Gtid_state) : this.#stateIn(this.flavor.stateVariable);
  }

  /** GTIDs that it has and cannot supply. */
  async purged({ row }: History): Promise<GtidState> {
    return row ? this.flavor.parseState(row.Gtid_unlogged) : this.#stateIn(this.flavor.purgedVariable);
  }

  /** What it has from a backup or a time without a binlog, of the history with this state. */
  async restored(history: History, served: GtidState): Promise<GtidState> {
    if (history.row) return this.purged(history);
    return served.restoredOn(await this.state(history), await this.#stateIn(this.flavor.restoredVariable));
  }

  /** The selected history's files, each with its size as the offset. */
  async files(): Promise<Position[] | undefined> {
    const rows = await unlessDenied(this.connection.query<{ Log_name: string; File_size: string }>('SHOW BINARY LOGS'));
    return rows?.map((row) => ({ file: row.Log_name, offset: Number(row.File_size) }));
  }

  /** Its clock minus ours, in milliseconds, where that shows through its one-second steps. */
  async clockSkew(): Promise<number> {
    const before = Date.now();
    const [row] = await this.connection.query<{ now: string }>('SELECT UNIX_TIMESTAMP() AS now');
    const theirs = Number(row?.now) * 1000;
    return Math.max(0, theirs - Date.now()) + Math.min(0, theirs + 1000 - before);
  }
}

/** Undefined for an account that may not ask. */
export function visibleBinlogEnd(connection: ServerConnection): Promise<Position | undefined> {
  return unlessDenied(readBinlogEnd(connection));
}
