import { access, mkdir, open, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { parseFileName } from '../../binlog/position.ts';
import { unlessMissing } from '../disk.ts';
import type { Log } from '../log.ts';
import { history, type Span, spansOf } from '../seek/spans.ts';
import { parseMoment, parseZone } from '../seek/times.ts';
import { checkedBytes } from './archive-file.ts';
import { framesOf } from './packed-file.ts';

export interface ExportRange {
  /** Each a file name or a time; both ends are included. */
  from?: string | undefined;
  to?: string | undefined;
  timeline?: string | undefined;
}

export interface ExportedFile {
  path: string;
  timeline: number;
  size: number;
  /** The part to replay. Timelines overlap, so beside a switch this is less than the file. */
  startPosition: number;
  stopPosition: number;
}

class ExportError extends Error {
  readonly code = 'EXPORT_REFUSED';
}

/** Writes whole files, decrypted and checked. Those of several timelines go to a folder each, as names may repeat. */
export async function exportFiles(
  log: Log,
  range: ExportRange,
  directory: string,
  onProgress?: (done: number, total: number) => void,
): Promise<ExportedFile[]> {
  const spans = select(await spansIn(log, range.timeline), range);
  const isMixed = spans[0]!.file.timeline !== spans.at(-1)!.file.timeline;
  const planned = spans.map(({ file, from, to }) => ({
    path: join(directory, isMixed ? `timeline-${file.timeline.number}` : '', file.name),
    timeline: file.timeline.number,
    size: file.size,
    startPosition: from,
    stopPosition: to,
  }));
  for (const { path } of planned) {
    if (await unlessMissing(access(path).then(() => true)))
      throw new ExportError(`${path} exists. Export to an empty directory.`);
  }
  const total = planned.reduce((bytes, { size }) => bytes + size, 0);
  let done = 0;
  for (const [n, { path }] of planned.entries()) {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    // A file that is cut short must never have a binlog's name.
    const draft = join(dirname(path), '.binrelay-export.draft');
    const output = await open(draft, 'w', 0o600);
    try {
      for await (const chunk of framesOf(checkedBytes(spans[n]!.file))) {
        await output.writeFile(chunk);
        onProgress?.((done += chunk.length), total);
      }
      await output.sync();
      await rename(draft, path);
    } finally {
      await output.close();
      await rm(draft, { force: true });
    }
  }
  return planned;
}

async function spansIn(log: Log, number: string | undefined): Promise<Span[]> {
  if (number === undefined) return history(log);
  const timeline = log.timeline(Number(number));
  if (timeline) return spansOf(timeline);
  throw new ExportError(
    `There is no timeline ${JSON.stringify(number)}; the log has ${log.timelines.map((known) => known.number).join(', ')}.`,
  );
}

function select(spans: Span[], { from, to }: ExportRange): Span[] {
  if (spans.length === 0) throw new ExportError('The log holds no file.');
  const first = from === undefined ? 0 : locate(spans, from.trim(), 'from');
  const last = to === undefined ? spans.length - 1 : locate(spans, to.trim(), 'to');
  if (first >= 0 && first <= last) return spans.slice(first, last + 1);
  throw new ExportError(
    `No file lies in that range; the log goes from ${spans[0]!.file.name} to ${spans.at(-1)!.file.name}.`,
  );
}

function locate(spans: Span[], text: string, end: 'from' | 'to'): number {
  const named = spans.filter(({ file }) => file.name === text);
  if (named.length > 1)
    throw new ExportError(`Several timelines have a file ${text}. Choose one with --timeline, or give a time.`);
  if (named[0]) return spans.indexOf(named[0]);
  if (parseFileName(text) && !/^[\d@]/.test(text)) {
    throw new ExportError(
      `The log has no file ${text}; it goes from ${spans[0]!.file.name} to ${spans.at(-1)!.file.name}.`,
    );
  }
  const time = parseMoment(text, parseZone(undefined), Date.now()).milliseconds;
  // Times are not in log order, so the range is wide enough for every transaction within it.
  return end === 'from'
    ? spans.findIndex(({ file }) => (file.summary.maxTime ?? -Infinity) + file.timeline.flavor.timeResolution >= time)
    : spans.findLastIndex(({ file }) => (file.summary.minTime ?? Infinity) <= time);
}
