import { formatPosition } from '../../binlog/position.ts';
import { ConfigError } from '../../config/config-error.ts';
import type { SyncJobOptions } from '../../sync/options.ts';
import { resolveStop } from '../../sync/resolve.ts';
import type { Choice } from '../../sync/target/state.ts';
import { Exit } from '../exit-codes.ts';
import { print, printJson } from '../output.ts';

export interface ResolveFlags {
  resolve?: string;
  keep?: string;
  skip?: boolean;
  retry?: boolean;
  json?: boolean;
}

const EFFECTS: Readonly<Record<Choice, string>> = {
  source: "apply the transaction, and let the source's rows replace those in conflict",
  target: "apply the transaction, but keep the target's rows where they conflict",
  skip: 'leave out the whole transaction',
  retry: 'try again',
};

function choiceOf({ keep, skip, retry }: ResolveFlags): Choice | undefined {
  if ([keep, skip, retry].filter(Boolean).length > 1)
    throw new ConfigError('give only one of --keep, --skip and --retry');
  if (keep === undefined) return skip ? 'skip' : retry ? 'retry' : undefined;
  if (keep === 'source' || keep === 'target') return keep;
  throw new ConfigError('--keep must be source or target');
}

export async function resolve(job: SyncJobOptions, flags: ResolveFlags): Promise<number> {
  const choice = choiceOf(flags);
  const stop = await resolveStop(job, choice);
  if (flags.json) {
    printJson({ job: job.name, ...stop, choice });
    return Exit.ok;
  }
  print(
    `${job.name} stopped${stop.at ? ` at ${formatPosition(stop.at)}` : ''}. ${stop.message}`,
    ...stop.details.map((line) => `  ${line}`),
    '',
  );
  if (choice) print(`The job will ${EFFECTS[choice]}.`);
  else {
    const conflict = stop.code === 'SYNC_CONFLICT';
    print(
      'Run this command again with one of:',
      ...(conflict ? [`  --keep source  ${EFFECTS.source}`, `  --keep target  ${EFFECTS.target}`] : []),
      ...(stop.at ? [`  --skip         ${EFFECTS.skip}`] : []),
      `  --retry        ${EFFECTS.retry}, once you have removed the cause`,
    );
  }
  return Exit.ok;
}
