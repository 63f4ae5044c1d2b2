import { sameOrigin } from '../binlog/gtid.ts';
import { FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import { describeAddress } from '../client/source-url.ts';
import type { Config } from '../config/schema.ts';
import { DamagedBlock } from '../log/errors.ts';
import type { Log } from '../log/log.ts';
import type { LogFile } from '../log/log-file.ts';
import { explainDumpFailure, UpstreamError } from '../upstream/errors.ts';
import { Overlap } from '../upstream/overlap.ts';
import { sideDump } from '../upstream/side-dump.ts';
import { type Dial, SourceServer } from '../upstream/source-server.ts';
import { sideDial, sourcesInUse } from './side-dial.ts';

export interface SourceComparison {
  source: string;
  /** Those that are equal, and their bytes. */
  files: number;
  bytes: number;
  /** Files that the source has purged, or that came from an earlier master. */
  notOnSource: number;
  differences: { file: string; offset: number; message: string }[];
}

const PROGRESS_MS = 100;

/** Dumps the current timeline's files from the source again, and compares them byte for byte. */
export async function compareWithSource(
  config: Config,
  log: Log,
  onProgress: (doneBytes: number, totalBytes: number) => void,
): Promise<SourceComparison> {
  const address = sourcesInUse(config, log)[0]!;
  const connections = new AbortController();
  let progress: NodeJS.Timeout | undefined;
  try {
    const server = await SourceServer.inspect(sideDial(address, config, log, connections.signal));
    await server.connection.close();
    const { dial, files } = await sharedFiles(log, server);
    const result: SourceComparison = {
      source: describeAddress(address),
      files: 0,
      bytes: 0,
      notOnSource: log.files.length - files.length,
      differences: [],
    };
    const total = files.reduce((sum, { size }) => sum + size, 0);
    for (const file of files) {
      const overlap = new Overlap(file, FIRST_EVENT_OFFSET);
      progress = setInterval(() => onProgress(result.bytes + overlap.matched, total), PROGRESS_MS);
      const message = await differenceOf(overlap, dial);
      clearInterval(progress);
      if (message) result.differences.push({ file: file.name, offset: overlap.matched, message });
      else {
        result.files++;
        result.bytes += file.size;
      }
    }
    return result;
  } catch (error) {
    throw explainDumpFailure(error, address.user);
  } finally {
    clearInterval(progress);
    connections.abort();
  }
}

async function sharedFiles(log: Log, server: SourceServer): Promise<{ dial: Dial; files: LogFile[] }> {
  const timeline = log.current;
  const history = timeline && server.histories.findLast(({ origin }) => sameOrigin(origin, timeline.origin));
  if (history) {
    const dial = server.dialer(history);
    const oldest = await oldestName(dial);
    const files = timeline.files.filter(({ name }) => timeline.compareNames(name, oldest) >= 0);
    if (files.length > 0) return { dial, files };
  }
  const cause = history ? 'has none of the stored files any more' : 'is not the server whose binlog is stored';
  throw new UpstreamError('SOURCE_REPLACED', `Nothing can be compared: the source ${cause}.`);
}

/** Looks at no event, as damage on the source is for the comparison to report. */
async function oldestName(dial: Dial): Promise<string> {
  for await (const item of sideDump(dial, { file: '', offset: FIRST_EVENT_OFFSET })) {
    if (item.kind === 'file') return item.position.file;
  }
  return '';
}

async function differenceOf(overlap: Overlap, dial: Dial): Promise<string | undefined> {
  try {
    if (!(await overlap.check(dial))) return undefined;
    return overlap.isSameFile
      ? "the source's file differs from here, or ends here"
      : 'the source has another file of this name, or none';
  } catch (error) {
    if (error instanceof DamagedBlock) return "the relay's copy is damaged in the block that begins here";
    throw error;
  }
}
