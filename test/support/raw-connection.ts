import { constants, createHash, publicEncrypt } from 'node:crypto';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { inflateSync } from 'node:zlib';
import { decompress as unzstd } from 'fzstd';
import { onCleanup } from './cleanup.ts';
import { HOST } from './ports.ts';
import { type Login, REPL } from './sql-endpoint.ts';

// A client that shares no code with the relay, so that a mistake in one cannot hide the same mistake in the other.

export interface RawOptions {
  login?: Login;
  tls?: boolean;
  compress?: 'zlib' | 'zstd';
  /** Receive into this buffer instead of a new one each time, and without back-pressure. For use with `divert`. */
  sharedBuffer?: Buffer;
}

export class ServerError extends Error {
  readonly errno: number;
  readonly sqlState: string;

  constructor(payload: Buffer) {
    const hasState = payload[3] === 0x23;
    super(payload.toString('utf8', hasState ? 9 : 3));
    this.errno = payload.readUInt16LE(1);
    this.sqlState = hasState ? payload.toString('latin1', 4, 9) : '';
  }
}

export class ConnectionClosed extends Error {}

const MAX_PAYLOAD = 0xffffff;
const CAPABILITY = { base: 0x0008_a205, tls: 0x800, zlib: 0x20, zstd: 0x0400_0000 };

export function littleEndian(value: number | bigint, bytes: number): Buffer {
  const buffer = Buffer.alloc(8);
  buffer.writeBigUInt64LE(BigInt(value));
  return buffer.subarray(0, bytes);
}

const hash = (name: string, ...parts: Buffer[]) => createHash(name).update(Buffer.concat(parts)).digest();
const xor = (bytes: Buffer, key: Buffer) => Buffer.from(bytes.map((byte, i) => byte ^ key[i % key.length]!));

function scramble(plugin: string, password: string, nonce: Buffer): Buffer {
  const name = plugin === 'mysql_native_password' ? 'sha1' : 'sha256';
  const once = hash(name, Buffer.from(password));
  const twice = hash(name, once);
  return xor(once, name === 'sha1' ? hash(name, nonce, twice) : hash(name, twice, nonce));
}

/** Hands out exact byte counts from a source of chunks. */
class ByteQueue {
  #rest: Buffer = Buffer.alloc(0);

  constructor(private readonly nextChunk: () => Promise<Buffer>) {}

  async take(count: number): Promise<Buffer> {
    const chunks = [this.#rest];
    for (let have = this.#rest.length; have < count; have += chunks.at(-1)!.length) chunks.push(await this.nextChunk());
    const all = chunks.length === 1 ? this.#rest : Buffer.concat(chunks);
    this.#rest = all.subarray(count);
    return all.subarray(0, count);
  }
}

/** It reads from the socket only on demand, so a test that stops asking is a reader that has stalled. */
export class RawConnection {
  serverVersion = '';
  connectionId = 0;
  /** Bytes received, before decompression. */
  wireBytes = 0;
  /** A semi-sync master restarts its count whenever it asks for an acknowledgement. */
  checkSequence = true;
  #sequence = 0;
  #compression: RawOptions['compress'];
  readonly #wire = new ByteQueue(() => this.#nextChunk());
  readonly #inflated = new ByteQueue(() => this.#nextFrame());

  #sink: ((chunk: Buffer) => void) | undefined;
  socket: Socket;

  private constructor(port: number, { sharedBuffer: buffer, tls }: RawOptions) {
    const callback = (length: number) => {
      const chunk = buffer!.subarray(0, length);
      if (this.#sink) this.#sink(chunk);
      else this.socket.push(Buffer.from(chunk));
      return true;
    };
    const onread = buffer && !tls ? { buffer, callback } : undefined;
    this.socket = connect({ host: HOST, port, noDelay: true, onread }).on('error', () => {});
  }

  static async open(target: { port: number }, options: RawOptions = {}): Promise<RawConnection> {
    const connection = new RawConnection(target.port, options);
    onCleanup(() => connection.close());
    await once(connection.socket, 'connect');
    await connection.#logIn(options);
    return connection;
  }

  async #logIn({ login = REPL, tls, compress }: RawOptions): Promise<void> {
    const greeting = await this.read();
    const at = greeting.indexOf(0, 1) + 1;
    this.serverVersion = greeting.toString('latin1', 1, at - 1);
    this.connectionId = greeting.readUInt32LE(at);
    let nonce: Buffer = Buffer.concat([greeting.subarray(at + 4, at + 12), greeting.subarray(at + 31, at + 43)]);
    let plugin = greeting.toString('latin1', at + 44, greeting.length - 1);
    const offered = greeting.readUInt16LE(at + 13) | (greeting.readUInt16LE(at + 18) << 16);
    const extras = (tls ? CAPABILITY.tls : 0) | (compress ? CAPABILITY[compress] : 0);
    if ((offered & extras) !== extras)
      throw new Error(`The server does not offer capabilities 0x${extras.toString(16)}`);

    const head = Buffer.concat([
      littleEndian(CAPABILITY.base | extras, 4),
      littleEndian(1 << 30, 4),
      Buffer.of(45),
      Buffer.alloc(23),
    ]);
    if (tls) {
      this.#write(head);
      this.socket = connectTls({ socket: this.socket, rejectUnauthorized: false }).on('error', () => {});
      await once(this.socket, 'secureConnect');
    }
    const token = scramble(plugin, login.password, nonce);
    const tail = `${plugin}\0${compress === 'zstd' ? '\x03' : ''}`;
    this.#write(
      Buffer.concat([head, Buffer.from(`${login.user}\0`), Buffer.of(token.length), token, Buffer.from(tail)]),
    );

    const password = Buffer.from(`${login.password}\0`);
    for (let reply = await this.read(); reply[0] !== 0; reply = await this.read()) {
      if (reply[0] === 0xfe) {
        plugin = reply.toString('latin1', 1, reply.indexOf(0));
        nonce = reply.subarray(plugin.length + 2, plugin.length + 22);
        this.#write(scramble(plugin, login.password, nonce));
      } else if (reply.length > 2) {
        const key = { key: reply.subarray(1), padding: constants.RSA_PKCS1_OAEP_PADDING };
        this.#write(publicEncrypt(key, xor(password, nonce)));
      } else if (reply[1] === 4) {
        this.#write(tls ? password : Buffer.of(2));
      }
    }
    this.#compression = compress;
  }

  async #nextChunk(): Promise<Buffer> {
    const { socket } = this;
    for (;;) {
      const chunk: Buffer | null = socket.read();
      if (chunk) {
        this.wireBytes += chunk.length;
        return chunk;
      }
      if (socket.destroyed || socket.readableEnded) throw new ConnectionClosed('The connection was closed');
      await new Promise<void>((resolve) => {
        const wake = () => {
          socket.off('readable', wake).off('close', wake);
          resolve();
        };
        socket.on('readable', wake).on('close', wake);
      });
    }
  }

  #expectSequence(actual: number): void {
    const expected = this.#sequence++ & 0xff;
    if (this.checkSequence && actual !== expected) throw new Error(`Sequence id ${actual} came instead of ${expected}`);
  }

  async #nextFrame(): Promise<Buffer> {
    const header = await this.#wire.take(7);
    this.#expectSequence(header[3]!);
    const body = await this.#wire.take(header.readUIntLE(0, 3));
    const length = header.readUIntLE(4, 3);
    if (length === 0) return body;
    const raw = this.#compression === 'zlib' ? inflateSync(body) : Buffer.from(unzstd(body));
    if (raw.length !== length) throw new Error(`A frame of ${raw.length} bytes claims ${length}`);
    return raw;
  }

  /** The next payload, joined if it came in pieces. An ERR packet is thrown as a ServerError. */
  async read(): Promise<Buffer> {
    const queue = this.#compression ? this.#inflated : this.#wire;
    const pieces: Buffer[] = [];
    do {
      const header = await queue.take(4);
      if (!this.#compression) this.#expectSequence(header[3]!);
      pieces.push(await queue.take(header.readUIntLE(0, 3)));
    } while (pieces.at(-1)!.length === MAX_PAYLOAD);
    const payload = pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces);
    if (payload[0] === 0xff) throw new ServerError(payload);
    return payload;
  }

  #write(payload: Buffer): void {
    const sequence = Buffer.of(this.#sequence++);
    const frame = this.#compression ? [littleEndian(payload.length + 4, 3), sequence, Buffer.alloc(3)] : [];
    this.socket.write(Buffer.concat([...frame, littleEndian(payload.length, 3), sequence, payload]));
  }

  /** Sends a command without waiting for its reply. */
  send(...parts: Buffer[]): void {
    this.#sequence = 0;
    this.#write(Buffer.concat(parts));
  }

  /** Runs a statement that returns no rows. */
  async execute(sql: string): Promise<void> {
    this.send(Buffer.from(`\x03${sql}`));
    if ((await this.read())[0] !== 0) throw new Error(`${sql} returned rows`);
  }

  /** Hands all further bytes to the sink as they come, unparsed. A chunk is valid only during the call. */
  divert(sink: (chunk: Buffer) => void): void {
    this.#sink = sink;
    this.socket.on('data', sink).resume();
  }

  close(): void {
    this.socket.destroy();
  }
}
