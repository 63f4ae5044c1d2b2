/** What a transaction's opening event says. Mutable and free of bigint, so that one object serves a whole scan. */
export class Gtid {
  /** MySQL: `uuid` or `uuid:tag`, empty for an anonymous transaction. MariaDB: `domain-server`. */
  source = '';
  /** The two 32-bit halves of the sequence number. */
  high = 0;
  low = 0;
  /** Epoch milliseconds: the commit time where the event has one, else the start of the committing statement. */
  time = 0;
  /** True when only a commit ends the group; otherwise its first statement does, unless that is BEGIN. */
  opensTransaction = false;

  get number(): bigint {
    return joinHalves(this.high, this.low);
  }

  copy(): Gtid {
    return Object.assign(new Gtid(), this);
  }
}

function joinHalves(high: number, low: number): bigint {
  return (BigInt(high) << 32n) | BigInt(low);
}

export class MalformedGtid extends Error {
  readonly code = 'MALFORMED_GTID';
  /** The number that the server gives this fault. */
  readonly errno: number;

  constructor(errno: number, message: string) {
    super(message);
    this.errno = errno;
  }
}

/** Quotes a little of what a user typed, for an error message. */
export function excerpt(text: string, limit = 60): string {
  return JSON.stringify(text.length > limit ? `${text.slice(0, limit)}…` : text);
}

/** The server whose binlog a timeline mirrors, however many relays lie between. */
export interface Origin {
  serverId: number;
  /** MariaDB has none. */
  uuid: string | null;
}

export function sameOrigin(a: Origin, b: Origin): boolean {
  return a.uuid === null ? b.uuid === null && a.serverId === b.serverId : a.uuid === b.uuid;
}

/**
 * The transactions that a log holds up to some point: a GTID set in MySQL, the last GTID of each domain and server in
 * MariaDB. Arguments must be of the same flavour.
 */
export abstract class GtidState {
  // Consecutive GTIDs collect here, so that an ordinary transaction costs two comparisons.
  #runSource = '';
  #runHigh = 0;
  #runFirst = 0;
  #runLast = 0;

  add({ source, high, low }: Gtid): void {
    if (source === '') return;
    if (low !== this.#runLast + 1 || source !== this.#runSource || high !== this.#runHigh) {
      this.settle();
      this.#runSource = source;
      this.#runHigh = high;
      this.#runFirst = low;
    }
    this.#runLast = low;
  }

  /** Subclasses call this before they look at their own data. */
  protected settle(): void {
    const source = this.#runSource;
    if (source === '') return;
    this.#runSource = '';
    this.addRun(source, joinHalves(this.#runHigh, this.#runFirst), joinHalves(this.#runHigh, this.#runLast));
  }

  protected abstract addRun(source: string, first: bigint, last: bigint): void;

  abstract get isEmpty(): boolean;
  abstract has(gtid: Gtid): boolean;
  abstract clone(): GtidState;
  abstract union(other: GtidState): GtidState;
  /** What this has and `other` lacks. */
  abstract subtract(other: GtidState): GtidState;
  /** The part that these servers issued. */
  abstract issuedBy(servers: readonly Origin[]): GtidState;
  /**
   * What a server has from a backup, and so in no binlog. `logged` is its binlog's state and `reported` its
   * `Flavor.restoredVariable`; this is the history that it is a replica of.
   */
  abstract restoredOn(logged: GtidState, reported: GtidState): GtidState;
  /** Lossless: `Flavor.parseState` reads it back. */
  abstract toString(): string;
  /** What a replica at this point would report: the set itself, or the last GTID of each domain. */
  abstract toReplicaPosition(): string;

  contains(other: GtidState): boolean {
    return other.subtract(this).isEmpty;
  }

  intersect(other: GtidState): GtidState {
    return this.subtract(this.subtract(other));
  }

  equals(other: GtidState): boolean {
    return this.contains(other) && other.contains(this);
  }
}
