import { MalformedEvent } from '../event.ts';
import { excerpt, type Gtid, GtidState, MalformedGtid, type Origin } from '../gtid.ts';

export interface DomainGtid {
  readonly domain: number;
  readonly server: number;
  readonly sequence: bigint;
}

export function formatDomainGtid({ domain, server, sequence }: DomainGtid): string {
  return `${domain}-${server}-${sequence}`;
}

export function domainGtidOf(source: string, sequence: bigint): DomainGtid {
  const dash = source.indexOf('-');
  return { domain: Number(source.slice(0, dash)), server: Number(source.slice(dash + 1)), sequence };
}

/** Reads `0-1-5,1-2-9` in any spacing. */
export function parseGtidList(text: string): DomainGtid[] {
  if (text.trim() === '') return [];
  return text.split(',').map((part) => {
    const [domain, server, sequence] =
      /^(\d{1,10})-(\d{1,10})-(\d{1,20})$/.exec(part.trim())?.slice(1).map(BigInt) ?? [];
    if (domain === undefined || domain >= 2n ** 32n || server! >= 2n ** 32n || sequence! >= 2n ** 64n) {
      throw new MalformedGtid(
        1941,
        `Could not parse GTID list: ${excerpt(part)} is not domain-server-sequence, as in 0-1-42.`,
      );
    }
    return { domain: Number(domain), server: Number(server), sequence: sequence! };
  });
}

/** A replica's position: at most one GTID for each domain. */
export function parseReplicaPosition(text: string): Map<number, DomainGtid> {
  const position = new Map<number, DomainGtid>();
  for (const gtid of parseGtidList(text)) {
    const other = position.get(gtid.domain);
    if (other) {
      const pair = `${formatDomainGtid(gtid)} and ${formatDomainGtid(other)}`;
      throw new MalformedGtid(1943, `GTID ${pair} conflict (duplicate domain id ${gtid.domain})`);
    }
    position.set(gtid.domain, gtid);
  }
  return position;
}

/** MariaDB's binlog state: the last GTID of each server in each domain, the domain's newest last. */
export class BinlogState extends GtidState {
  readonly #domains = new Map<number, Map<number, DomainGtid>>();

  constructor(gtids: Iterable<DomainGtid> = []) {
    super();
    for (const gtid of gtids) this.#record(gtid);
  }

  /** GTID_LIST: count and flags (4) | { domain (4) | server (4) | sequence (8) } */
  static decode(body: Buffer): BinlogState {
    const count = body.length < 4 ? 1 : body.readUInt32LE() & 0x0fffffff;
    if (body.length < 4 + 16 * count) throw new MalformedEvent('a Gtid_list event is shorter than its count');
    return new BinlogState(
      Array.from({ length: count }, (_, i) => ({
        domain: body.readUInt32LE(4 + 16 * i),
        server: body.readUInt32LE(8 + 16 * i),
        sequence: body.readBigUInt64LE(12 + 16 * i),
      })),
    );
  }

  encode(flags: number): Buffer {
    const gtids = this.gtids;
    // The server pads an empty list, so that the event can be rewritten as a dummy for old replicas.
    const body = Buffer.alloc(Math.max(6, 4 + 16 * gtids.length));
    body.writeUInt32LE(gtids.length | flags);
    gtids.forEach(({ domain, server, sequence }, i) => {
      body.writeUInt32LE(domain, 4 + 16 * i);
      body.writeUInt32LE(server, 8 + 16 * i);
      body.writeBigUInt64LE(sequence, 12 + 16 * i);
    });
    return body;
  }

  #record(gtid: DomainGtid): void {
    const servers = this.#domains.get(gtid.domain) ?? new Map<number, DomainGtid>();
    servers.delete(gtid.server);
    this.#domains.set(gtid.domain, servers.set(gtid.server, gtid));
  }

  protected addRun(source: string, _first: bigint, last: bigint): void {
    this.#record(domainGtidOf(source, last));
  }

  get domains(): number[] {
    this.settle();
    return [...this.#domains.keys()].sort((a, b) => a - b);
  }

  get gtids(): DomainGtid[] {
    return this.domains.flatMap((domain) => [...this.#domains.get(domain)!.values()]);
  }

  get isEmpty(): boolean {
    this.settle();
    return this.#domains.size === 0;
  }

  lastFrom(domain: number, server: number): DomainGtid | undefined {
    this.settle();
    return this.#domains.get(domain)?.get(server);
  }

  newestIn(domain: number): DomainGtid | undefined {
    this.settle();
    return [...(this.#domains.get(domain)?.values() ?? [])].at(-1);
  }

  reaches({ domain, server, sequence }: DomainGtid): boolean {
    return (this.lastFrom(domain, server)?.sequence ?? -1n) >= sequence;
  }

  has({ source, number }: Gtid): boolean {
    return this.reaches(domainGtidOf(source, number));
  }

  clone(): BinlogState {
    return new BinlogState(this.gtids);
  }

  union(other: BinlogState): BinlogState {
    return new BinlogState([...this.gtids, ...other.subtract(this).gtids]);
  }

  subtract(other: BinlogState): BinlogState {
    return new BinlogState(this.gtids.filter((gtid) => !other.reaches(gtid)));
  }

  issuedBy(servers: readonly Origin[]): BinlogState {
    return new BinlogState(this.gtids.filter(({ server }) => servers.some(({ serverId }) => serverId === server)));
  }

  /**
   * A backup brings only the last GTID of each domain. Of a server that the binlog knows nothing of, it vouches for
   * whatever came before a later GTID that both have.
   */
  restoredOn(logged: BinlogState, applied: BinlogState): BinlogState {
    const { gtids } = this;
    const known = applied.union(logged);
    const isOvertaken = ({ domain, sequence }: DomainGtid): boolean =>
      gtids.some(
        (later) =>
          later.domain === domain && later.sequence > sequence && known.reaches({ ...later, sequence: sequence + 1n }),
      );
    return new BinlogState(
      gtids
        .filter(({ domain, server }) => !logged.lastFrom(domain, server))
        .flatMap((gtid) => applied.lastFrom(gtid.domain, gtid.server) ?? (isOvertaken(gtid) ? gtid : [])),
    );
  }

  toString(): string {
    return this.gtids.map(formatDomainGtid).join(',');
  }

  toReplicaPosition(): string {
    return this.domains.map((domain) => formatDomainGtid(this.newestIn(domain)!)).join(',');
  }
}
