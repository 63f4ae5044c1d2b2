import { $ } from './dom.js';
import * as format from './format.js';
import { Plot, Rate } from './plot.js';
import { Table } from './table.js';

const TONES = { streaming: 'good', copying: 'good', standby: 'muted', connecting: 'warn', stopped: 'bad' };

const perSecond = (value) => (value === null ? format.count(value) : `${format.count(value)}/s`);
const ratePlot = (title, total) => ({
  total,
  rate: new Rate(),
  plot: new Plot($('#sync-plots'), { title, format: perSecond, floor: 10 }),
});
const rates = [
  ratePlot('Transactions applied', (job) => job.transactionsApplied),
  ratePlot('Rows written', (job) => job.rowsApplied + job.rowsCopied),
  ratePlot('Transactions skipped', (job) => job.transactionsSkipped),
];
const lag = new Plot($('#sync-plots'), { title: 'Worst job lag', format: format.seconds, floor: 1 });

function progress({ copy, position }) {
  if (!copy) return format.position(position);
  return `${copy.tablesDone}/${copy.tablesTotal} tables, ${format.count(copy.rowsDone)} of ~${format.count(copy.rowsEstimated)} rows`;
}

const counter = (title, value) => ({ title, value, format: format.count, className: 'number' });
const table = new Table($('#jobs'), {
  title: 'Sync jobs',
  sortBy: 'Job',
  pageSize: 25,
  empty: 'No job is configured.',
  columns: [
    { title: 'Job', value: (job) => job.name },
    { title: 'State', value: (job) => job.state, tone: (job) => TONES[job.state] },
    { title: 'From', value: (job) => job.from },
    { title: 'To', value: (job) => job.to },
    { title: 'Marker', value: (job) => job.marker, className: 'mono' },
    { title: 'Progress', value: progress },
    { title: 'Lag', value: (job) => job.lagSeconds, format: format.seconds, className: 'number' },
    counter('Applied', (job) => job.transactionsApplied),
    counter('Skipped', (job) => job.transactionsSkipped),
    { ...counter('Conflicts', (job) => job.conflicts), tone: (job) => (job.conflicts ? 'warn' : '') },
  ],
});

/** Draws the jobs and gives their health. */
export function showSync({ jobs, now }) {
  for (const { total, rate, plot } of rates)
    plot.add(
      now,
      rate.next(
        now,
        jobs.reduce((sum, job) => sum + total(job), 0),
      ),
    );
  const lags = jobs.map((job) => job.lagSeconds).filter((seconds) => seconds !== null);
  lag.add(now, lags.length ? Math.max(...lags) : null);
  table.show(jobs);

  const worst =
    ['stopped', 'connecting', 'copying', 'streaming'].find((state) => jobs.some((job) => job.state === state)) ??
    'standby';
  const problems = jobs
    .filter((job) => job.error)
    .map((job) => [TONES[job.state], `${job.name}: ${job.error.message}`]);
  return { label: worst, tone: TONES[worst], problems };
}
