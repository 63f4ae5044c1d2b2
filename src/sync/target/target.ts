import type { SyncJobOptions } from '../options.ts';
import { Session } from '../server/session.ts';
import { checkTargetSettings } from '../server/settings.ts';
import { ConflictResolver } from './conflicts.ts';
import { DdlRunner } from './ddl.ts';
import { RowApplier } from './row-applier.ts';
import { TargetSchema } from './schema.ts';
import { StateStore } from './state.ts';

/** One connection to the target, and everything that works through it. */
export interface Target {
  readonly session: Session;
  readonly state: StateStore;
  readonly schema: TargetSchema;
  readonly rows: RowApplier;
  readonly ddl: DdlRunner;
}

export async function openTarget(job: SyncJobOptions, signal?: AbortSignal): Promise<Target> {
  const session = await Session.open(job.to, job.marker, signal);
  const state = new StateStore(session, job);
  const schema = new TargetSchema(session);
  const rows = new RowApplier(session, schema, new ConflictResolver(session, state, job));
  return { session, state, schema, rows, ddl: new DdlRunner(session, state, job.marker) };
}

/** A process that vanishes without closing its connection keeps the job's lock for this long. */
const IDLE_SECONDS = 60;

/** Readies the session for writing, or refuses. */
export async function prepareForWriting({ session }: Target): Promise<void> {
  await checkTargetSettings(session.server, session.name);
  // Fewer gap locks, so fewer deadlocks with the site's own writers.
  await session.run(['SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED', `SET wait_timeout=${IDLE_SECONDS}`]);
}
