import { formatPosition, type Position } from '../binlog/position.ts';
import type { DumpItem } from '../client/dump-decoder.ts';
import type { LogFile } from '../log/log-file.ts';
import { eventStartAt } from '../log/lookup.ts';
import { diverged, isDumpRefusal, UpstreamError } from './errors.ts';
import { askableOffset, sideDump } from './side-dump.ts';
import type { Dial } from './source-server.ts';

/** Compares the start of a dump with the end of a stored file, to prove that the source has the same history. */
export class Overlap {
  readonly file: LogFile;
  readonly position: Position;
  /** The source has the same bytes up to here. */
  matched: number;
  /** The source's file has the same format description. */
  isSameFile = false;
  readonly #end: number;
  #stored: Buffer = Buffer.alloc(0);

  constructor(file: LogFile, offset: number, end: number = file.size) {
    this.file = file;
    this.position = { file: file.name, offset };
    this.matched = offset;
    this.#end = end;
  }

  /** The last served event is enough: it carries its own time, offset and checksum. */
  static async ofLastEvent(file: LogFile): Promise<Overlap> {
    return new Overlap(file, await askableOffset(file, await eventStartAt(file, file.size - 1)));
  }

  get isProven(): boolean {
    return this.matched === this.#end;
  }

  /** Takes the dump's next item, and gives those of its bytes that lie past the stored end. Throws on a difference. */
  async take(item: DumpItem): Promise<Buffer | undefined> {
    const { file } = this;
    if (item.kind === 'file' && !this.isSameFile) {
      this.isSameFile = item.position.file === file.name && item.format.identity === file.format.identity;
      if (this.isSameFile) return undefined;
      throw diverged(`its ${file.name} is another file under the same name, as after RESET MASTER or a restore`);
    }
    if (item.kind !== 'bytes')
      throw diverged(`its ${file.name} ends at ${this.matched}, and the relay's at ${file.size}`);

    let { bytes } = item;
    while (bytes.length > 0 && !this.isProven) {
      if (this.#stored.length === 0) {
        const block = await file.blockAt(this.matched);
        this.#stored = (await file.readBlock(block)).subarray(this.matched - block.offset, this.#end - block.offset);
      }
      const length = Math.min(bytes.length, this.#stored.length);
      if (bytes.compare(this.#stored, 0, length, 0, length) !== 0) {
        this.matched += bytes.findIndex((byte, i) => byte !== this.#stored[i]);
        throw diverged(
          `its bytes at ${formatPosition({ file: file.name, offset: this.matched })} differ from the relay's`,
        );
      }
      this.matched += length;
      this.#stored = this.#stored.subarray(length);
      bytes = bytes.subarray(length);
    }
    return bytes.length > 0 ? bytes : undefined;
  }

  /** Turns the source's refusal to send the overlap into what it means. */
  explain(error: unknown): unknown {
    if (this.isProven || !isDumpRefusal(error)) return error;
    const stored = formatPosition({ file: this.file.name, offset: this.file.size });
    return diverged(
      `the relay holds up to ${stored}, and the source cannot send the last of that (${error.message.split(';', 1)[0]})`,
    );
  }

  /** Runs the comparison on a side dump, and gives the difference if there is one. */
  async check(dial: Dial): Promise<UpstreamError | undefined> {
    try {
      for await (const item of sideDump(dial, this.position)) {
        await this.take(item);
        if (this.isProven) return undefined;
      }
      await this.take({ kind: 'end' });
    } catch (error) {
      const explained = this.explain(error);
      if (explained instanceof UpstreamError) return explained;
      throw error;
    }
    return undefined;
  }
}
