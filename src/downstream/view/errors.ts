import { DumpRefused } from '../../binlog/gtid-filter.ts';
import { formatPosition, type Position } from '../../binlog/position.ts';

/** A transaction that a view cannot filter. Like any refusal, it stops the reader with error 1236. */
export class TransactionRefused extends DumpRefused {
  /** Empty for a transaction without a GTID. */
  readonly gtid: string;
  readonly position: Position;
  readonly reason: string;

  constructor(view: string, gtid: string, position: Position, reason: string) {
    super(
      `The view "${view}" cannot filter transaction ${gtid && `${gtid} `}at ${formatPosition(position)}: ` +
        `${reason}. Make its change on the reader by hand, if it needs it, and start the reader after it.`,
    );
    this.gtid = gtid;
    this.position = position;
    this.reason = reason;
  }
}

/** An XA transaction ends that was prepared before the filter started. Filter again, with a state that knows it. */
export class UnknownXa extends Error {
  readonly xid: string;

  constructor(xid: string) {
    super('an XA transaction was prepared before the filter started');
    this.xid = xid;
  }
}

/** The triggers and SQL views at some point of the log are not known yet. Read up to there, and filter again. */
export class IndexBehind extends Error {}

export class NoSuchHold extends Error {
  readonly code = 'NO_SUCH_HOLD';
}
