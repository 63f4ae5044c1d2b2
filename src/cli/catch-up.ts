import type { Logger } from 'pino';
import type { UpstreamStatus } from '../upstream/status.ts';
import { formatBytes, formatDuration } from './output.ts';
import { describeProgress } from './progress.ts';

const INTERVAL_MS = 2000;
/** A catch-up of hours should not fill the log: after the first few reports, only every so many are made. */
const SPARSE = 5;

/** Logs the progress through a backlog, with the time left. Gives the function that ends the reporting. */
export function reportCatchUp(status: () => UpstreamStatus, logger: Logger): () => void {
  let ticks = 0;
  let last = { total: 0, since: 0 };
  const timer = setInterval(() => {
    const { catchUp, connectedAt, state } = status();
    if (state !== 'streaming' || connectedAt === null) return;
    if (catchUp) {
      const { doneBytes, totalBytes } = catchUp;
      const rate = (1000 * doneBytes) / Math.max(1, Date.now() - connectedAt);
      last = { total: totalBytes, since: connectedAt };
      if (ticks++ < SPARSE || ticks % SPARSE === 0)
        logger.info(`Catching up: ${describeProgress(doneBytes, totalBytes, rate)}`);
    } else if (ticks > 0) {
      ticks = 0;
      logger.info(`Caught up: ${formatBytes(last.total)} in about ${formatDuration(Date.now() - last.since)}`);
    }
  }, INTERVAL_MS);
  return () => clearInterval(timer);
}
