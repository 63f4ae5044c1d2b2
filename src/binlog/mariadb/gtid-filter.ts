import { EventType } from '../event.ts';
import type { Gtid, Origin } from '../gtid.ts';
import { DumpRefused, type GtidFilter, type Notice, type UnknownGtids } from '../gtid-filter.ts';
import { BinlogState, type DomainGtid, domainGtidOf, formatDomainGtid } from './gtid.ts';

const UNTIL_REACHED = 1 << 28;

export interface ConnectState {
  position: ReadonlyMap<number, DomainGtid>;
  until: ReadonlyMap<number, DomainGtid> | undefined;
  /** Stop before the UNTIL transactions instead of after them. */
  untilBefore: boolean;
  strict: boolean;
  ignoreDuplicates: boolean;
}

/** MariaDB's GTID connect: in each domain, skip up to and including the reader's GTID. */
export class ConnectStateFilter implements GtidFilter {
  readonly held: BinlogState;
  readonly heartbeatAfterSkip = false;
  readonly seesHoles = false;
  readonly #request: ConnectState;
  /** The domains in which the stream has not reached the reader's GTID yet. */
  readonly #pending: Map<number, DomainGtid>;
  readonly #until: Map<number, DomainGtid> | undefined;
  /** Domains of the request that the log has never seen or has deleted, and so could not check. */
  readonly #unchecked = new Set<number>();
  /** What a notice lists: the GTIDs that this dump has read. */
  #read = new BinlogState();
  #noticeDue = false;
  #skipping = false;

  constructor(request: ConnectState) {
    this.#request = request;
    this.#pending = new Map(request.position);
    this.#until = request.until && new Map(request.until);
    this.held = new BinlogState(request.position.values());
  }

  get hidesServerStart(): boolean {
    return this.#pending.size > 0;
  }

  get awaitsGtid(): boolean {
    return this.#pending.size > 0 || this.#until !== undefined;
  }

  covers(state: BinlogState): boolean {
    return state.domains.every((domain) => this.#coversDomain(state, domain));
  }

  #coversDomain(state: BinlogState, domain: number): boolean {
    const wanted = this.#request.position.get(domain);
    if (!wanted) return false;
    const logged = state.lastFrom(domain, wanted.server);
    if (!logged || logged.sequence < wanted.sequence) return true;
    return logged.sequence === wanted.sequence && logged === state.newestIn(domain);
  }

  isBehindInDeletedDomain(file: { readonly endState: BinlogState }): boolean {
    for (const domain of this.#unchecked) if (!this.#coversDomain(file.endState, domain)) return true;
    return false;
  }

  unknownTo(log: BinlogState): UnknownGtids | undefined {
    for (const wanted of this.#request.position.values()) {
      const newest = log.newestIn(wanted.domain);
      if (!newest) this.#unchecked.add(wanted.domain);
      else this.#unchecked.delete(wanted.domain);
      if (!newest || log.reaches(wanted)) continue;
      const diverged = newest.sequence >= wanted.sequence;
      if (diverged || !this.#request.ignoreDuplicates) return { diverged, message: notInBinlog(wanted, diverged) };
    }
    return undefined;
  }

  strandedAt(state: BinlogState, master: Origin): string {
    const isPassed = ({ domain, sequence }: DomainGtid): boolean => (state.newestIn(domain)?.sequence ?? 0) >= sequence;
    return this.held.issuedBy([master]).subtract(state).gtids.filter(isPassed).map(formatDomainGtid).join();
  }

  purgedMessage(oldest: BinlogState): string {
    return (
      'Could not find GTID state requested by slave in any binlog files. Probably the slave state is too old and ' +
      `required binlog files have been purged. This relay's oldest file follows ${oldest.toReplicaPosition()}: ` +
      'point the replica at a server with older files, or restore it from a newer backup.'
    );
  }

  startAt(state: BinlogState): void {
    this.#dropReached(this.#pending, state);
    if (!this.#until) return;
    this.#dropReached(this.#until, state);
    this.#read = state.clone();
  }

  #dropReached(gtids: Map<number, DomainGtid>, state: BinlogState): void {
    for (const [domain, gtid] of gtids) if (state.reaches(gtid)) gtids.delete(domain);
  }

  canJumpTo(state: BinlogState): boolean {
    if (this.#until || !this.covers(state)) return false;
    // The point at which a domain's skipping ends is reported to the reader, so the stream must come to it.
    return state.domains.every((domain) => {
      const wanted = this.#pending.get(domain);
      return !wanted || !(state.reaches(wanted) || this.#unchecked.has(domain));
    });
  }

  jump(from: BinlogState, to: BinlogState): void {
    this.#read = this.#read.union(to.subtract(from));
  }

  sendsAll(gtids: BinlogState): boolean {
    if (this.#until || this.#noticeDue) return false;
    if (this.#pending.size === 0) return true;
    if (gtids.domains.some((domain) => this.#pending.has(domain))) return false;
    this.#read = this.#read.union(gtids);
    return true;
  }

  sends(gtid: Gtid): boolean {
    this.#read.add(gtid);
    const logged = domainGtidOf(gtid.source, gtid.number);
    const afterStart = this.#isAfterStart(logged);
    this.#skipping = !this.#isWithinUntil(logged) || !afterStart;
    return !this.#skipping;
  }

  #isAfterStart(logged: DomainGtid): boolean {
    const wanted = this.#pending.get(logged.domain);
    if (!wanted) return true;
    if (logged.server !== wanted.server || logged.sequence < wanted.sequence) {
      // Waiting for a GTID that will never come would skip this domain for ever.
      if (logged.sequence >= wanted.sequence && this.#unchecked.has(logged.domain)) {
        throw new DumpRefused(notInBinlog(wanted, true));
      }
      return false;
    }
    if (logged.sequence > wanted.sequence && this.#request.strict) {
      throw new DumpRefused(
        `The binlog on the master is missing the GTID ${formatDomainGtid(wanted)} requested by the slave (even ` +
          'though both a prior and a subsequent sequence number does exist), and GTID strict mode is enabled. ' +
          'Set gtid_slave_pos to a GTID that the binlog has.',
      );
    }
    this.#pending.delete(logged.domain);
    this.#noticeDue = true;
    return logged.sequence > wanted.sequence;
  }

  #isWithinUntil(logged: DomainGtid): boolean {
    if (!this.#until) return true;
    const last = this.#until.get(logged.domain);
    if (!last) return false;
    if (logged.server !== last.server || logged.sequence < last.sequence) return true;
    this.#until.delete(logged.domain);
    return logged.sequence === last.sequence && !this.#request.untilBefore;
  }

  takeNotice(betweenTransactions: boolean): Notice | undefined {
    if (this.#noticeDue && (betweenTransactions || !this.#skipping)) {
      this.#noticeDue = false;
      return { type: EventType.GtidList, body: this.#read.encode(0), final: false };
    }
    if (this.#until?.size !== 0 || !betweenTransactions) return undefined;
    return { type: EventType.GtidList, body: this.#read.encode(UNTIL_REACHED), final: true };
  }

  continuedFrom(state: BinlogState): GtidFilter {
    const position = new Map(state.domains.map((domain) => [domain, state.newestIn(domain)!]));
    for (const [domain, gtid] of this.#request.position) if (!state.reaches(gtid)) position.set(domain, gtid);
    return new ConnectStateFilter({ ...this.#request, position, until: this.#until });
  }
}

function notInBinlog(wanted: DomainGtid, diverged: boolean): string {
  const cause = diverged
    ? ". Since the master's binlog contains GTIDs with higher sequence numbers, it probably means that the slave has " +
      'diverged due to executing extra erroneous transactions'
    : '';
  return (
    `Error: connecting slave requested to start from GTID ${formatDomainGtid(wanted)}, which is not in the master's ` +
    `binlog${cause}. Correct gtid_slave_pos, or restore the replica from a backup of the current master.`
  );
}
