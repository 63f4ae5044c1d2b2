import { $, setFacts } from './dom.js';
import * as format from './format.js';
import { Table } from './table.js';

const files = new Table($('#files'), {
  title: 'Stored files',
  sortBy: 'File',
  descending: true,
  pageSize: 12,
  empty: 'Nothing is stored yet.',
  columns: [
    // Names repeat between timelines, so the order of the log is the order of this column.
    { title: 'File', value: (file) => file.order, format: (_, file) => file.name, className: 'mono' },
    { title: 'Timeline', value: (file) => file.timeline, className: 'number' },
    { title: 'Size', value: (file) => file.size, format: format.bytes, className: 'number' },
    { title: 'From (UTC)', value: (file) => file.minTime, format: format.time },
    { title: 'To (UTC)', value: (file) => file.maxTime, format: format.time },
    { title: 'State', value: fileState, tone: (file) => (fileState(file) === 'open' ? 'good' : 'muted') },
  ],
});

const fileCount = (count) => (count === 1 ? '1 file' : `${format.count(count)} files`);

function fileState({ local, sealedAt }) {
  if (!local) return 'archived';
  return sealedAt === null ? 'open' : 'closed';
}

function policyText({ maxAgeMs, maxSizeBytes, minFreeBytes, hardMaxSizeBytes }) {
  const limits = format.list(
    maxAgeMs && format.seconds(maxAgeMs / 1000),
    maxSizeBytes && `up to ${format.bytes(maxSizeBytes)}`,
    minFreeBytes && `${format.bytes(minFreeBytes)} kept free`,
    hardMaxSizeBytes && `hard cap ${format.bytes(hardMaxSizeBytes)}`,
  );
  return limits || 'everything is kept';
}

function retentionFacts(retention) {
  const { diskFreeBytes, diskTotalBytes, diskFullInSeconds, spared } = retention;
  const away = retention.readers.filter((reader) => !reader.connected && reader.strandedInSeconds !== null);
  const [first] = away.toSorted((a, b) => a.strandedInSeconds - b.strandedInSeconds);
  const full = diskFullInSeconds !== null && `full in ${format.seconds(diskFullInSeconds)}`;
  return [
    [
      'Disk',
      format.list(`${format.bytes(diskFreeBytes)} free of ${format.bytes(diskTotalBytes)}`, full),
      retention.diskWarning ? 'warn' : '',
    ],
    ['Retention', policyText(retention.policy)],
    ['Spared', spared && `${spared.file}: ${spared.reason}`],
    [
      'Stranded next',
      first && `${first.user} (id ${first.serverId}) in ${format.seconds(first.strandedInSeconds)}`,
      'warn',
    ],
  ];
}

function showArchive(archive) {
  const backlog = format.list(
    fileCount(archive.backlogFiles),
    format.bytes(archive.backlogBytes),
    `oldest ${format.seconds(archive.backlogSeconds)}`,
  );
  setFacts($('#archive dl'), [
    ['Location', archive.url, 'mono'],
    [
      'Holds',
      format.list(
        fileCount(archive.files),
        `${format.bytes(archive.bytes)} stored in ${format.bytes(archive.storedBytes)}`,
      ),
    ],
    ['Backlog', archive.backlogFiles ? backlog : 'none', archive.error ? 'bad' : ''],
    ['Conflicts', archive.conflicts && format.count(archive.conflicts), 'bad'],
  ]);
}

export function showStorage({ log, dumps, retention, archive }) {
  const all = log.timelines.flatMap((timeline) =>
    timeline.files.map((file) => ({ ...file, timeline: timeline.number })),
  );
  files.show(all.map((file, order) => ({ ...file, order })));

  const { bytes, budgetBytes, hits, misses } = dumps.cache;
  const hitRate = hits + misses > 0 && `${format.count((100 * hits) / (hits + misses))}% hits`;
  setFacts($('#storage dl'), [
    [
      'History',
      format.list(format.bytes(log.bytes), log.localBytes < log.bytes && `${format.bytes(log.localBytes)} local`),
    ],
    ...(retention ? retentionFacts(retention) : []),
    ['Cache', format.list(`${format.bytes(bytes)} of ${format.bytes(budgetBytes)}`, hitRate)],
  ]);
  const meter = $('#storage meter');
  meter.hidden = !retention?.diskTotalBytes;
  if (!meter.hidden) meter.value = 1 - retention.diskFreeBytes / retention.diskTotalBytes;
  $('#archive').hidden = !archive;
  if (archive) showArchive(archive);
}
