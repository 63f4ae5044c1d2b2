import type { ChecksumLength } from './checksum.ts';
import { queryTextAt } from './control-events.ts';
import { EventType, eventLength, eventTimestamp, eventType } from './event.ts';
import type { Flavor } from './flavor.ts';
import { Gtid } from './gtid.ts';

/** What an event is to the transaction around it. */
export const Step = { Outside: 0, Opens: 1, Inside: 2, Closes: 3 } as const;
export type Step = (typeof Step)[keyof typeof Step];

const BETWEEN = 0;
const OPENED = 1;
const TRANSACTION = 2;

export function opensTransaction(type: number): boolean {
  return (
    type === EventType.MariadbGtid ||
    type === EventType.Gtid ||
    type === EventType.AnonymousGtid ||
    type === EventType.TaggedGtid
  );
}

function textStartsWith(bytes: Buffer, at: number, end: number, prefix: string): boolean {
  if (end - at < prefix.length) return false;
  for (let i = 0; i < prefix.length; i++) if (bytes[at + i] !== prefix.charCodeAt(i)) return false;
  return true;
}

function textIs(bytes: Buffer, at: number, end: number, text: string): boolean {
  return end - at === text.length && textStartsWith(bytes, at, end, text);
}

/**
 * Finds transaction boundaries in either flavour:
 *
 *     group = GTID context* (statement | payload | incident | [BEGIN | XA START] event* end)
 *     end   = Xid | XA_prepare | COMMIT | ROLLBACK | XA ROLLBACK
 *
 * MariaDB has no BEGIN: its GTID event says which form follows. Unknown event types change nothing.
 */
export class GroupTracker {
  /** The open transaction, or the one that has just closed. Overwritten by the next. */
  readonly gtid: Gtid = new Gtid();
  /** Set from each file's format description. */
  checksumLength: ChecksumLength;
  readonly #flavor: Flavor;
  #phase: number = BETWEEN;

  constructor(flavor: Flavor, checksumLength: ChecksumLength = 0) {
    this.#flavor = flavor;
    this.checksumLength = checksumLength;
  }

  get between(): boolean {
    return this.#phase === BETWEEN;
  }

  reset(): void {
    this.#phase = BETWEEN;
  }

  /** Takes the event at `at`. Of a large event the first 128 KiB are enough. */
  step(bytes: Buffer, at: number): Step {
    const type = eventType(bytes, at);
    if (opensTransaction(type)) {
      this.#flavor.readGtid(bytes, at, this.checksumLength, this.gtid);
      this.#phase = this.gtid.opensTransaction ? TRANSACTION : OPENED;
      return Step.Opens;
    }
    switch (type) {
      case EventType.Query:
        return this.#stepQuery(bytes, at);
      case EventType.Xid:
      case EventType.XaPrepare:
        return this.#close();
      case EventType.CompressedQuery:
      case EventType.TransactionPayload:
      case EventType.Incident:
        return this.#phase === TRANSACTION ? Step.Inside : this.#close();
      case EventType.Rotate:
      case EventType.Stop:
        this.#phase = BETWEEN;
        return Step.Outside;
      default:
        return this.#phase === BETWEEN ? Step.Outside : Step.Inside;
    }
  }

  #close(): Step {
    if (this.#phase === BETWEEN) return Step.Outside;
    this.#phase = BETWEEN;
    return Step.Closes;
  }

  #stepQuery(bytes: Buffer, at: number): Step {
    const text = queryTextAt(bytes, at);
    const end = at + eventLength(bytes, at) - this.checksumLength;
    if (this.#phase === TRANSACTION) {
      const ends =
        textIs(bytes, text, end, 'COMMIT') ||
        textIs(bytes, text, end, 'ROLLBACK') ||
        textStartsWith(bytes, text, end, 'XA ROLLBACK ');
      return ends ? this.#close() : Step.Inside;
    }
    if (!textIs(bytes, text, end, 'BEGIN') && !textStartsWith(bytes, text, end, 'XA START ')) return this.#close();

    const hasGtidEvent = this.#phase === OPENED;
    this.#phase = TRANSACTION;
    if (hasGtidEvent) return Step.Inside;
    this.gtid.source = '';
    this.gtid.time = eventTimestamp(bytes, at) * 1000;
    return Step.Opens;
  }
}
