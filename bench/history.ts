import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { EVENT, encodeGtidSet, littleEndian, type Position, type ServerKind } from '../test/support/index.ts';
import { type Recording, SEED_SERVER_ID } from './shapes.ts';

export interface HistoryOptions {
  bytes: number;
  fileBytes: number;
  /** How many MySQL uuids, each with 50 holes if there are several, or MariaDB domains take turns. */
  origins: number;
}

export interface Start {
  from: Position;
  gtids: string;
}

const HEADER = 19;
const MAGIC = Buffer.from('fe62696e', 'hex');
const PREVIOUS_GTIDS = 35;
const CHECKPOINT = 161;
const HOLES = Array.from({ length: 50 }, (_, index) => index * 2 + 1).join(':');

const fileName = (index: number) => `bin.${String(index + 1).padStart(6, '0')}`;
const uuidOf = (origin: number) => `${origin.toString(16).padStart(8, '0')}-1111-2222-3333-444444444444`;

function event(type: number, flags: number, ...body: Buffer[]): Buffer {
  const bytes = Buffer.concat([Buffer.alloc(HEADER), ...body, Buffer.alloc(4)]);
  bytes.writeUInt32LE(Math.floor(Date.now() / 1000), 0);
  bytes[4] = type;
  bytes.writeUInt32LE(SEED_SERVER_ID, 5);
  bytes.writeUInt32LE(bytes.length, 9);
  bytes.writeUInt16LE(flags, 17);
  return bytes;
}

/**
 * Binlog files for a real master to start on: recorded transactions, repeated with new GTIDs, positions and checksums.
 * Having the server commit gigabytes of small transactions would take many times longer than the benchmark.
 */
export class History {
  /** Each transaction's file index and offset. */
  readonly #files: number[] = [];
  readonly #offsets: number[] = [];
  readonly #mariadb: boolean;
  readonly #uuids: Buffer[];
  /** The number before each origin's first transaction. */
  readonly #base: number;
  bytes = 0;

  constructor(
    kind: ServerKind,
    private readonly recording: Recording,
    private readonly options: HistoryOptions,
  ) {
    this.#mariadb = kind === 'mariadb';
    this.#base = options.origins > 1 ? 100 : 0;
    this.#uuids = Array.from({ length: options.origins }, (_, origin) =>
      Buffer.from(uuidOf(origin).replaceAll('-', ''), 'hex'),
    );
  }

  get transactions(): number {
    return this.#offsets.length;
  }

  /** Where a reader starts that has the given number of transactions. */
  start(transaction: number): Start {
    const from = { file: fileName(this.#files[transaction]!), offset: this.#offsets[transaction]! };
    return { from, gtids: this.#gtidsBefore(transaction) };
  }

  /** A start about that many bytes before the end. Each reader gets another, as far as there are enough. */
  tail(bytes: number, reader = 0): Start {
    const count = Math.min(this.transactions, Math.ceil((this.transactions * bytes) / this.bytes));
    return this.start(this.transactions - count + (reader % Math.ceil(count / 3)));
  }

  /** The starts of readers spread evenly over the whole history. */
  scattered(readers: number): Start[] {
    return Array.from({ length: readers }, (_, reader) =>
      this.start(Math.floor((this.transactions * reader) / readers)),
    );
  }

  #lastNumbers(transaction: number): Array<{ origin: number; last: number }> {
    const { origins } = this.options;
    return this.#uuids
      .map((_, origin) => ({ origin, last: this.#base + Math.ceil((transaction - origin) / origins) }))
      .filter(({ last }) => last > 0);
  }

  #gtidsBefore(transaction: number): string {
    const text = ({ origin, last }: { origin: number; last: number }) => {
      if (this.#mariadb) return `${origin}-${SEED_SERVER_ID}-${last}`;
      return [uuidOf(origin), this.#base > 0 && HOLES, last > this.#base && `${this.#base + 1}-${last}`]
        .filter(Boolean)
        .join(':');
    };
    return this.#lastNumbers(transaction).map(text).join(',');
  }

  #openingEvents(name: string): Buffer[] {
    const description = Buffer.from(this.recording.formatDescription);
    description.writeUInt16LE(0, 17); // Not in use.
    if (!this.#mariadb)
      return [description, event(PREVIOUS_GTIDS, 0x80, encodeGtidSet(this.#gtidsBefore(this.transactions)))];
    const list = this.#lastNumbers(this.transactions).map(({ origin, last }) =>
      Buffer.concat([littleEndian(origin, 4), littleEndian(SEED_SERVER_ID, 4), littleEndian(last, 8)]),
    );
    return [
      description,
      event(EVENT.gtidList, 0, littleEndian(list.length, 4), ...(list.length > 0 ? list : [Buffer.alloc(2)])),
      event(CHECKPOINT, 0, littleEndian(name.length, 4), Buffer.from(name)),
    ];
  }

  #renumber(file: Buffer, at: number, transaction: number, inFile: number): void {
    const origin = transaction % this.options.origins;
    const number = this.#base + Math.floor(transaction / this.options.origins) + 1;
    const body = at + HEADER;
    if (this.#mariadb) {
      file.writeUIntLE(number, body, 6);
      file.writeUInt32LE(origin, body + 8);
    } else {
      file.set(this.#uuids[origin]!, body + 1);
      file.writeUIntLE(number, body + 17, 6);
      file.writeUIntLE(inFile, body + 26, 6); // last_committed
      file.writeUIntLE(inFile + 1, body + 34, 6); // sequence_number
    }
  }

  writeTo(directory: string): void {
    const { transactions } = this.recording;
    const { bytes, fileBytes } = this.options;
    const file = Buffer.allocUnsafe(fileBytes + Math.max(...transactions.map(({ length }) => length)) + (1 << 20));
    const names: string[] = [];
    while (this.bytes < bytes) {
      const name = fileName(names.length);
      let end = Buffer.concat([MAGIC, ...this.#openingEvents(name)]).copy(file);
      for (let inFile = 0; inFile === 0 || (end < fileBytes && this.bytes + end < bytes); inFile++) {
        const length = transactions[this.transactions % transactions.length]!.copy(file, end);
        this.#renumber(file, end, this.transactions, inFile);
        this.#files.push(names.length);
        this.#offsets.push(end);
        end += length;
      }
      names.push(name);
      end += event(EVENT.rotate, 0, littleEndian(4, 8), Buffer.from(fileName(names.length))).copy(file, end);
      for (let at = MAGIC.length; at < end; ) {
        const next = at + file.readUInt32LE(at + 9);
        file.writeUInt32LE(next, at + 13);
        file.writeUInt32LE(crc32(new Uint8Array(file.buffer, file.byteOffset + at, next - 4 - at)), next - 4);
        at = next;
      }
      writeFileSync(join(directory, name), file.subarray(0, end));
      this.bytes += end;
    }
    writeFileSync(join(directory, 'bin.index'), names.map((name) => `./${name}\n`).join(''));
  }
}
