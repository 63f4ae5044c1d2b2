import { RecentErrors } from '../../admin/recent-errors.ts';
import { startAdmin } from '../../admin/server.ts';
import { ConfigError } from '../../config/config-error.ts';
import type { Config } from '../../config/schema.ts';
import { SyncJob } from '../../sync/job.ts';
import type { SyncJobOptions } from '../../sync/options.ts';
import { checkTopology } from '../../sync/topology.ts';
import { adminSettings } from '../admin-settings.ts';
import { Exit } from '../exit-codes.ts';
import { createLogger } from '../logger.ts';
import { ProgressBar } from '../progress.ts';
import { untilStopped } from '../signals.ts';
import { syncJobs } from '../sync-jobs.ts';
import { type CompareFlags, compare } from './sync-compare.ts';
import { type ResolveFlags, resolve } from './sync-resolve.ts';

const PROGRESS_MS = 200;

export async function run(config: Config, flags: CompareFlags & ResolveFlags): Promise<number> {
  const jobs = syncJobs(config);
  try {
    checkTopology(jobs);
  } catch (error) {
    throw new ConfigError((error as Error).message);
  }
  const named = (name: string): SyncJobOptions => {
    const job = jobs.find((candidate) => candidate.name === name);
    if (!job)
      throw new ConfigError(`there is no job ${name}; the file has ${jobs.map((each) => each.name).join(', ')}`);
    return job;
  };
  if (flags.resolve !== undefined) return resolve(named(flags.resolve), flags);
  if (flags.keep || flags.skip || flags.retry) throw new ConfigError('--keep, --skip and --retry need --resolve <job>');
  if (flags.compare) return compare(flags.compare === true ? jobs : [named(flags.compare)], jobs, flags);
  return runJobs(config, jobs);
}

async function runJobs(config: Config, options: SyncJobOptions[]): Promise<number> {
  const recentErrors = new RecentErrors();
  const logger = createLogger(config, recentErrors);
  const stopped = untilStopped();
  const jobs = options.map((job) => new SyncJob(job, logger));
  const admin = await startAdmin({
    ...adminSettings(config),
    logger,
    recentErrors,
    status: () => ({ role: 'sync', jobs: jobs.map((job) => job.status()) }),
    whyNotReady() {
      const idle = jobs.map((job) => job.status()).find(({ state }) => state === 'connecting' || state === 'stopped');
      return idle && `the job ${idle.name} is ${idle.state}`;
    },
  });
  logger.info({ admin: admin.url }, 'ready');
  const stopping = new AbortController();
  const running = jobs.map((job) => job.run(stopping.signal));
  const progress = showCopyProgress(jobs);
  try {
    logger.info({ signal: await Promise.race([stopped, ...running]) }, 'stopping');
  } finally {
    clearInterval(progress);
    stopping.abort();
    await Promise.allSettled([...running, admin.close()]);
  }
  return Exit.ok;
}

function showCopyProgress(jobs: readonly SyncJob[]): NodeJS.Timeout {
  let bar: ProgressBar | undefined;
  return setInterval(() => {
    const copies = jobs.flatMap((job) => job.status().copy ?? []);
    if (copies.length === 0) {
      bar?.finish();
      bar = undefined;
      return;
    }
    const done = copies.reduce((sum, { rowsDone }) => sum + rowsDone, 0);
    const total = copies.reduce((sum, { rowsEstimated }) => sum + rowsEstimated, 0);
    bar ??= new ProgressBar('copying', (rows) => `${rows.toLocaleString('en')} rows`);
    // The total is only the source's estimate.
    bar.update(done, Math.max(total, done + 1));
  }, PROGRESS_MS);
}
