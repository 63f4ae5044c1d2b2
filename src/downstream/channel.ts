import type { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type Algorithm,
  BadFrame,
  type Compression,
  compressFrame,
  encodeFrameHeader,
  encodeStoredFrame,
  FrameReader,
  inflateFrame,
  MAX_FRAME_CONTENT,
} from '../wire/compression.ts';
import {
  encodePacket,
  encodePackets,
  PACKET_HEADER_LENGTH,
  PacketReader,
  PacketTooLarge,
  packetCount,
} from '../wire/packets.ts';
import { decodeProxyHeader, type Peer } from '../wire/proxy-header.ts';
import { encodeError, encodeGreetingError, type SqlError } from '../wire/replies.ts';
import { plainAddress } from './access/address-ranges.ts';

export class ChannelClosed extends Error {
  readonly code = 'CHANNEL_CLOSED';

  constructor() {
    super('The connection is closed');
  }
}

const FLUSH_TIMEOUT_MS = 60_000;
const LINGER_MS = 1000;

/** A client's socket as packets. It reads only when asked to, so a client that sends ahead waits in the kernel. */
export class Channel {
  socket: Socket;
  peer: Peer;
  compression: Compression = 'none';
  readonly #packets: PacketReader;
  #frames: FrameReader | undefined;
  #sequence = 0;
  #frameSequence = 0;
  #closing = false;

  constructor(socket: Socket, packetLimit: number) {
    this.socket = socket;
    this.peer = { address: plainAddress(socket.remoteAddress ?? ''), port: socket.remotePort ?? 0 };
    this.#packets = new PacketReader(packetLimit);
    // Every error is followed by a close, which is what the session acts on.
    socket.on('error', () => {});
  }

  /** Takes the client's true address from a PROXY header, if the stream begins with one. */
  async readProxyHeader(): Promise<void> {
    let bytes = await this.#nextChunk();
    let header = decodeProxyHeader(bytes);
    while (!header) {
      bytes = Buffer.concat([bytes, await this.#nextChunk()]);
      header = decodeProxyHeader(bytes);
    }
    if (header.peer) this.peer = { address: plainAddress(header.peer.address), port: header.peer.port };
    this.#packets.push(bytes.subarray(header.length));
  }

  /** Bytes that arrived with the request for TLS go to TLS too, so none can pass as if they had been encrypted. */
  upgrade(wrap: (socket: Socket) => Socket): void {
    if (this.#closing || this.socket.destroyed) throw new ChannelClosed();
    this.socket.unshift(this.#packets.takeRest());
    const secure = wrap(this.socket);
    this.socket = secure.on('error', () => secure.destroy());
  }

  beginCommands(packetLimit: number, compression: Compression): void {
    this.#packets.limit = packetLimit;
    this.compression = compression;
    if (compression === 'none') return;
    this.#frames = new FrameReader(packetLimit + PACKET_HEADER_LENGTH);
    this.#frames.push(this.#packets.takeRest());
  }

  /** The next payload. Throws `ChannelClosed` at the end of the stream. */
  async read(): Promise<Buffer> {
    // Without this, commands sent in a batch would all run in one turn of the event loop.
    if (this.#packets.buffered > 0 || this.#frames?.buffered || this.socket.readableLength > 0) await nextTurn();
    this.#frameSequence = 0;
    try {
      for (;;) {
        if (this.#closing) throw new ChannelClosed();
        const packet = this.#packets.next();
        if (packet) {
          this.#sequence = packet.sequence + 1;
          return packet.payload;
        }
        this.#packets.push(this.#frames ? await this.#nextFrame(this.#frames) : await this.#nextChunk());
      }
    } catch (error) {
      // The error that follows must be numbered as a reply to what was refused.
      if (error instanceof PacketTooLarge) this.#sequence = error.sequence + 1;
      if (error instanceof BadFrame) [this.#sequence, this.#frameSequence] = [1, this.#frameSequence + 1];
      throw error;
    }
  }

  /** Sends payloads as the next packets of the exchange. */
  send(payloads: readonly Buffer[]): Promise<void> {
    const packets = encodePackets(payloads, this.#sequence);
    for (const { length } of payloads) this.#sequence += packetCount(length);
    return this.write(packets);
  }

  /** Sends bytes that are already packets. Resolves when there is room for more. */
  async write(packets: Buffer): Promise<void> {
    const bytes = this.compression === 'none' ? packets : await this.#frame(packets, this.compression);
    if (!this.socket.writable) throw new ChannelClosed();
    if (!this.socket.write(bytes)) await this.#until('drain');
  }

  /** Sends a last error and closes, without waiting long for a client that does not read. */
  refuse(error: SqlError): void {
    if (!this.socket.writable) return;
    if (this.socket.bytesWritten === 0 && this.#sequence === 0) {
      // Not even greeted: a flood of these must not hold descriptors open.
      this.socket.resume().write(encodePacket(encodeGreetingError(error), 0));
      this.socket.destroySoon();
      return;
    }
    const packet = encodePacket(encodeError(error), this.#sequence);
    this.socket.write(this.#frames ? encodeStoredFrame(packet, this.#frameSequence) : packet);
    this.close(LINGER_MS);
  }

  /** Closes once what was written has gone out. */
  close(flushTimeoutMs = FLUSH_TIMEOUT_MS): void {
    const { socket } = this;
    if (this.#closing || socket.destroyed) return;
    this.#closing = true;
    let timer = setTimeout(() => socket.destroy(), flushTimeoutMs);
    socket.once('close', () => clearTimeout(timer));
    // Closing on unread input would reset the connection, and the client could lose the error just sent.
    socket.on('data', () => {}).resume();
    socket.end(() => {
      clearTimeout(timer);
      if (!socket.destroyed) timer = setTimeout(() => socket.destroy(), LINGER_MS);
    });
  }

  destroy(): void {
    this.#closing = true;
    this.socket.destroy();
  }

  async #frame(packets: Buffer, algorithm: Algorithm): Promise<Buffer> {
    const parts: Buffer[] = [];
    for (let at = 0; at < packets.length; at += MAX_FRAME_CONTENT) {
      const body = await compressFrame(packets.subarray(at, at + MAX_FRAME_CONTENT), algorithm);
      parts.push(encodeFrameHeader(body, this.#frameSequence++), body.bytes);
    }
    return Buffer.concat(parts);
  }

  async #nextFrame(frames: FrameReader): Promise<Buffer> {
    for (;;) {
      const frame = frames.nextFrame();
      if (frame) {
        const content = await inflateFrame(frame, this.compression as Algorithm);
        this.#frameSequence = frames.sequence + 1;
        return content;
      }
      frames.push(await this.#nextChunk());
    }
  }

  async #nextChunk(): Promise<Buffer> {
    for (;;) {
      const chunk = this.socket.read() as Buffer | null;
      if (chunk) return chunk;
      await this.#until('readable');
    }
  }

  #until(event: 'readable' | 'drain'): Promise<void> {
    const { socket } = this;
    return new Promise((resolve, reject) => {
      const settle = (): void => {
        socket.off(event, settle).off('close', settle);
        if (socket.destroyed || this.#closing) reject(new ChannelClosed());
        else resolve();
      };
      if (socket.destroyed) settle();
      else socket.on(event, settle).on('close', settle);
    });
  }
}
