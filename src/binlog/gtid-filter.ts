import type { Gtid, GtidState, Origin } from './gtid.ts';

/** A dump that can never be served. The reader gets error 1236 with this message. */
export class DumpRefused extends Error {
  readonly code = 'DUMP_REFUSED';
}

/**
 * A dump without the statements that must precede it, from what may be a MariaDB replica. If its link breaks between two
 * of them, it carries on in a new session that lacks the earlier ones; told to reconnect, it sends them all again.
 */
export class SetUpLost extends Error {
  readonly code = 'SET_UP_LOST';
}

/** The reader names transactions that the log lacks. `diverged`: the log has already gone past them. */
export interface UnknownGtids {
  diverged: boolean;
  /** The refusal, for when the master rules out that they are still to come. */
  message: string;
}

/** An event that a master makes up to tell a GTID reader how far it has read. */
export interface Notice {
  type: number;
  body: Buffer;
  /** The dump ends after it. */
  final: boolean;
}

/** Decides, as that flavour's master would, where one GTID reader starts and which transactions it is sent. */
export interface GtidFilter {
  /** What the reader said that it has. */
  readonly held: GtidState;
  /** Whether a run of skipped transactions is reported by a heartbeat. */
  readonly heartbeatAfterSkip: boolean;

  /** Whether the reader needs nothing from before a point whose state is `state`. */
  covers(state: GtidState): boolean;
  /** Whether `covers` notices when transactions between the reader and that point are missing from the binlog. */
  readonly seesHoles: boolean;
  /** `masters`: the servers whose binlogs the log mirrors or mirrored. */
  unknownTo(log: GtidState, masters: readonly Origin[]): UnknownGtids | undefined;
  /** After `unknownTo`: whether the reader names a domain that has since been deleted, and this file has more of it. */
  isBehindInDeletedDomain(file: { readonly endState: GtidState }): boolean;
  /** The reader's GTIDs that the log went past without, before `master` came back at `state` and hid that. */
  strandedAt(state: GtidState, master: Origin): string;
  /** The refusal for a reader that does not cover the start of the oldest file. */
  purgedMessage(oldest: GtidState): string;

  /** The stream opens at the start of a file whose state is `state` and whose first transaction is `first`. */
  startAt(state: GtidState, first: Gtid | undefined): void;
  /** Whether the next format description must hide that the server had just started. */
  readonly hidesServerStart: boolean;
  /** Whether the reader would be sent nothing between here and a point whose state is `state`. */
  canJumpTo(state: GtidState): boolean;
  jump(from: GtidState, to: GtidState): void;

  /** True while a certain transaction is awaited, to start after or to stop at. */
  readonly awaitsGtid: boolean;
  /** True when these transactions would all be sent with no notice, so that nobody need look at each. */
  sendsAll(gtids: GtidState, anonymous: boolean): boolean;
  /** Whether to send the transaction that `gtid` opens. May throw DumpRefused. */
  sends(gtid: Gtid): boolean;
  /** Asked after each event that is sent and after each skipped transaction. */
  takeNotice(betweenTransactions: boolean): Notice | undefined;

  /** The filter for another server's log, once this one has been read up to `state`. */
  continuedFrom(state: GtidState): GtidFilter;
}
