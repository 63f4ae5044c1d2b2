import { pino } from 'pino';
import { encodeEvent } from '../../../src/binlog/control-events.ts';
import { EventType } from '../../../src/binlog/event.ts';
import { BinlogState, parseGtidList } from '../../../src/binlog/mariadb/gtid.ts';
import { type Disk, localDisk } from '../../../src/log/disk.ts';
import { Log } from '../../../src/log/log.ts';
import { onCleanup, scratchDirectory } from '../../support/cleanup.ts';

export const VERSION = '10.11.19-MariaDB';
const logger = pino({ level: 'silent' });

export interface Written {
  timeline: number;
  file: string;
  position: number;
  end: number;
  gtid: string;
  seconds: number;
  /** Everything before it, as a replica spells it. */
  before: string;
}

export async function openLog(dataDir: string, options: { readOnly?: boolean; disk?: Disk } = {}): Promise<Log> {
  const log = await Log.open({ dataDir, logger, ...options });
  onCleanup(() => log.close());
  return log;
}

/** A disk that counts the binlog bytes read from it. */
export function countingDisk(): Disk & { bytesRead: number } {
  const disk = {
    ...localDisk,
    bytesRead: 0,
    async open(...args: Parameters<Disk['open']>) {
      const file = await localDisk.open(...args);
      const read = (into: Buffer, position: number) => {
        if (args[2] === 'binlog') disk.bytesRead += into.length;
        return file.read(into, position);
      };
      return { ...file, read };
    },
  };
  return disk;
}

/** Writes a MariaDB binlog with any times and sizes into a real store, and keeps a plain list of what it wrote. */
export class MadeUpLog {
  readonly written: Written[] = [];
  #sequence = 0;
  #state = '';
  #fileNumber = 0;

  private constructor(
    readonly log: Log,
    readonly checksumLength: 0 | 4,
  ) {}

  static async create(checksumLength: 0 | 4 = 4): Promise<MadeUpLog> {
    const made = new MadeUpLog(await Log.open({ dataDir: scratchDirectory('log'), logger }), checksumLength);
    await made.log.rememberSource({ flavor: 'mariadb', version: VERSION, variables: {}, tls: false });
    await made.log.beginTimeline({ ...made.#timelineFields(1), handover: null });
    await made.rotate();
    return made;
  }

  #timelineFields(serverId: number) {
    return { origin: { serverId, uuid: null }, flavor: 'mariadb' as const, firstFile: 'bin.000001' };
  }

  #append(type: number, body: Buffer, { serverId = 1, timestamp = 1 } = {}): void {
    const checksumLength = type === EventType.FormatDescription ? 4 : this.checksumLength;
    this.log.current!.writer!.append(encodeEvent({ type, serverId, timestamp }, body, checksumLength));
  }

  async rotate(state = this.#state): Promise<void> {
    const writer = await this.log.current!.beginFile(`bin.${String(++this.#fileNumber).padStart(6, '0')}`);
    const format = Buffer.alloc(60);
    format.write(VERSION, format.writeUInt16LE(4));
    format[59] = this.checksumLength ? 1 : 0;
    this.#append(EventType.FormatDescription, format);
    this.#append(EventType.GtidList, new BinlogState(parseGtidList(state)).encode(0));
    writer.flush();
  }

  #appendTransaction(gtid: string, timestamp: number, eventSizes: number[]): void {
    const [, serverId, sequence] = gtid.split('-').map(Number);
    const opening = Buffer.alloc(19);
    opening.writeUInt32LE(sequence!);
    this.#append(EventType.MariadbGtid, opening, { serverId, timestamp });
    for (const size of eventSizes) this.#append(EventType.WriteRowsV1, Buffer.alloc(size, 'r'));
    this.#append(EventType.Xid, Buffer.alloc(8, 1));
    this.log.current!.writer!.flush();
  }

  commit(seconds: number, eventSizes = [100]): Written {
    const { number: timeline, end } = this.log.current!;
    const gtid = `0-${timeline}-${++this.#sequence}`;
    const before = this.written.at(-1)?.gtid ?? '';
    this.#appendTransaction(gtid, seconds, eventSizes);
    this.#state = new BinlogState(parseGtidList(before ? `${this.#state},${gtid}` : gtid)).toString();
    const written = {
      timeline,
      file: end!.file,
      position: end!.offset,
      end: this.log.served!.offset,
      gtid,
      seconds,
      before,
    };
    this.written.push(written);
    return written;
  }

  /** Goes on with a new master, whose first file has its own copy of the last `repeated` transactions. */
  async failOver(repeated: number, { repeatedInFirstFile = Infinity } = {}): Promise<void> {
    const from = this.log.served!;
    const handover = { from, state: this.#state, lost: '', reused: false, admitted: [], resume: null, sourceEnd: null };
    await this.log.beginTimeline({ ...this.#timelineFields(this.log.current!.number + 1), handover });
    const kept = Math.max(0, this.written.length - repeated);
    this.#fileNumber = 0;
    await this.rotate(
      this.written
        .slice(0, kept)
        .map(({ gtid }) => gtid)
        .join(','),
    );
    for (const [n, { gtid, seconds, before }] of this.written.slice(kept).entries()) {
      if (n === repeatedInFirstFile) await this.rotate(before);
      this.#appendTransaction(gtid, seconds, [50]);
    }
  }
}
