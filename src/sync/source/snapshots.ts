import { comparePositions, type Position } from '../../binlog/position.ts';
import type { ObjectName } from '../change.ts';
import type { CopyRecord } from '../target/state.ts';
import { tableKey } from '../values/cells.ts';

/** Where in the binlog each table's first copy was taken. */
export class Snapshots {
  readonly #positions = new Map<string, Position>();
  readonly #records: readonly CopyRecord[];
  #latest: Position | undefined;

  constructor(records: readonly CopyRecord[]) {
    this.#records = records;
    for (const record of records) {
      if (!record.snapshot) continue;
      this.#positions.set(tableKey(record), record.snapshot);
      if (!this.#latest || comparePositions(record.snapshot, this.#latest) > 0) this.#latest = record.snapshot;
    }
  }

  /** Whether the copy of the object already holds the transaction that begins at `start`. */
  cover(object: ObjectName, start: Position): boolean {
    if (!this.#latest || !(comparePositions(start, this.#latest) < 0)) return false;
    const snapshot = this.#positions.get(tableKey(object));
    return snapshot !== undefined && comparePositions(start, snapshot) < 0;
  }

  /** Whether a table of the database was copied as it was after the transaction that begins at `start`. */
  coverTableOf(database: string, start: Position): boolean {
    return this.#records.some((record) => record.database === database && !record.gone && this.cover(record, start));
  }
}
