import { excerpt, type Gtid, type Origin } from '../gtid.ts';
import { DumpRefused, type GtidFilter, type UnknownGtids } from '../gtid-filter.ts';
import type { GtidSet } from './gtid-set.ts';

const SHOWN_LENGTH = 200;

/** MySQL's auto-positioning: send every transaction that is not in the reader's set. */
export class AutoPositionFilter implements GtidFilter {
  readonly held: GtidSet;
  readonly heartbeatAfterSkip = true;
  readonly awaitsGtid = false;
  readonly seesHoles = true;
  hidesServerStart = false;

  constructor(held: GtidSet) {
    this.held = held;
  }

  covers(state: GtidSet): boolean {
    return this.held.contains(state);
  }

  unknownTo(log: GtidSet, masters: readonly Origin[]): UnknownGtids | undefined {
    const unknown = this.held.issuedBy(masters).subtract(log);
    if (unknown.isEmpty) return undefined;
    const message =
      `Replica has more GTIDs than the source has: ${excerpt(unknown.toString(), SHOWN_LENGTH)} are in no binlog of ` +
      'the source or this relay. Restore the replica from a backup of the current source.';
    return { diverged: false, message };
  }

  isBehindInDeletedDomain(): boolean {
    return false;
  }

  /** Later GTIDs hide no earlier ones in a set, so `unknownTo` finds them. */
  strandedAt(): string {
    return '';
  }

  purgedMessage(oldest: GtidSet): string {
    const missing = excerpt(oldest.subtract(this.held).toString(), SHOWN_LENGTH);
    return (
      'Cannot replicate because the source purged required binary logs. Point the replica at a server that still ' +
      `has them, or restore it from a newer backup. The missing transactions are ${missing}.`
    );
  }

  startAt(_state: GtidSet, first: Gtid | undefined): void {
    this.hidesServerStart = first !== undefined && this.held.has(first);
  }

  canJumpTo(state: GtidSet): boolean {
    return this.covers(state);
  }

  jump(): void {}

  sendsAll(gtids: GtidSet, anonymous: boolean): boolean {
    return !anonymous && !this.held.overlaps(gtids);
  }

  sends(gtid: Gtid): boolean {
    if (gtid.source !== '') return !this.held.has(gtid);
    throw new DumpRefused(
      'Cannot replicate anonymous transaction when AUTO_POSITION = 1. Replicate by file and position until the ' +
        'replica is past the transactions that were logged without GTIDs.',
    );
  }

  takeNotice(): undefined {
    return undefined;
  }

  continuedFrom(state: GtidSet): GtidFilter {
    return new AutoPositionFilter(this.held.union(state));
  }
}
