import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { onCleanup } from './cleanup.ts';
import { freePort, HOST } from './ports.ts';
import { urlOf } from './sql-endpoint.ts';

export interface LinkShape {
  /** One way, so half the round trip. */
  delayMs?: number;
  /** A random extra delay of up to this much. Order is kept. */
  jitterMs?: number;
  /** The cap in each direction of each connection. */
  bytesPerSecond?: number;
}

const WINDOW_BYTES = 4 << 20;

/** A TCP link on loopback that can be slowed, frozen, cut and pointed elsewhere. */
export class Forwarder {
  /** Bytes delivered from the target to its clients. */
  bytesDown = 0;
  connections = 0;
  cuts = 0;
  /** While true, new connections are closed at once. */
  refusing = false;
  readonly #sockets = new Set<Socket>();
  readonly #thawed = new Set<() => void>();
  #frozen = false;
  #garble: string | undefined;
  #cutAt = Number.POSITIVE_INFINITY;

  constructor(
    readonly port: number,
    /** Where new connections go. */
    public target: { port: number },
    public shape: LinkShape,
  ) {}

  /** The source URL with the replication account. */
  get url(): string {
    return urlOf(this.port);
  }

  accept(client: Socket): void {
    if (this.refusing) return void client.destroy();
    this.connections++;
    const server = connect({ host: HOST, port: this.target.port, noDelay: true });
    this.#carry(client, server, false);
    this.#carry(server, client, true);
  }

  #carry(from: Socket, to: Socket, down: boolean): void {
    const queue: Array<{ due: number; chunk?: Buffer }> = []; // No chunk: the end of the stream.
    let queuedBytes = 0;
    let linkFreeAt = 0;
    let timer: NodeJS.Timeout | undefined;

    const deliver = () => {
      clearTimeout(timer);
      if (this.#frozen) return void this.#thawed.add(deliver);
      while (queue[0] && !to.destroyed && !to.writableNeedDrain) {
        const wait = queue[0].due - performance.now();
        if (wait > 0) {
          timer = setTimeout(deliver, wait);
          break;
        }
        const { chunk } = queue.shift()!;
        if (!chunk) return to.destroySoon();
        queuedBytes -= chunk.length;
        const part = down ? chunk.subarray(0, this.#cutAt - this.bytesDown) : chunk;
        if (down) this.#damage(part);
        to.write(part);
        if (down) this.bytesDown += part.length;
        if (this.bytesDown >= this.#cutAt) return this.cut();
      }
      if (queuedBytes < WINDOW_BYTES) from.resume();
    };
    const enqueue = (chunk?: Buffer) => {
      const { delayMs = 0, jitterMs = 0, bytesPerSecond = Number.POSITIVE_INFINITY } = this.shape;
      linkFreeAt = Math.max(linkFreeAt, performance.now()) + ((chunk?.length ?? 0) * 1000) / bytesPerSecond;
      queue.push({ due: linkFreeAt + delayMs + Math.random() * jitterMs, chunk });
      queuedBytes += chunk?.length ?? 0;
      if (queuedBytes >= WINDOW_BYTES) from.pause();
      deliver();
    };

    this.#sockets.add(from);
    to.on('drain', deliver);
    from.on('data', enqueue).on('error', () => {});
    from.on('close', () => {
      this.#sockets.delete(from);
      to.resume();
      enqueue();
    });
  }

  #damage(chunk: Buffer): void {
    const at = this.#garble ? chunk.indexOf(this.#garble) : -1;
    if (at < 0) return;
    chunk[at]! ^= 1;
    this.#garble = undefined;
  }

  /** Flips a bit in the next occurrence of the text that comes from the target. */
  garbleOnce(text: string): void {
    this.#garble = text;
  }

  /** Breaks every open connection. */
  cut(): void {
    this.cuts++;
    this.#cutAt = Number.POSITIVE_INFINITY;
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Cuts once, when exactly that many more bytes have come from the target. */
  cutAfter(bytes: number): void {
    this.#cutAt = this.bytesDown + bytes;
  }

  /** Delivers nothing, not even a close, until `thaw`: a link that has gone silent. */
  freeze(): void {
    this.#frozen = true;
  }

  thaw(): void {
    this.#frozen = false;
    for (const deliver of this.#thawed) deliver();
    this.#thawed.clear();
  }
}

export async function startForwarder(target: { port: number }, shape: LinkShape = {}): Promise<Forwarder> {
  const forwarder = new Forwarder(await freePort(), target, shape);
  const listener = createServer({ noDelay: true }, (client) => forwarder.accept(client));
  await once(listener.listen(forwarder.port, HOST), 'listening');
  onCleanup(() => {
    listener.close();
    forwarder.cut();
  });
  return forwarder;
}
