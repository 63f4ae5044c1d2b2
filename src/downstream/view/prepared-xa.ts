import { setImmediate } from 'node:timers/promises';
import type { Log } from '../../log/log.ts';
import type { LogFile } from '../../log/log-file.ts';
import { Filter } from './filter.ts';
import type { FilterState } from './filter-state.ts';
import { boundariesUpTo, scan } from './scan.ts';
import type { Stretch } from './stretch.ts';
import type { View } from './view.ts';

/** MySQL never compresses these statements. */
const XA_ENDINGS = ['XA COMMIT ', 'XA ROLLBACK '].map((text) => Buffer.from(text));

/**
 * The state, with what the stretch needs to know of XA transactions that were prepared before the reader started:
 * one that arrived as an ordinary empty transaction cannot be committed. MariaDB's are always sent.
 */
export async function withPreparedXa(
  view: View,
  log: Log,
  file: LogFile,
  stretch: Stretch,
  state: FilterState,
): Promise<FilterState> {
  if (view.flavor.name === 'mariadb' || !XA_ENDINGS.some((ending) => stretch.bytes.includes(ending))) return state;
  const trial = new Filter(view, stretch, state);
  for (const _ of trial.pieces()) await setImmediate();

  const missing = trial.unknownXids;
  if (missing.size === 0) return state;
  const prepared = new Map(state.prepared);
  for await (const earlier of statesBefore(view, log, file, stretch.offset)) {
    for (const [xid, wasSent] of earlier.prepared) if (missing.delete(xid)) prepared.set(xid, wasSent);
    if (missing.size === 0) break;
  }
  return { ...state, prepared };
}

/** What each run of whole transactions leaves behind, from `offset` back to the start of the log. */
async function* statesBefore(view: View, log: Log, file: LogFile, offset: number): AsyncGenerator<FilterState, void> {
  const { files } = log;
  for (const earlier of files.slice(0, files.indexOf(file) + 1).toReversed()) {
    let end = earlier === file ? offset : earlier.size;
    for (const start of await boundariesUpTo(earlier, end)) {
      yield await scan(view, earlier, start, end);
      end = start;
    }
  }
}
