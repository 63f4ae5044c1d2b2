import { randomInt, randomUUID } from 'node:crypto';
import type { FlavorName } from '../binlog/flavor.ts';
import type { Origin } from '../binlog/gtid.ts';
import type { Position } from '../binlog/position.ts';
import { type Disk, readWhole, replaceFile } from './disk.ts';
import { StoreError, WriteFailed } from './errors.ts';

export const STORE_FORMAT = 1;

export interface RelayIdentity {
  serverId: number;
  uuid: string;
}

/** What the relay last knew of its source, so that it can answer for it while it is down. */
export interface SourceInfo {
  flavor: FlavorName;
  /** As `VERSION()` gives it. */
  version: string;
  /** Global variables by lower-case name, as SHOW VARIABLES gives them, without secrets. */
  variables: Record<string, string>;
  /** The source has been reached over TLS. */
  tls: boolean;
  /** The REQUIRE clause of the relay's account there, such as `SSL` or `X509`. */
  accountRequires?: string | undefined;
}

/** The content of relay.json. */
export interface RelayRecord extends RelayIdentity {
  format: number;
  source?: SourceInfo;
  /** The `host:port` of each source address that has offered TLS. */
  tlsAddresses?: string[];
  /** The last `switch-source`, with the configured addresses that it replaced. */
  switched?: { from: string[]; to: object } | undefined;
}

/** How a timeline continues the one before it. */
export interface Handover {
  /** Where GTID readers leave the previous timeline, and the state there. */
  from: Position | null;
  state: string;
  /** Served transactions that a forced switch gave up. */
  lost: string;
  /** The new master's state, as far as it is known to stand for the same transactions. */
  kept: string;
  /** The new master may have issued the lost GTIDs again, for other transactions. */
  reused: boolean;
  /** The server ids of readers known not to hold lost transactions, or `all`. */
  admitted: number[] | 'all';
  /** Where the operator said that the history goes on, when GTIDs could not say. */
  resume: Position | null;
  /** The end of the new master's binlog at the switch. */
  sourceEnd: Position | null;
}

/** The content of timeline.json. */
export interface TimelineRecord {
  origin: Origin;
  flavor: FlavorName;
  firstFile: string;
  /** The base names of its files, in order; there are several only if the master's log_bin was renamed. */
  baseNames: string[];
  /** The newest file that has been purged. */
  purgedThrough: string | null;
  /** GTIDs that the server has executed but that its binlog does not account for, as after a restore from a backup. */
  unlogged?: string;
  handover: Handover | null;
  /** The first file that begins after the binlog has repeated all of the handover's state. */
  pastHandover?: string;
}

export function newRelayRecord(): RelayRecord {
  // Far above the ids that people choose, and within what clients that read it as a signed number accept.
  return { format: STORE_FORMAT, serverId: randomInt(2 ** 30, 2 ** 31), uuid: randomUUID() };
}

export async function readRecord<T>(disk: Disk, path: string): Promise<T | undefined> {
  const bytes = await readWhole(disk, path);
  try {
    return bytes && (JSON.parse(bytes.toString()) as T);
  } catch {
    throw new StoreError('STORE_FORMAT', `${path} is damaged. Restore it from a backup, or use a new data directory.`);
  }
}

/** Saves one record, one write at a time. */
export class RecordFile<T> {
  value: T;
  readonly #disk: Disk;
  readonly #path: string;
  #saving: Promise<unknown> = Promise.resolve();

  constructor(disk: Disk, path: string, value: T) {
    this.#disk = disk;
    this.#path = path;
    this.value = value;
  }

  /** The change takes effect once it is durable. */
  update(change: (value: T) => Partial<T>): Promise<void> {
    const saved = this.#saving.then(async () => {
      const value = { ...this.value, ...change(this.value) };
      const bytes = Buffer.from(`${JSON.stringify(value, null, 2)}\n`);
      await replaceFile(this.#disk, this.#path, bytes).catch((error: unknown) => {
        throw new WriteFailed(this.#path, error);
      });
      this.value = value;
    });
    this.#saving = saved.catch(() => {});
    return saved;
  }
}
