import { hostAndPort, type SourceAddress } from '../client/source-url.ts';
import { SyncError } from './errors.ts';
import { OPPOSITE_POLICY, type SyncJobOptions } from './options.ts';

const siteOf = (address: SourceAddress): string =>
  hostAndPort(address)
    .toLowerCase()
    .replace(/^localhost:/, '127.0.0.1:');

const invalid = (problem: string): SyncError => new SyncError('SYNC_CONFIG_INVALID', problem);

/** The job that runs the same pair in the other direction. */
function partnerOf(job: SyncJobOptions, jobs: readonly SyncJobOptions[]): SyncJobOptions | undefined {
  return jobs.find((other) => other !== job && other.marker === job.marker);
}

/** Where the tables behind a job's `from`, which may be a relay, can be read. */
export function sourceServerOf(job: SyncJobOptions, jobs: readonly SyncJobOptions[]): SourceAddress {
  return job.copyFrom ?? partnerOf(job, jobs)?.to ?? job.from;
}

/** Refuses jobs that would loop or never converge, as far as one file shows it. The rest is caught while they run. */
export function checkTopology(jobs: readonly SyncJobOptions[]): void {
  if (jobs.length === 0) throw invalid('There are no jobs. Give --config a file with a [[sync]] section.');
  const pairs = new Map<string, SyncJobOptions[]>();
  for (const job of jobs) {
    if (jobs.some((other) => other !== job && other.name === job.name))
      throw invalid(`Two jobs are named ${job.name}.`);
    if ((job.onConflict === 'newest') !== (job.newestColumn !== undefined)) {
      throw invalid(`The job ${job.name} needs on_conflict = "newest" and newest_column together, or neither.`);
    }
    pairs.set(job.marker, [...(pairs.get(job.marker) ?? []), job]);
  }
  for (const pair of pairs.values()) checkPair(pair);
  refuseCycles(
    jobs,
    [...pairs.values()].flatMap((pair) => pair.slice(0, 1)),
  );
}

function checkPair([one, other, third]: SyncJobOptions[]): void {
  if (!one || !other) return;
  const origin = (job: SyncJobOptions): string => siteOf(job.copyFrom ?? job.from);
  const continues = (a: SyncJobOptions, b: SyncJobOptions): boolean => siteOf(a.to) === origin(b);
  const twoSites = siteOf(one.to) !== siteOf(other.to) && origin(one) !== origin(other);
  const knownChain = continues(one, other) !== continues(other, one) && one.copyFrom && other.copyFrom;
  if (third || !twoSites || knownChain) {
    const problem = `The jobs ${one.name} and ${(third ?? other).name} share the marker ${one.marker}`;
    throw invalid(`${problem} but are not the two directions of one pair. Give each pair of sites its own marker.`);
  }
  const wanted = OPPOSITE_POLICY[one.onConflict];
  if (other.onConflict !== wanted) {
    const problem = `The job ${one.name} has on_conflict = "${one.onConflict}"`;
    throw invalid(`${problem}, so ${other.name} needs "${wanted}" for the sides to converge.`);
  }
}

function refuseCycles(jobs: readonly SyncJobOptions[], pairs: readonly SyncJobOptions[]): void {
  // A relay stands for its server wherever some job shows which that is.
  const behind = new Map(jobs.map((job) => [siteOf(job.from), siteOf(job.from)]));
  for (const job of jobs) {
    const server = sourceServerOf(job, jobs);
    if (server !== job.from) behind.set(siteOf(job.from), siteOf(server));
  }
  const joined = new Map<string, string>();
  const root = (site: string): string => (joined.has(site) ? root(joined.get(site) ?? site) : site);
  for (const job of pairs) {
    const [from, to] = [behind.get(siteOf(job.from)) ?? '', siteOf(job.to)];
    if (from === to) continue;
    if (root(from) === root(to)) {
      const problem = `The job ${job.name} (marker ${job.marker}) closes a cycle: other pairs already join ${from} and ${to}.`;
      throw new SyncError('SYNC_CYCLE', `${problem} Remove a pair, or give the two directions of one the same marker.`);
    }
    joined.set(root(from), root(to));
  }
}
