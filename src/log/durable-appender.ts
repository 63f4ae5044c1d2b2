import { channel } from 'node:diagnostics_channel';
import type { DiskFile } from './disk.ts';

/** Each fsync's duration in seconds. */
const fsyncDurations = channel('binrelay:fsync');

const SYNC_AFTER_BYTES = 4 * 1024 * 1024;
const SYNC_AFTER_MS = 1000;
const RETRY_MS = 500;

/** The bytes to append. Their owner keeps all that are not durable yet. */
export interface Pending {
  readonly end: number;
  slices(from: number, to: number): Buffer[];
  onDurable(): void;
  onFailure(error: unknown): void;
}

/**
 * Writes and fsyncs in the background, in groups. After a failed fsync the kernel may have dropped the pages and a
 * second fsync would succeed without them, so after any failure everything since the last good fsync is written again.
 */
export class DurableAppender {
  written: number;
  durable: number;
  /** Set from a failure until an fsync has succeeded again. */
  failure: unknown;

  readonly #file: DiskFile;
  readonly #pending: Pending;
  /** Up to here, fsync at once instead of waiting for more bytes. */
  #urgentEnd = 0;
  #failures = 0;
  #writing: Promise<void> | undefined;
  #syncing: Promise<void> | undefined;
  #syncTimer: NodeJS.Timeout | undefined;
  #retryTimer: NodeJS.Timeout | undefined;

  constructor(file: DiskFile, durable: number, pending: Pending) {
    this.#file = file;
    this.#pending = pending;
    this.written = this.durable = durable;
  }

  flush(urgent: boolean): void {
    if (urgent) this.#urgentEnd = this.#pending.end;
    if (this.#retryTimer) return;
    if (this.written < this.#pending.end) this.#writing ??= this.#write();
    if (this.written === this.durable || this.#syncing) return;
    if (this.durable < this.#urgentEnd || this.written - this.durable >= SYNC_AFTER_BYTES) this.#syncing = this.#sync();
    else this.#syncTimer ??= setTimeout(() => this.#flushOnTimer(), SYNC_AFTER_MS);
  }

  #flushOnTimer(): void {
    this.#syncTimer = undefined;
    this.flush(true);
  }

  async #write(): Promise<void> {
    const [failures, end] = [this.#failures, this.#pending.end];
    try {
      await this.#file.write(this.#pending.slices(this.written, end), this.written);
      if (failures === this.#failures) this.written = end;
    } catch (error) {
      this.#fail(error);
    }
    this.#writing = undefined;
    this.flush(false);
  }

  async #sync(): Promise<void> {
    const [failures, end, started] = [this.#failures, this.written, performance.now()];
    try {
      await this.#file.sync();
      fsyncDurations.publish((performance.now() - started) / 1000);
    } catch (error) {
      this.#fail(error);
    }
    this.#syncing = undefined;
    if (failures !== this.#failures) return this.flush(false);
    this.durable = end;
    this.failure = undefined;
    this.flush(false);
    this.#pending.onDurable();
  }

  #fail(error: unknown): void {
    this.#failures++;
    this.failure = error;
    this.written = this.durable;
    this.#retryTimer ??= setTimeout(() => {
      this.#retryTimer = undefined;
      this.flush(true);
    }, RETRY_MS);
    this.#pending.onFailure(error);
  }

  /** Only when everything is durable. */
  async truncate(length: number): Promise<void> {
    await this.#file.truncate(length);
    await this.#file.sync();
    this.written = this.durable = length;
    this.#urgentEnd = 0;
  }

  async close(): Promise<void> {
    while (this.#writing ?? this.#syncing) await (this.#writing ?? this.#syncing);
    clearTimeout(this.#syncTimer);
    clearTimeout(this.#retryTimer);
    await this.#file.close();
  }
}
