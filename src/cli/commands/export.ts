import { FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import type { Config } from '../../config/schema.ts';
import { type ExportedFile, type ExportRange, exportFiles } from '../../log/archive/export.ts';
import { Exit } from '../exit-codes.ts';
import { createLogger } from '../logger.ts';
import { formatBytes, plural, print, printJson, table } from '../output.ts';
import { ProgressBar } from '../progress.ts';
import { withStoredLog } from '../storage.ts';

export async function run(config: Config, flags: ExportRange & { json?: boolean }, directory: string): Promise<number> {
  const bar = new ProgressBar('Exporting');
  const files = await withStoredLog(config, createLogger(config), (log) =>
    exportFiles(log, flags, directory, (done, total) => bar.update(done, total)),
  ).finally(() => bar.finish());
  if (flags.json) printJson({ files });
  else {
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    print(table(files.map((file) => [file.path, formatBytes(file.size), replayHint(file)])));
    print(`Exported ${plural(files.length, 'file')}, ${formatBytes(bytes)}.`);
  }
  return Exit.ok;
}

function replayHint({ size, startPosition, stopPosition }: ExportedFile): string {
  const start = startPosition > FIRST_EVENT_OFFSET ? ` --start-position=${startPosition}` : '';
  const stop = stopPosition < size ? ` --stop-position=${stopPosition}` : '';
  return start || stop ? `replay with${start}${stop}` : '';
}
