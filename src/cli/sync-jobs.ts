import { rulesFrom } from '../config/consistency.ts';
import type { Config } from '../config/schema.ts';
import type { SyncJobOptions } from '../sync/options.ts';

export function syncJobs({ sync, rules }: Config): SyncJobOptions[] {
  return sync.map((job) => ({
    name: job.name,
    from: job.from,
    copyFrom: job.copy_from,
    to: job.to,
    marker: job.marker,
    rules: job.rules === undefined ? undefined : rulesFrom(rules[job.rules]!),
    transform: job.transform,
    ddl: job.ddl,
    onConflict: job.on_conflict,
    newestColumn: job.newest_column,
    stateDatabase: job.state_database,
  }));
}
