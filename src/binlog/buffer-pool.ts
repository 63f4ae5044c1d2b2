/** Reuses large buffers of one size: a fresh one costs its page faults, and waits for the garbage collector. */
export class BufferPool {
  readonly size: number;
  readonly #maxIdle: number;
  readonly #idle: Buffer[] = [];
  readonly #made = new WeakSet<Buffer>();

  constructor(size: number, maxIdle: number) {
    this.size = size;
    this.#maxIdle = maxIdle;
  }

  take(): Buffer {
    const buffer = this.#idle.pop() ?? Buffer.allocUnsafeSlow(this.size);
    this.#made.add(buffer);
    return buffer;
  }

  owns(buffer: Buffer): boolean {
    return this.#made.has(buffer);
  }

  give(buffer: Buffer): void {
    if (this.#idle.length < this.#maxIdle) this.#idle.push(buffer);
  }
}
