import { excerpt, type Gtid, GtidState, MalformedGtid, type Origin } from '../gtid.ts';
import { encloses, type Interval, insert, normalize, overlaps, subtract } from './intervals.ts';

export const MAX_GTID_NUMBER: bigint = 2n ** 63n - 1n;

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
export const TAG: RegExp = /^[a-z_][a-z0-9_]{0,31}$/;
const RANGE = /^(\d{1,19})(?:\s*-\s*(\d{1,19}))?$/;

export function uuidOf(source: string): string {
  return source.slice(0, 36);
}

/** A MySQL GTID set: for each source (`uuid` or `uuid:tag`) the intervals of its numbers. */
export class GtidSet extends GtidState {
  readonly #sources: Map<string, Interval[]>;
  /** Clones share interval lists; these are the ones that this set may change in place. */
  readonly #owned = new Set<string>();

  private constructor(sources: Map<string, Interval[]>) {
    super();
    this.#sources = sources;
  }

  /** From intervals in any order. */
  static of(entries: Iterable<readonly [source: string, interval: Interval]>): GtidSet {
    const sources = new Map<string, Interval[]>();
    for (const [source, interval] of entries) {
      const intervals = sources.get(source);
      if (intervals) intervals.push(interval);
      else sources.set(source, [interval]);
    }
    for (const [source, intervals] of sources) sources.set(source, normalize(intervals));
    return new GtidSet(sources);
  }

  /** Reads `uuid:1-5:7:tag:1,uuid:3` in any letter case and spacing. */
  static parse(text: string): GtidSet {
    const entries: [string, Interval][] = [];
    // A literal \n is how the command-line client prints the line breaks in gtid_executed.
    for (const entry of text.toLowerCase().replaceAll('\\n', '').split(',')) {
      if (entry.trim() === '') continue;
      const [uuid = '', ...parts] = entry.split(':').map((part) => part.trim());
      if (!UUID.test(uuid)) throw malformed(uuid, 'a server uuid');
      let source = uuid;
      for (const part of parts) {
        if (TAG.test(part)) source = `${uuid}:${part}`;
        else entries.push([source, parseRange(part)]);
      }
    }
    return GtidSet.of(entries);
  }

  get sources(): ReadonlyMap<string, readonly Interval[]> {
    this.settle();
    return this.#sources;
  }

  get isEmpty(): boolean {
    return this.sources.size === 0;
  }

  protected addRun(source: string, first: bigint, last: bigint): void {
    if (!this.#owned.has(source)) {
      this.#sources.set(source, [...(this.#sources.get(source) ?? [])]);
      this.#owned.add(source);
    }
    insert(this.#sources.get(source)!, [first, last]);
  }

  has({ source, number }: Gtid): boolean {
    return encloses(this.sources.get(source) ?? [], [number, number]);
  }

  override contains(other: GtidSet): boolean {
    for (const [source, intervals] of other.sources) {
      const own = this.sources.get(source) ?? [];
      if (own !== intervals && !intervals.every((interval) => encloses(own, interval))) return false;
    }
    return true;
  }

  overlaps(other: GtidSet): boolean {
    for (const [source, intervals] of other.sources) {
      const own = this.sources.get(source);
      if (own && intervals.some((interval) => overlaps(own, interval))) return true;
    }
    return false;
  }

  clone(): GtidSet {
    this.settle();
    this.#owned.clear();
    return new GtidSet(new Map(this.#sources));
  }

  union(other: GtidSet): GtidSet {
    const result = this.clone();
    for (const [source, intervals] of other.sources) {
      result.#sources.set(source, normalize([...(this.#sources.get(source) ?? []), ...intervals]));
    }
    return result;
  }

  subtract(other: GtidSet): GtidSet {
    return this.#map((intervals, source) => subtract(intervals, other.sources.get(source) ?? []));
  }

  issuedBy(servers: readonly Origin[]): GtidSet {
    const uuids = servers.map(({ uuid }) => uuid);
    return this.#map((intervals, source) => (uuids.includes(uuidOf(source)) ? [...intervals] : []));
  }

  /** `gtid_executed` takes in a backup's GTIDs, so nothing is left to infer. */
  restoredOn(): GtidSet {
    return new GtidSet(new Map());
  }

  #map(change: (intervals: readonly Interval[], source: string) => Interval[]): GtidSet {
    const sources = new Map<string, Interval[]>();
    for (const [source, intervals] of this.sources) {
      const changed = change(intervals, source);
      if (changed.length > 0) sources.set(source, changed);
    }
    return new GtidSet(sources);
  }

  /** As the server prints it, but on one line. */
  toString(): string {
    let text = '';
    let previousUuid = '';
    for (const source of [...this.sources.keys()].sort()) {
      const uuid = uuidOf(source);
      text += uuid === previousUuid ? source.slice(uuid.length) : `,${source}`;
      previousUuid = uuid;
      for (const [first, last] of this.#sources.get(source)!)
        text += first === last ? `:${first}` : `:${first}-${last}`;
    }
    return text.slice(1);
  }

  toReplicaPosition(): string {
    return this.toString();
  }
}

function parseRange(text: string): Interval {
  const [, first, last = first] = RANGE.exec(text) ?? [];
  if (first === undefined || last === undefined) throw malformed(text, 'a number, a range or a tag');
  const interval = [BigInt(first), BigInt(last)] as const;
  if (interval[0] < 1n || interval[1] < interval[0] || interval[1] > MAX_GTID_NUMBER) {
    throw malformed(text, 'a rising range between 1 and 2^63-1');
  }
  return interval;
}

function malformed(part: string, expected: string): MalformedGtid {
  return new MalformedGtid(
    1772,
    `Malformed GTID set: ${excerpt(part)} is not ${expected}. Write it as uuid:1-5:7,uuid:1-3.`,
  );
}
