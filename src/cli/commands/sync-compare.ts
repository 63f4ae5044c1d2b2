import { ConfigError } from '../../config/config-error.ts';
import { compareJob, type TableComparison } from '../../sync/compare.ts';
import type { SyncJobOptions } from '../../sync/options.ts';
import { sourceServerOf } from '../../sync/topology.ts';
import { Exit } from '../exit-codes.ts';
import { plural, print, printJson } from '../output.ts';

export interface CompareFlags {
  compare?: string | true;
  limit?: string;
  json?: boolean;
}

const DEFAULT_LIMIT = 100;

const differs = ({ problem, differences }: TableComparison): boolean => problem !== undefined || differences.length > 0;

function describe(job: string, result: TableComparison): string[] {
  const { table, problem, differences, truncated, sourceRows, targetRows } = result;
  if (problem) return [`${job}: ${table}: ${problem}`];
  if (differences.length === 0) return [`${job}: ${table}: equal, ${plural(sourceRows, 'row')}`];
  const count = `${truncated ? 'more than ' : ''}${plural(differences.length, 'difference')}`;
  return [
    `${job}: ${table}: ${count} (source ${plural(sourceRows, 'row')}, target ${targetRows})`,
    ...differences.flatMap(({ source, target }) => [
      `  source: ${source ?? '(no row)'}`,
      `  target: ${target ?? '(no row)'}`,
      '',
    ]),
  ];
}

export async function compare(
  chosen: readonly SyncJobOptions[],
  all: readonly SyncJobOptions[],
  flags: CompareFlags,
): Promise<number> {
  const limit = Number(flags.limit ?? DEFAULT_LIMIT);
  if (!Number.isSafeInteger(limit) || limit < 1) throw new ConfigError('--limit must be a whole number above 0');
  const tables: (TableComparison & { job: string })[] = [];
  for (const job of chosen) {
    for await (const result of compareJob(job, sourceServerOf(job, all), limit)) {
      tables.push({ job: job.name, ...result });
      if (!flags.json) print(...describe(job.name, result));
    }
  }
  const equal = !tables.some(differs);
  if (flags.json) printJson({ equal, tables });
  return equal ? Exit.ok : Exit.failed;
}
