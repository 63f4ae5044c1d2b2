import { formatPosition } from '../../binlog/position.ts';
import { ConfigError } from '../../config/config-error.ts';
import type { Config } from '../../config/schema.ts';
import { type ArchiveReport, verifyArchive } from '../../log/archive/upkeep.ts';
import type { Log } from '../../log/log.ts';
import { type VerifyReport, verifyLog } from '../../log/verify.ts';
import type { SourceComparison } from '../compare-with-source.ts';
import { Exit } from '../exit-codes.ts';
import { createLogger } from '../logger.ts';
import { formatBytes, plural, print, printJson } from '../output.ts';
import { withProgress } from '../progress.ts';
import { withStoredLog } from '../storage.ts';

interface Verification {
  log: VerifyReport;
  archive?: ArchiveReport;
  source?: SourceComparison;
}

export async function run(config: Config, flags: { againstSource?: boolean; json?: boolean }): Promise<number> {
  if (flags.againstSource && config.source.url.length === 0)
    throw new ConfigError('--against-source needs --source or --config');
  const found = await withStoredLog<Verification>(config, createLogger(config), async (log, archive) => ({
    log: await withProgress('Verifying', (onProgress) => verifyLog(log, { onProgress })),
    archive:
      archive && (await withProgress('Verifying the archive', (onProgress) => verifyArchive(archive, onProgress))),
    source: flags.againstSource ? await compare(config, log) : undefined,
  }));
  const problems = listProblems(found);
  if (flags.json) printJson({ ok: problems.length === 0, ...found });
  else
    print(
      ...summarize(found),
      ...problems,
      problems.length > 0 ? `${plural(problems.length, 'problem')} found.` : 'No problems found.',
    );
  return problems.length > 0 ? Exit.failed : Exit.ok;
}

async function compare(config: Config, log: Log): Promise<SourceComparison> {
  const { compareWithSource } = await import('../compare-with-source.ts');
  return withProgress('Comparing', (onProgress) => compareWithSource(config, log, onProgress));
}

function summarize({ log, archive, source }: Verification): string[] {
  const amount = ({ files, bytes }: { files: number; bytes: number }): string =>
    `${plural(files, 'file')}, ${formatBytes(bytes)}`;
  const lines = [`Stored: ${amount(log)}, ${plural(log.transactions, 'transaction')}.`];
  if (archive) lines.push(`Archived in ${archive.url}: ${amount(archive)}.`);
  else if (log.archivedFiles > 0)
    lines.push(`Not read: ${plural(log.archivedFiles, 'archived file')}; give --archive.`);
  if (source) lines.push(`Equal to ${source.source}: ${amount(source)}.`);
  if (source?.notOnSource)
    lines.push(`Not compared: ${plural(source.notOnSource, 'file')} that the source does not have.`);
  return lines;
}

function listProblems({ log, archive, source }: Verification): string[] {
  return [
    ...log.problems.map(
      ({ timeline, file, offset, message, remedy }) =>
        `${formatPosition({ file, offset })} (timeline ${timeline}): ${message}\n  ${remedy}`,
    ),
    ...(archive?.problems ?? []),
    ...(source?.differences ?? []).map(
      ({ file, offset, message }) => `${formatPosition({ file, offset })}: ${message}`,
    ),
  ];
}
