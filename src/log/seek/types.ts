/** A question as the user typed it. Exactly one of `time`, `until`, `gtid` and `position` is given. */
export interface SeekRequest {
  /** Where to start so that nothing at or after this time is missed. */
  time?: string | undefined;
  /** Where to stop so that nothing at or after this time is applied. */
  until?: string | undefined;
  /** One GTID: where its transaction starts. */
  gtid?: string | undefined;
  /** `file:offset`: the GTID state there. */
  position?: string | undefined;
  /** For a time that names no zone: an IANA name, UTC or an offset. By default the zone of the process. */
  zone?: string | undefined;
  /** For `position`, when several timelines have a file of that name. By default the newest that has it. */
  timeline?: number | undefined;
}

export interface SeekOptions {
  /** Where replicas reach the relay, for the statement. */
  host: string;
  port: number;
  /** Milliseconds since the epoch, for times such as "10m ago". */
  now?: number;
}

export interface SeekTransaction {
  timeline: number;
  file: string;
  position: number;
  /** Null with gtid_mode OFF. */
  gtid: string | null;
  /** ISO 8601, in the answer's zone. */
  time: string;
}

/** A point between two transactions. Plain JSON. */
export interface SeekResult {
  mode: 'from' | 'until' | 'gtid' | 'position';
  /** The time asked for, as it was understood; null for the other modes. */
  time: string | null;
  zone: string;
  timeline: number;
  file: string;
  position: number;
  /** Everything before the point, as a replica spells its state. */
  gtidState: string;
  /** The first transaction after the point; null at the end of the log. */
  next: SeekTransaction | null;
  /** For `until`: transactions after the point that are older than the time asked for, in log order. */
  stragglers: SeekTransaction[];
  /** There are more stragglers than are listed. */
  moreStragglers: boolean;
  /** Ready to paste into a replica: CHANGE MASTER, or for `until` START REPLICA UNTIL. May be several statements. */
  statement: string;
  /** The same for a replica that follows by GTID; null where the log has no GTIDs. */
  gtidStatement: string | null;
  warnings: string[];
}

/** `SEEK_INVALID`: the question cannot be understood. `SEEK_NOT_FOUND`: the log does not hold the answer. */
export class SeekError extends Error {
  readonly code: 'SEEK_INVALID' | 'SEEK_NOT_FOUND';

  constructor(code: SeekError['code'], message: string) {
    super(message);
    this.code = code;
  }
}
