import type { Socket } from 'node:net';
import { type Compression, encodeFrameHeader, encodeStoredFrame } from '../../wire/compression.ts';
import { encodePacket } from '../../wire/packets.ts';
import { OK_MARKER } from '../../wire/replies.ts';
import type { BlockCache } from './block-cache.ts';
import type { DumpClient } from './dump-client.ts';
import { DumpClosed } from './errors.ts';
import { type FramedBlock, slabs } from './framed-block.ts';
import type { Pause } from './pause.ts';
import type { DumpCounters } from './status.ts';

/** Smaller copies come from Node's own pool or are cheap to allocate. */
const MIN_SLAB_COPY = 32 * 1024;
/** How long a last packet may take to be read. */
const FAREWELL_MS = 5000;

/** The writing end of one dump: sequence ids, compression and back-pressure. */
export class Outlet {
  sentBytes = 0;
  /** While this is set, any other packet would be taken for part of the event. */
  insideEvent = false;
  readonly #socket: Socket;
  readonly #compression: Compression;
  readonly #timeoutMs: number;
  readonly #cache: BlockCache;
  readonly #counters: DumpCounters;
  readonly #pause: Pause;
  /** Of the next packet or, with compression, the next frame. */
  #sequence = 1;
  /** What unfinished writes still use. */
  readonly #borrowed: FramedBlock[] = [];
  readonly #copies: Buffer[] = [];
  #draining = false;

  constructor(client: DumpClient, cache: BlockCache, counters: DumpCounters, pause: Pause) {
    this.#socket = client.socket;
    this.#compression = client.compression;
    this.#timeoutMs = client.writeTimeoutSeconds * 1000;
    this.#cache = cache;
    this.#counters = counters;
    this.#pause = pause;
  }

  get isBusy(): boolean {
    return this.#socket.writableLength > 0;
  }

  /** Sends units `from` to `to`. With compression, nothing else may be sent until the promise has resolved. */
  send(block: FramedBlock, from: number, to: number): Promise<void> | undefined {
    if (from >= to) return undefined;
    const packets = block.packets(from, to);
    this.sentBytes += packets.length;
    this.#counters.bytesOut += block.endOf(to - 1) - block.endOf(from - 1);
    this.#counters.transactionsOut += block.transactionsIn(from, to);
    this.insideEvent = !block.endsEvent;
    if (this.#compression !== 'none') {
      return this.#cache.compressed(block, from, to, this.#compression).then((body) => {
        this.#socket.cork();
        this.#write(encodeFrameHeader(body, this.#sequence++));
        this.#write(body.bytes);
        this.#socket.uncork();
      });
    }

    // The ids are written into the shared bytes, unless another reader's write still needs its own there.
    const own = block.mustBeCopied ? this.#copy(packets) : packets;
    this.#sequence = block.number(own, from, to, this.#sequence);
    this.#write(own);
    if (!this.isBusy) {
      this.#giveBack();
    } else if (own === packets) {
      block.lent++;
      block.hold();
      this.#borrowed.push(block);
    }
    return undefined;
  }

  #copy(packets: Buffer): Buffer {
    if (packets.length < MIN_SLAB_COPY || packets.length > slabs.size) return Buffer.from(packets);
    const slab = slabs.take();
    this.#copies.push(slab);
    return slab.subarray(0, packets.copy(slab));
  }

  /** An event made for this reader alone. */
  sendEvent(event: Buffer): void {
    this.#write(this.#packet(Buffer.concat([Buffer.of(OK_MARKER), event])));
  }

  #packet(payload: Buffer): Buffer {
    const sequence = this.#sequence++ & 0xff;
    const packet = encodePacket(payload, sequence);
    return this.#compression === 'none' ? packet : encodeStoredFrame(packet, sequence);
  }

  #write(bytes: Buffer): void {
    this.#counters.wireBytesOut += bytes.length;
    this.#socket.write(bytes, this.#onWritten);
  }

  readonly #onWritten = (): void => {
    if (this.isBusy) return;
    this.#giveBack();
    if (this.#draining) this.#pause.wake();
  };

  #giveBack(): void {
    while (this.#copies.length > 0) slabs.give(this.#copies.pop()!);
    while (this.#borrowed.length > 0) {
      const block = this.#borrowed.pop()!;
      block.lent--;
      block.release();
    }
  }

  /** Waits until the kernel has taken everything, so that a slow reader falls behind on disk and not in memory. */
  async drain(): Promise<void> {
    const deadline = performance.now() + this.#timeoutMs;
    this.#draining = true;
    while (this.isBusy) {
      if (performance.now() >= deadline) {
        this.#socket.destroy();
        throw new DumpClosed(`it took no bytes for ${this.#timeoutMs / 1000} s (net_write_timeout)`);
      }
      await this.#pause.until(deadline);
    }
    this.#draining = false;
  }

  /** Sends a last packet, if given and if the stream is between events, and closes the connection. */
  async close(payload?: Buffer): Promise<void> {
    const socket = this.#socket;
    if (payload && !this.insideEvent && !socket.destroyed) {
      const timer = setTimeout(() => socket.destroy(), this.isBusy ? FAREWELL_MS : this.#timeoutMs);
      await new Promise<void>((resolve) => socket.once('close', resolve).end(this.#packet(payload), resolve));
      clearTimeout(timer);
    }
    socket.destroy();
    this.#giveBack();
  }
}
