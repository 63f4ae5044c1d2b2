import { EventType, eventType } from '../../binlog/event.ts';
import type { Gtid, GtidState } from '../../binlog/gtid.ts';
import type { GtidFilter, Notice } from '../../binlog/gtid-filter.ts';
import { type GroupTracker, opensTransaction, Step } from '../../binlog/groups.ts';
import type { LogFile } from '../../log/log-file.ts';
import { type FramedBlock, isOmitted, Omit } from './framed-block.ts';

/** What a GTID reader is sent of a block, in order. */
export type Selection =
  | { kind: 'units'; from: number; to: number }
  | { kind: 'heartbeat'; offset: number }
  | { kind: 'notice'; offset: number; notice: Notice };

/** The transactions that open in a block, worked out once for all readers. */
interface BlockGtids {
  gtids: GtidState;
  first: Gtid | undefined;
  anonymous: boolean;
  units: number;
  tracker: GroupTracker;
}

const gtidsByBlock = new WeakMap<FramedBlock, BlockGtids>();

export function gtidsIn(file: LogFile, block: FramedBlock): BlockGtids {
  let found = gtidsByBlock.get(block);
  if (!found) {
    const { flavor } = file.timeline;
    const tracker = file.newTracker();
    found = { gtids: flavor.parseState(''), first: undefined, anonymous: false, units: 0, tracker };
    gtidsByBlock.set(block, found);
  }
  const { tracker } = found;
  for (; block.startsEvent && found.units < block.count; found.units++) {
    const at = block.eventAt(found.units);
    if (!opensTransaction(eventType(block.bytes, at))) continue;
    tracker.step(block.bytes, at);
    found.gtids.add(tracker.gtid);
    found.first ??= tracker.gtid.copy();
    found.anonymous ||= tracker.gtid.source === '';
  }
  return found;
}

/** Applies one reader's GTID filter to the blocks of one file. */
export class GtidWalk {
  /** Transactions have been skipped since the reader last heard where the stream is. */
  owesHeartbeat = false;
  /** The last selection ended in skipped transactions, so there may be more to jump over. */
  isSkipping = false;
  readonly #filter: GtidFilter;
  readonly #file: LogFile;
  readonly #tracker: GroupTracker;
  readonly #omit: number;
  #skipsGroup = false;
  #omitsEvent = false;

  constructor(filter: GtidFilter, file: LogFile, omit: number) {
    this.#omit = omit;
    this.#filter = filter;
    this.#file = file;
    this.#tracker = file.newTracker();
  }

  /**
   * What may be left out of the blocks given to this walk. The awaited GTID may be that of a transaction marked with
   * skip_replication, so until it has come the walk must see those, and leaves them out itself.
   */
  get blockOmit(): number {
    return this.#filter.awaitsGtid || this.#skipsGroup ? this.#omit & ~Omit.SkipReplication : this.#omit;
  }

  /** True when the block can be sent as it is, which is so for all but the first few. */
  passes(block: FramedBlock): boolean {
    if (this.#skipsGroup || this.owesHeartbeat || this.blockOmit !== this.#omit) return false;
    const { gtids, anonymous } = gtidsIn(this.#file, block);
    if (!this.#filter.sendsAll(gtids, anonymous)) return false;
    this.#tracker.reset();
    this.isSkipping = false;
    return true;
  }

  /** The reader has skipped ahead to a point between transactions. */
  jumped(): void {
    this.#tracker.reset();
    this.#skipsGroup = false;
    this.owesHeartbeat = this.#filter.heartbeatAfterSkip;
  }

  /** Throws DumpRefused, after giving what comes before the cause. */
  *select(block: FramedBlock, from: number, to: number): Generator<Selection> {
    const [filter, tracker] = [this.#filter, this.#tracker];
    let runStart = from;
    for (let unit = from; unit < to; unit++) {
      const at = block.eventAt(unit);
      if (block.startsEvent && tracker.step(block.bytes, at) === Step.Opens) {
        try {
          this.#skipsGroup = !filter.sends(tracker.gtid);
        } catch (error) {
          yield { kind: 'units', from: runStart, to: unit };
          throw error;
        }
      }
      // MySQL skips up to the next transaction or Rotate, which takes in a Stop event.
      const isSkippedStop = this.owesHeartbeat && block.startsEvent && eventType(block.bytes, at) === EventType.Stop;
      const isSkipped = this.#skipsGroup || isSkippedStop;
      if (block.startsEvent) this.#omitsEvent = isOmitted(block.bytes, at, this.#omit);
      if (isSkipped || this.#omitsEvent) {
        if (runStart < unit) yield { kind: 'units', from: runStart, to: unit };
        runStart = unit + 1;
      }
      if (isSkipped) {
        this.owesHeartbeat = filter.heartbeatAfterSkip;
        this.isSkipping = true;
      } else if (this.owesHeartbeat) {
        this.owesHeartbeat = false;
        yield { kind: 'heartbeat', offset: block.endOf(unit - 1) };
      }
      if (!block.endsEvent) continue;
      if (tracker.between) this.#skipsGroup = false;
      else if (!this.#skipsGroup) this.isSkipping = false;

      if (block.startsEvent && eventType(block.bytes, at) === EventType.StartEncryption) continue;
      for (let notice = filter.takeNotice(tracker.between); notice; notice = filter.takeNotice(tracker.between)) {
        yield { kind: 'units', from: runStart, to: unit + 1 };
        runStart = unit + 1;
        yield { kind: 'notice', offset: block.endOf(unit), notice };
        if (notice.final) return;
      }
    }
    yield { kind: 'units', from: runStart, to };
  }
}
