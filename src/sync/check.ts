import { formatPosition } from '../binlog/position.ts';
import { connect, hostAndPort } from '../client/connect.ts';
import { listPassing } from './copy.ts';
import { isRejection, SyncError } from './errors.ts';
import { Mapper } from './mapping.ts';
import type { SyncJobOptions } from './options.ts';
import { Session } from './server/session.ts';
import { checkSourceSettings, checkTargetSettings, currentPosition } from './server/settings.ts';
import { showCreate } from './server/tables.ts';
import { placeOf } from './source/binlog.ts';
import { openTarget, type Target } from './target/target.ts';
import { checkTopology, sourceServerOf } from './topology.ts';
import { tableKey, type TableName } from './values/cells.ts';

export interface JobCheck {
  job: string;
  ok: boolean;
  message: string;
}

/** What would keep each job from starting or soon stop it. It writes nothing. */
export async function checkJobs(jobs: readonly SyncJobOptions[]): Promise<JobCheck[]> {
  const checks: JobCheck[] = [];
  const check = async (job: string, work: () => Promise<string | undefined> | string): Promise<void> => {
    try {
      const message = await work();
      if (message) checks.push({ job, ok: true, message });
    } catch (error) {
      checks.push({ job, ok: false, message: (error as Error).message });
    }
  };
  await check('all jobs', () => {
    checkTopology(jobs);
    return 'no cycle of pairs';
  });
  for (const job of jobs) {
    const closing = new AbortController();
    const { signal } = closing;
    await check(job.name, () => checkSource(job, signal));
    await check(job.name, async () => {
      const mapper = await Mapper.load(job);
      const target = await openTarget(job, signal);
      await check(job.name, () => checkTarget(job, target, signal));
      for (const table of await tablesWritten(job, jobs, mapper, target, signal)) {
        await check(job.name, () => target.schema.refuseUnsafe(table).then(() => undefined));
      }
      await target.session.close();
      return undefined;
    });
    closing.abort();
  }
  return checks;
}

async function checkSource({ from }: SyncJobOptions, signal: AbortSignal): Promise<string> {
  const source = await connect(from, { signal });
  await checkSourceSettings(source, hostAndPort(from));
  await placeOf(from, await currentPosition(source), signal);
  await source.close();
  return `the source ${hostAndPort(from)} logs full rows and markers, and its binlog can be read`;
}

async function checkTarget(job: SyncJobOptions, { session, state }: Target, signal: AbortSignal): Promise<string> {
  await checkTargetSettings(session.server, session.name);
  const { checkpoint, stopped } = await state.read();
  if (stopped) throw new SyncError('SYNC_REJECTED', `The job is stopped. ${stopped.message}`);
  if (checkpoint) await placeOf(job.from, checkpoint.place, signal);
  const start = checkpoint
    ? `resumes at ${formatPosition(checkpoint.place)}`
    : job.copyFrom
      ? 'begins with a copy'
      : 'starts now';
  return `the target ${session.name} logs markers; the job ${start}`;
}

/** The target's tables that the job would write. Without sight of the source's, those that pass under their own names. */
async function tablesWritten(
  job: SyncJobOptions,
  jobs: readonly SyncJobOptions[],
  mapper: Mapper,
  { session }: Target,
  signal: AbortSignal,
): Promise<TableName[]> {
  const source = await Session.open(sourceServerOf(job, jobs), job.marker, signal)
    .then((server) => listPassing(server, mapper).finally(() => server.close()))
    .catch((error: unknown) => {
      if (job.copyFrom && isRejection(error)) throw error;
      return undefined;
    });
  const { tables } = source?.tables.length ? source : await listPassing(session, mapper);
  const written = new Map<string, TableName>();
  for (const table of tables) {
    const name = mapper.name(table) ?? table;
    if (await showCreate(session, name.database, name.table)) written.set(tableKey(name), name);
  }
  return [...written.values()];
}
