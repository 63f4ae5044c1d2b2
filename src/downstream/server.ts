import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { hostAndPort } from '../client/source-url.ts';
import { BadFrame, type Compression } from '../wire/compression.ts';
import { MalformedPacket } from '../wire/fields.ts';
import { Capability } from '../wire/handshake.ts';
import { PacketTooLarge } from '../wire/packets.ts';
import { SqlError } from '../wire/replies.ts';
import { type Access, type AccessOptions, loadAccess } from './access/access.ts';
import { accountRequires } from './access/accounts.ts';
import { FailedLogins } from './access/failed-logins.ts';
import { PendingLogins } from './access/pending-logins.ts';
import { Channel, ChannelClosed } from './channel.ts';
import { type ConnectionLimits, withinOpenFileLimit } from './limits.ts';
import { type Login, logIn, personaFor } from './login.ts';
import type { DownstreamOptions } from './options.ts';
import { LoginDenied, Refusal } from './refusal.ts';
import { Session, type SessionServices } from './session.ts';
import type { DownstreamStatus } from './status.ts';
import { Tally } from './tally.ts';
import { Turns } from './turns.ts';

const LOGINS_PER_TURN = 8;
const LISTEN_BACKLOG = 4096;
const KEEP_ALIVE_MS = 60_000;
/** Some clients read a connection id as a signed 32-bit number. */
const MAX_CONNECTION_ID = 2 ** 31 - 1;

const LISTEN_PROBLEMS: Readonly<Record<string, string>> = {
  EADDRINUSE: 'the port is already in use. Stop the program that holds it, or choose another with --listen',
  EACCES: 'permission denied. Choose a port above 1023 with --listen',
  EADDRNOTAVAIL: 'this machine has no such address. Choose another with --listen',
  ENOTFOUND: 'no such host. Give an address of this machine with --listen',
};

class ListenError extends Error {
  readonly code = 'LISTEN_FAILED';
}

function compressionOf({ capabilities }: Login): Compression {
  if (capabilities & Capability.COMPRESS) return 'zlib';
  return capabilities & Capability.ZSTD ? 'zstd' : 'none';
}

/** The port on which the relay plays the master: it admits connections within the limits and runs their sessions. */
export class DownstreamServer {
  readonly #options: DownstreamOptions;
  readonly #limits: ConnectionLimits;
  readonly #listener = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS });
  readonly #channels = new Map<number, Channel>();
  readonly #sessions = new Map<number, Session>();
  readonly #pending: PendingLogins<Channel>;
  readonly #failedLogins: FailedLogins;
  readonly #turns = new Turns(LOGINS_PER_TURN);
  readonly #tally: Tally;
  readonly #services: SessionServices;
  #access: Access;
  #address: { host: string; port: number };
  #lastId = 0;

  static async start(options: DownstreamOptions): Promise<DownstreamServer> {
    const server = new DownstreamServer(options, await loadAccess(options, options.dataDir));
    await server.#listen();
    return server;
  }

  private constructor(options: DownstreamOptions, access: Access) {
    const { log, dumps, purge } = options;
    this.#options = options;
    this.#access = access;
    this.#address = options.listen;
    this.#limits = withinOpenFileLimit(options.limits, options.logger);
    this.#pending = new PendingLogins(this.#limits.maxPendingLogins);
    this.#failedLogins = new FailedLogins(this.#limits);
    this.#tally = new Tally(options.logger);
    this.#services = {
      dumps,
      source: { address: () => options.sourceAddress(), offeredTls: () => log.source?.tls ?? false },
      queries: {
        log,
        purge,
        address: () => this.#address,
        sourceLink: () => options.sourceLink(),
        connections: () => this.#sessions.values(),
        kill: (id) => this.#channels.get(id)?.destroy(),
        requiresTls: () => this.#access.requireTls ?? false,
        accountRequires: (user) => {
          const account = this.#access.accounts.find(user);
          return account && accountRequires(account, log.source?.accountRequires);
        },
        counters: () => ({ Connections: this.#lastId }),
      },
    };
  }

  get address(): { host: string; port: number } {
    return this.#address;
  }

  /** False until the source has been reached once: a greeting must carry its version. */
  get ready(): boolean {
    return this.#listener.listening && this.#options.log.source !== undefined;
  }

  status(): DownstreamStatus {
    let passThroughConnections = 0;
    for (const session of this.#sessions.values()) if (session.usesSource) passThroughConnections++;
    const connections = this.#channels.size;
    return { listen: hostAndPort(this.#address), connections, passThroughConnections, ...this.#tally.snapshot() };
  }

  /** If it throws, nothing has changed. */
  async reload(options: AccessOptions): Promise<void> {
    this.#access = await loadAccess(options, this.#options.dataDir);
    for (const session of this.#sessions.values()) this.#updateRights(session);
  }

  /** The connections of an account that was removed keep the rights they had, as on a real server. */
  #updateRights(session: Session): void {
    const account = this.#access.accounts.find(session.user);
    if (account) session.adopt(account);
  }

  /** Closes every connection without an error, which replicas take as a reason to reconnect. */
  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.#listener.close(resolve));
    for (const channel of this.#channels.values()) channel.destroy();
    await closed;
  }

  async #listen(): Promise<void> {
    const { listen, logger } = this.#options;
    this.#listener.on('connection', (socket) => void this.#serve(socket));
    try {
      await once(this.#listener.listen({ ...listen, backlog: LISTEN_BACKLOG }), 'listening');
    } catch (error) {
      const { code = '', message } = error as NodeJS.ErrnoException;
      throw new ListenError(
        `Cannot listen for replicas on ${hostAndPort(listen)}: ${LISTEN_PROBLEMS[code] ?? message}.`,
      );
    }
    this.#listener.on('error', (error) => logger.error(`cannot accept a connection: ${error.message}`));
    this.#address = { host: listen.host, port: (this.#listener.address() as AddressInfo).port };
  }

  async #serve(socket: Socket): Promise<void> {
    const channel = new Channel(socket, this.#limits.maxLoginPacket);
    const id = this.#nextId();
    let session: Session | undefined;
    this.#channels.set(id, channel);
    socket.once('close', () => {
      this.#channels.delete(id);
      this.#sessions.delete(id);
      session?.release();
    });
    try {
      const login = await this.#admit(channel, id);
      if (socket.destroyed) return;
      channel.beginCommands(this.#limits.maxPacket, compressionOf(login));
      session = new Session(id, channel, login, this.#services);
      this.#sessions.set(id, session);
      this.#updateRights(session); // A reload may have come since the password was checked.
      this.#tally.logins++;
      this.#options.logger.debug(
        { id, user: session.user, address: session.host, program: login.program },
        'logged in',
      );
      await session.run();
      channel.close();
    } catch (error) {
      this.#dismiss(channel, error, session !== undefined);
    }
  }

  async #admit(channel: Channel, id: number): Promise<Login> {
    const { maxConnections, loginTimeout } = this.#limits;
    const { source } = this.#options.log;
    if (!source) throw new Refusal('not_ready', 'binrelay has not reached its source yet; try again shortly');
    if (this.#channels.size > maxConnections) {
      throw new Refusal('max_connections', `Too many connections (limits.max_connections = ${maxConnections})`);
    }

    this.#holdPlace(channel);
    const timer = setTimeout(() => {
      this.#dismiss(
        channel,
        new Refusal('login_timeout', `No login within ${loginTimeout} ms (limits.login_timeout)`),
        false,
      );
    }, loginTimeout);
    try {
      return await logIn(channel, id, {
        persona: personaFor(source.version),
        access: () => this.#access,
        variables: source.variables,
        sourceRequires: source.accountRequires,
        failedLogins: this.#failedLogins,
        turns: this.#turns,
        // Or one client behind a balancer could take the places of all the others behind it.
        onProxied: () => this.#holdPlace(channel),
      });
    } finally {
      clearTimeout(timer);
      this.#pending.leave(channel);
    }
  }

  #holdPlace(channel: Channel): void {
    const displaced = this.#pending.enter(channel.peer.address, channel);
    if (!displaced) return;
    const refusal = new Refusal(
      'max_pending_logins',
      `Too many logins in progress (limits.max_pending_logins = ${this.#limits.maxPendingLogins})`,
    );
    if (displaced === channel) throw refusal;
    this.#dismiss(displaced, refusal, false);
  }

  /** Ends a connection, telling the client why if there is anything to tell. */
  #dismiss(channel: Channel, cause: unknown, loggedIn: boolean): void {
    const { address } = channel.peer;
    const error = asRefusal(cause, loggedIn) ?? cause;
    if (error instanceof Refusal) this.#tally.refused(error, address);
    else if (error instanceof LoginDenied) this.#tally.denied(error, address);
    else if (!(error instanceof ChannelClosed))
      this.#options.logger.error({ err: error, address }, 'a connection failed');
    if (error instanceof SqlError) channel.refuse(error);
    else channel.close();
  }

  #nextId(): number {
    do this.#lastId = (this.#lastId % MAX_CONNECTION_ID) + 1;
    while (this.#channels.has(this.#lastId));
    return this.#lastId;
  }
}

function asRefusal(error: unknown, loggedIn: boolean): Refusal | undefined {
  if (error instanceof MalformedPacket) return new Refusal('protocol', `Bad packet: ${error.message}`);
  if (error instanceof BadFrame) return new Refusal('max_packet', `${error.message} (limits.max_packet)`);
  if (!(error instanceof PacketTooLarge)) return undefined;
  const limit = loggedIn ? 'max_packet' : 'max_login_packet';
  return new Refusal(limit, `${error.message} (limits.${limit})`);
}
