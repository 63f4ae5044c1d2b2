import { SyncError } from './errors.ts';
import type { SyncJobOptions } from './options.ts';
import type { Choice, Stop } from './target/state.ts';
import { openTarget, prepareForWriting } from './target/target.ts';

/**
 * Reads why a job is stopped and, given a choice, leaves that in the target for the job to act on.
 * It goes through the target so that it works whether or not the job's process runs, and from any machine.
 */
export async function resolveStop(job: SyncJobOptions, choice: Choice | undefined): Promise<Stop> {
  const target = await openTarget(job);
  try {
    const { stopped } = await target.state.read();
    if (!stopped) throw new SyncError('SYNC_NOT_STOPPED', `The job ${job.name} is not stopped.`);
    if (!choice) return stopped;
    if (choice !== 'retry' && !stopped.at) {
      const problem = `The job ${job.name} did not stop at a transaction: ${stopped.message}`;
      throw new SyncError('SYNC_NOT_STOPPED', `${problem} Remove the cause, then use --retry.`);
    }
    await prepareForWriting(target);
    await target.state.write({ stopped: undefined, decision: { at: stopped.at, choice } });
    return stopped;
  } finally {
    await target.session.close();
  }
}
