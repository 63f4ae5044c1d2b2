import type { Socket } from 'node:net';
import { REQUIRES_VARIABLE, readAccountRequires } from '../../client/account-requires.ts';
import { connect, type ServerConnection, type SourceAddress } from '../../client/connect.ts';
import { readVariables } from '../../client/server-state.ts';
import { Capability } from '../../wire/handshake.ts';
import { Command, encodePacket } from '../../wire/packets.ts';
import { SqlError } from '../../wire/replies.ts';
import { ReplyTracker } from '../../wire/reply-tracker.ts';
import { ChannelClosed } from '../channel.ts';

export interface SourceSessionOptions {
  address: SourceAddress;
  requireTls: boolean;
  /** The client's own, from its login. */
  capabilities: number;
  collation: number;
  clientUsesTls: boolean;
  signal: AbortSignal;
  /** Called when the connection ends other than by `close`. */
  onLost(): void;
}

/** Receives a reply's bytes. The source is not read again until it resolves. */
export type ReplySink = (chunk: Buffer) => Promise<void> | void;

interface Exchange {
  tracker: ReplyTracker;
  sink: ReplySink;
  finish(error?: unknown): void;
}

/** These change what statements do, so the source must see the client's choice. */
const CLIENT_CHOICES = ['FOUND_ROWS', 'IGNORE_SPACE', 'INTERACTIVE', 'MULTI_RESULTS', 'PS_MULTI_RESULTS'] as const;
/** These would change the layout of packets from the one agreed with the client, or let the source ask for files. */
const NEVER = ['-SESSION_TRACK', '-CLIENT_QUERY_ATTRIBUTES', '-DEPRECATE_EOF', '-LOCAL_FILES'];

const NEEDS_TLS =
  "This statement needs the relay's source, where this account requires TLS. Connect to the relay with TLS.";

/** The relay's TLS to the source must not stand in for the client's. A parent relay may have a demand of its own. */
async function accountNeedsTls(connection: ServerConnection): Promise<boolean> {
  if (!connection.tls) return false;
  const ofParent = await readVariables(connection, REQUIRES_VARIABLE);
  return Boolean(ofParent[REQUIRES_VARIABLE]) || (await readAccountRequires(connection)) !== undefined;
}

/** One client's own connection to the source. Commands and replies cross it as bytes. */
export class SourceSession {
  readonly #socket: Socket;
  #exchange: Exchange | undefined;
  #closed = false;

  static async open(options: SourceSessionOptions): Promise<SourceSession> {
    const { address, requireTls, capabilities, collation, signal } = options;
    const choices = CLIENT_CHOICES.map((name) => (capabilities & Capability[name] ? name : `-${name}`));
    const mysql2 = { flags: [...choices, ...NEVER], charsetNumber: collation };
    const connection = await connect(address, { requireTls, signal, plainProtocol: true, mysql2 });
    try {
      if (!options.clientUsesTls && (await accountNeedsTls(connection))) throw new SqlError(1045, '28000', NEEDS_TLS);
    } catch (error) {
      await connection.close();
      throw error;
    }
    return new SourceSession(connection.takeSocket(), () => options.onLost());
  }

  private constructor(socket: Socket, onLost: () => void) {
    this.#socket = socket;
    void this.#pump().then(() => {
      this.#exchange?.finish(new ChannelClosed());
      if (!this.#closed) onLost();
    });
  }

  /** Resolves when the command's whole reply has gone to the sink. Throws `ChannelClosed` if either side is lost. */
  async exchange(command: Buffer, sink: ReplySink): Promise<ReplyTracker> {
    const tracker = new ReplyTracker(command.readUInt8(0));
    await new Promise<void>((resolve, reject) => {
      const finish = (error?: unknown): void => {
        this.#exchange = undefined;
        if (error) reject(new ChannelClosed());
        else resolve();
      };
      const hasReply = !tracker.done;
      if (hasReply) this.#exchange = { tracker, sink, finish };
      this.#socket.write(encodePacket(command, 0), (error) => {
        if (error || !hasReply) finish(error);
      });
    });
    return tracker;
  }

  close(): void {
    this.#closed = true;
    if (this.#exchange) {
      this.#socket.destroy();
      return;
    }
    this.#socket.write(encodePacket(Buffer.of(Command.QUIT), 0));
    this.#socket.destroySoon();
  }

  async #pump(): Promise<void> {
    try {
      for await (const chunk of this.#socket as AsyncIterable<Buffer>) {
        const exchange = this.#exchange;
        // A server speaks unasked only to say why it is closing.
        if (!exchange) return;
        exchange.tracker.push(chunk);
        await exchange.sink(chunk);
        if (exchange.tracker.done) exchange.finish();
      }
    } catch (error) {
      this.#exchange?.finish(error);
    }
  }
}
