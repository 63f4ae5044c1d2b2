import { SourceError } from '../../client/source-error.ts';
import type { SourceAddress } from '../../client/source-url.ts';
import { SqlError } from '../../wire/replies.ts';
import { type Channel, ChannelClosed } from '../channel.ts';
import type { Login } from '../login.ts';
import { SourceSession } from './source-session.ts';

export interface PassThroughSource {
  address(): SourceAddress;
  /** Whether the source has offered TLS before. */
  offeredTls(): boolean;
}

/** Past this much remembered session set-up, the source connection is opened instead of remembering more. */
const MAX_REPLAY_BYTES = 64 * 1024;
const ER_CONNECT_TO_FOREIGN_DATA_SOURCE = 1429;

/** A pass-through client's link to the source: opened on first need, as that client, with its session so far. */
export class PassThrough {
  readonly #channel: Channel;
  readonly #login: Login;
  readonly #source: PassThroughSource;
  #session: SourceSession | undefined;
  #opening: AbortController | undefined;
  #database: string | undefined;
  #replay: Buffer[] = [];
  #replayBytes = 0;
  /** The source's last status flags, so that the relay's own replies agree about an open transaction. */
  status: number | undefined;

  constructor(channel: Channel, login: Login, source: PassThroughSource) {
    this.#channel = channel;
    this.#login = login;
    this.#source = source;
    this.#database = login.database;
  }

  get isOpen(): boolean {
    return this.#session !== undefined;
  }

  canRemember(command: Buffer): boolean {
    return !this.isOpen && this.#replayBytes + command.length <= MAX_REPLAY_BYTES;
  }

  remember(command: Buffer): void {
    this.#replay.push(Buffer.from(command));
    this.#replayBytes += command.length;
  }

  /** Streams the source's reply to the client, and tells whether it was a success. */
  async forward(command: Buffer): Promise<boolean> {
    const session = this.#session ?? (await this.#open());
    const reply = await session.exchange(command, (chunk) => this.#channel.write(chunk));
    this.status = reply.status ?? this.status;
    return reply.error === undefined;
  }

  /** Ends the session on the source and forgets its set-up. A later need starts afresh, in `database`. */
  reset(database?: string): void {
    this.#opening?.abort(new ChannelClosed());
    this.#session?.close();
    this.#session = undefined;
    this.status = undefined;
    this.#database = database;
    this.#replay = [];
    this.#replayBytes = 0;
  }

  async #open(): Promise<SourceSession> {
    const { account, capabilities, collation } = this.#login;
    const { user, password } = account;
    // The relay's client certificate is a credential of its own, so it is not lent.
    const address = {
      ...this.#source.address(),
      user,
      password,
      database: this.#database,
      sslCert: undefined,
      sslKey: undefined,
    };
    this.#opening = new AbortController();
    let session: SourceSession | undefined;
    try {
      session = await SourceSession.open({
        address,
        requireTls: this.#source.offeredTls(),
        capabilities,
        collation,
        clientUsesTls: this.#login.tls !== undefined,
        signal: this.#opening.signal,
        // Its transaction, locks and variables are gone, and the client must not carry on as if they were not.
        onLost: () => this.#channel.close(),
      });
      await this.#replayOn(session);
      this.#session = session;
      return session;
    } catch (error) {
      session?.close();
      throw error instanceof SourceError ? unavailable(error) : error;
    } finally {
      this.#opening = undefined;
    }
  }

  async #replayOn(session: SourceSession): Promise<void> {
    for (const command of this.#replay) {
      const { error } = await session.exchange(command, () => {});
      if (!error) continue;
      const message = `The source refused an earlier setting of this session: ${error.message}. Reconnect without it.`;
      throw new SqlError(error.errno, error.sqlState, message);
    }
  }
}

function unavailable({ code, errno, sqlState, message }: SourceError): SqlError {
  const text = `This statement needs the relay's source. ${message}`;
  if (code === 'SOURCE_ACCESS_DENIED' && errno && sqlState) return new SqlError(errno, sqlState, text);
  return new SqlError(ER_CONNECT_TO_FOREIGN_DATA_SOURCE, 'HY000', text);
}
