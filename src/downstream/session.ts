import { FieldReader, MalformedPacket } from '../wire/fields.ts';
import { Command, databaseName } from '../wire/packets.ts';
import { decodeDumpRequest, decodeRegistration } from '../wire/replication.ts';
import { encodeEof, encodeError, type Reply, SqlError, sessionStatus } from '../wire/replies.ts';
import type { Account } from './access/accounts.ts';
import type { Channel } from './channel.ts';
import type { DumpService } from './dump/dump-service.ts';
import type { Login } from './login.ts';
import { passOn } from './passthrough/pass-on.ts';
import { PassThrough, type PassThroughSource } from './passthrough/pass-through.ts';
import type { ConnectionEntry, QueryClient, QueryContext } from './queries/query-context.ts';
import { QuerySession } from './queries/query-session.ts';
import { OK } from './queries/tables.ts';
import { sendReply } from './send-reply.ts';

export interface SessionServices {
  queries: QueryContext;
  dumps: DumpService;
  source: PassThroughSource;
}

const DEFAULT_WRITE_TIMEOUT_SECONDS = 60;
const MULTI_STATEMENTS_OFF = 1;
const CANNOT_PREPARE =
  'binrelay answers statements only as plain queries. Prepared statements go to the source, for an account with passthrough = true, unless they concern the relay.';

function unsupported(what: string): SqlError {
  return new SqlError(1235, '42000', `binrelay does not support ${what}`);
}

/** The commands of one logged-in client. */
export class Session implements ConnectionEntry {
  readonly id: number;
  readonly user: string;
  readonly host: string;
  readonly port: number;
  command: ConnectionEntry['command'] = 'Sleep';
  since = Date.now();
  registration: ConnectionEntry['registration'];
  readonly #channel: Channel;
  readonly #login: Login;
  readonly #dumps: DumpService;
  readonly #queries: QuerySession;
  readonly #rights: { role: QueryClient['role']; rules: string | undefined };
  #passThrough: PassThrough | undefined;

  constructor(id: number, channel: Channel, login: Login, { queries, dumps, source }: SessionServices) {
    const { user, role = 'replica', rules, passthrough } = login.account;
    this.id = id;
    this.user = user;
    this.host = channel.peer.address;
    this.port = channel.peer.port;
    this.#channel = channel;
    this.#login = login;
    this.#dumps = dumps;
    const client = { id, user, host: this.host, role, rules, tls: login.tls, timeline: login.timeline };
    this.#rights = client;
    this.#queries = new QuerySession(queries, client);
    this.#queries.database = login.database;
    this.#passThrough = passthrough ? new PassThrough(channel, login, source) : undefined;
  }

  get database(): string | undefined {
    return this.#queries.database;
  }

  get usesSource(): boolean {
    return this.#passThrough?.isOpen ?? false;
  }

  /** Takes the account's rights as a reload has left them, from the next command on. */
  adopt({ role = 'replica', rules, passthrough }: Account): void {
    Object.assign(this.#rights, { role, rules });
    if (passthrough) return;
    // Its session on the source ends, perhaps inside a transaction, which the client must not overlook.
    if (this.usesSource) this.#channel.destroy();
    this.#passThrough?.reset();
    this.#passThrough = undefined;
  }

  /** Serves commands until the client quits or its dump ends. */
  async run(): Promise<void> {
    while (await this.#serveNext()) this.#enter('Sleep');
  }

  /** Called when the client's socket has closed, which may be in the middle of a command. */
  release(): void {
    this.#passThrough?.reset();
  }

  async #serveNext(): Promise<boolean> {
    const payload = await this.#channel.read();
    if (payload[0] === Command.QUIT) return false;
    const isDump = payload[0] === Command.BINLOG_DUMP || payload[0] === Command.BINLOG_DUMP_GTID;
    this.#enter('Query');
    try {
      await (isDump ? this.#dump(payload) : this.#dispatch(payload));
    } catch (error) {
      const refusal = error instanceof MalformedPacket ? new SqlError(1835, 'HY000', error.message) : error;
      if (!(refusal instanceof SqlError)) throw error;
      await this.#channel.send([encodeError(refusal)]);
    }
    return !isDump;
  }

  async #dispatch(payload: Buffer): Promise<void> {
    if (this.#passThrough && (await passOn(payload, this.#passThrough, this.#queries, (reply) => this.#reply(reply))))
      return;
    const fields = new FieldReader(payload, 'command');
    switch (fields.uint(1)) {
      case Command.QUERY:
        return this.#answer(fields.rest().toString());
      case Command.PING:
        return this.#reply(OK);
      case Command.INIT_DB:
        this.#queries.database = databaseName(payload);
        return this.#reply(OK);
      case Command.STATISTICS:
        return this.#channel.send([Buffer.from(this.#queries.statistics())]);
      case Command.PROCESS_INFO:
        return this.#answer('SHOW PROCESSLIST');
      case Command.PROCESS_KILL:
        return this.#answer(`KILL ${fields.uint(4)}`);
      case Command.REGISTER_SLAVE: {
        const uuid = this.#queries.userVariable('replica_uuid') ?? this.#queries.userVariable('slave_uuid');
        this.registration = { ...decodeRegistration(payload), uuid };
        return this.#reply(OK);
      }
      case Command.RESET_CONNECTION:
        this.#queries.reset();
        this.#passThrough?.reset(this.database);
        return this.#reply(OK);
      case Command.SET_OPTION:
        // A second statement would reach the source without having been classified.
        if (fields.uint(2) !== MULTI_STATEMENTS_OFF) throw unsupported('several statements in one query');
        return this.#channel.send([encodeEof(this.#status)]);
      case Command.CHANGE_USER:
        throw unsupported('changing the user of a connection; connect again instead');
      case Command.FIELD_LIST:
        throw unsupported('column lists, except for an account with passthrough = true');
      case Command.STMT_PREPARE:
        throw new SqlError(1295, 'HY000', CANNOT_PREPARE);
      case Command.STMT_EXECUTE:
      case Command.STMT_FETCH:
      case Command.STMT_RESET:
        throw new SqlError(1243, 'HY000', 'Unknown prepared statement handler');
      case Command.STMT_CLOSE:
      case Command.STMT_SEND_LONG_DATA:
        // These two get no reply, not even an error.
        return;
      default:
        throw new SqlError(1047, '08S01', 'Unknown command');
    }
  }

  async #answer(sql: string): Promise<void> {
    await this.#reply(await this.#queries.execute(sql));
  }

  #reply(reply: Reply): Promise<void> {
    return sendReply(this.#channel, reply, this.#status);
  }

  get #status(): number {
    return (
      this.#passThrough?.status ?? sessionStatus(this.#queries.autocommit, this.#queries.sessionVariable('sql_mode'))
    );
  }

  async #dump(payload: Buffer): Promise<void> {
    const request = decodeDumpRequest(payload);
    const queries = this.#queries;
    const channel = this.#channel;
    this.#enter(request.gtidSet ? 'Binlog Dump GTID' : 'Binlog Dump');
    // A dump must outlive the source, and no query can follow it.
    this.#passThrough?.reset();
    const writeTimeoutSeconds = Number(queries.sessionVariable('net_write_timeout')) || DEFAULT_WRITE_TIMEOUT_SECONDS;
    await this.#dumps.serve(request, {
      connectionId: this.id,
      user: this.user,
      address: this.host,
      socket: channel.socket,
      tls: this.#login.tls !== undefined,
      compression: channel.compression,
      registration: this.registration,
      userVariable: (name) => queries.userVariable(name),
      writeTimeoutSeconds,
      skipReplication: queries.sessionVariable('skip_replication') === 'ON',
      timeline: Number(queries.sessionOverride('binrelay_timeline')) || this.#login.timeline,
      rules: this.#rights.rules,
    });
    channel.close(Math.min(writeTimeoutSeconds * 1000, 2 ** 31 - 1));
  }

  #enter(command: ConnectionEntry['command']): void {
    this.command = command;
    this.since = Date.now();
  }
}
