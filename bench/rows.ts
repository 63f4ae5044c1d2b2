import { archiveRows } from './archive.ts';
import { catchUpRows, shapeRows } from './catch-up-rows.ts';
import { ingestRows, semiSyncRow } from './ingest-rows.ts';
import { liveRows } from './live-rows.ts';
import type { BenchRow } from './row.ts';
import { storeRows } from './store-rows.ts';
import { switchRow } from './switch-row.ts';
import { syncRows } from './sync.ts';

/** In the order in which they run. Live rows add to the shared site's log, so they come after those that read it. */
export const ROWS: BenchRow[] = [
  ...catchUpRows,
  ...archiveRows,
  ...ingestRows,
  ...liveRows,
  ...shapeRows,
  semiSyncRow,
  switchRow,
  ...storeRows,
  ...syncRows,
];
