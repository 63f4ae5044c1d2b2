import type { DiskFile } from './disk.ts';

const IDLE_MS = 2000;

/** One open file for all readers, closed when nobody has read it for a while. */
export class SharedHandle {
  readonly #open: () => Promise<DiskFile>;
  #file: Promise<DiskFile> | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(open: () => Promise<DiskFile>) {
    this.#open = open;
  }

  /** Reads in progress, by the opening that they use. */
  readonly #reads = new Map<Promise<DiskFile>, number>();

  async read(into: Buffer, position: number): Promise<number> {
    const file = (this.#file ??= this.#open());
    this.#timer = this.#timer?.refresh() ?? setTimeout(() => this.release(), IDLE_MS).unref();
    this.#reads.set(file, (this.#reads.get(file) ?? 0) + 1);
    try {
      return await (await file).read(into, position);
    } catch (error) {
      this.release();
      throw error;
    } finally {
      const left = this.#reads.get(file)! - 1;
      if (left > 0) this.#reads.set(file, left);
      else if (this.#reads.delete(file) && file !== this.#file) close(file);
    }
  }

  /** The next read opens the file anew. */
  release(): void {
    clearTimeout(this.#timer);
    if (this.#file && !this.#reads.has(this.#file)) close(this.#file);
    this.#file = this.#timer = undefined;
  }
}

function close(file: Promise<DiskFile>): void {
  // A failed open has been reported to its reader, and closing what was only read loses nothing.
  file.then((opened) => opened.close()).catch(() => {});
}
