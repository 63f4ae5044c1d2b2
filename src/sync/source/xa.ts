import type { ChecksumLength } from '../../binlog/checksum.ts';
import { EVENT_HEADER_LENGTH, EventType, eventType } from '../../binlog/event.ts';
import { comparePositions, type Position } from '../../binlog/position.ts';
import { connect, type SourceAddress } from '../../client/connect.ts';
import type { Place } from '../change.ts';
import { SyncError } from '../errors.ts';
import { type GroupEvent, readGroups } from './binlog.ts';
import { readControl } from './transaction.ts';

const MARIADB_XA_PREPARE = 0x40;
/** Of all prepared transactions together. Those beyond it are read again from the source when they commit. */
const MOST_HELD_BYTES = 8 * 1024 * 1024;

export type HeldEvent = Pick<GroupEvent, 'event' | 'checksumLength'>;

export function opensXa(event: Buffer, checksumLength: ChecksumLength): boolean {
  if (eventType(event) === EventType.MariadbGtid) return (event[EVENT_HEADER_LENGTH + 12]! & MARIADB_XA_PREPARE) !== 0;
  return readControl(event, checksumLength)?.verb === 'XA START';
}

/** The group of events up to XA PREPARE, whose changes wait for the commit. */
export class XaBranch {
  readonly start: Place;
  id = '';
  /** Undefined while it is open, and if it was rolled back without being prepared. */
  outcome: 'prepared' | 'committed' | undefined;
  events: HeldEvent[] | undefined = [];
  bytes = 0;
  readonly #room: number;

  constructor(start: Place, room: number) {
    this.start = start;
    this.#room = room;
  }

  take(event: Buffer, checksumLength: ChecksumLength): void {
    const control = readControl(event, checksumLength);
    if (control?.verb === 'XA END') this.id = control.rest;
    // Its first byte is set by XA COMMIT ... ONE PHASE.
    if (eventType(event) === EventType.XaPrepare) this.outcome = event[EVENT_HEADER_LENGTH] ? 'committed' : 'prepared';
    if (!this.events) return;
    this.events.push({ event: Buffer.from(event), checksumLength });
    this.bytes += event.length;
    if (this.bytes > this.#room) [this.events, this.bytes] = [undefined, 0];
  }
}

/** The XA transactions that are prepared and undecided. */
export class PendingXa {
  /** Replaced, never changed, since checkpoints share it. */
  places: Readonly<Record<string, Place>>;
  readonly #held = new Map<string, XaBranch>();
  readonly #source: SourceAddress;
  readonly #signal: AbortSignal;

  constructor(places: Readonly<Record<string, Place>>, source: SourceAddress, signal: AbortSignal) {
    this.places = places;
    this.#source = source;
    this.#signal = signal;
  }

  open(start: Place): XaBranch {
    return new XaBranch(start, MOST_HELD_BYTES - [...this.#held.values()].reduce((sum, { bytes }) => sum + bytes, 0));
  }

  add(branch: XaBranch): void {
    this.places = { ...this.places, [branch.id]: branch.start };
    this.#held.set(branch.id, branch);
  }

  remove(id: string): void {
    const { [id]: _decided, ...others } = this.places;
    this.places = others;
    this.#held.delete(id);
  }

  /** The events of the transaction that commits at `commit`. */
  async *eventsOf(id: string, commit: Position): AsyncGenerator<HeldEvent> {
    const held = this.#held.get(id)?.events;
    if (held) return yield* held;
    for await (const events of readGroups(this.#source, this.places[id] ?? (await this.#find(id, commit)), {
      signal: this.#signal,
    })) {
      for (const event of events) {
        if (!event.between) yield event;
        if (event.closes) return;
      }
    }
    throw new SyncError('SYNC_SOURCE_CHANGED', `The source's binlog ends inside the XA transaction ${id}.`);
  }

  /** Searches backwards for a transaction that was prepared before the job first started. */
  async #find(id: string, commit: Position): Promise<Place> {
    const server = await connect(this.#source, { signal: this.#signal });
    const files = await server.query<{ Log_name: string }>('SHOW BINARY LOGS').finally(() => server.close());
    const starts = files.map(({ Log_name: file }) => ({ file, offset: 4 }));
    for (const start of starts.filter((start) => comparePositions(start, commit) < 0).reverse()) {
      const found = await this.#findInFile(id, start, commit);
      if (found) return found;
    }
    throw new SyncError(
      'SYNC_UNSAFE_EVENT',
      `The XA transaction ${id} commits, but the source no longer has its changes.`,
    );
  }

  async #findInFile(id: string, from: Position, commit: Position): Promise<Place | undefined> {
    let group: Place | undefined;
    let found: Place | undefined;
    for await (const events of readGroups(this.#source, from, { signal: this.#signal })) {
      for (const { event, checksumLength, opens } of events) {
        if (opens && (opens.file !== from.file || comparePositions(opens, commit) >= 0)) return found;
        group = opens ?? group;
        const control = readControl(event, checksumLength);
        if (control?.verb === 'XA END' && control.rest === id) found = group;
      }
    }
    return found;
  }
}
