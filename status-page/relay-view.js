import { $ } from './dom.js';
import * as format from './format.js';
import { Plot, Rate } from './plot.js';
import { showStorage } from './storage.js';
import { Table } from './table.js';
import { SOURCE_TONES, showTopology } from './topology.js';

const READER_TONES = { live: 'good', 'catching-up': 'warn', waiting: 'warn', starting: 'muted' };

const plot = (title, formatValue, floor) => new Plot($('#relay-plots'), { title, format: formatValue, floor });
const plots = {
  in: plot('From the source', format.byteRate, 1000),
  out: plot('To replicas', format.byteRate, 1000),
  lag: plot('Relay lag', format.seconds, 1),
  replicaLag: plot('Worst replica lag', format.seconds, 1),
};
const counters = { in: new Rate(), out: new Rate(), transactions: new Rate() };

const linkText = ({ mode, tls, compression, view }) =>
  format.list(
    mode === 'gtid' ? 'GTID' : 'position',
    tls && 'TLS',
    compression !== 'none' && compression,
    view && `view ${view}`,
  );

const replicas = new Table($('#replicas'), {
  title: 'Replicas',
  sortBy: 'Server id',
  pageSize: 25,
  empty: 'No replica is connected.',
  columns: [
    { title: 'Server id', value: (reader) => reader.serverId },
    { title: 'Host', value: (reader) => reader.reportedHost || '–' },
    { title: 'Address', value: (reader) => reader.address },
    { title: 'User', value: (reader) => reader.user },
    { title: 'State', value: (reader) => reader.state, tone: (reader) => READER_TONES[reader.state] },
    { title: 'Link', value: linkText, className: 'muted' },
    { title: 'Position', value: (reader) => format.position(reader.position), className: 'mono' },
    { title: 'Behind', value: (reader) => reader.lagBytes, format: format.bytes, className: 'number' },
    { title: 'Lag', value: (reader) => reader.lagSeconds, format: format.seconds, className: 'number' },
    { title: 'Sent', value: (reader) => reader.sentBytes, format: format.bytes, className: 'number' },
    { title: 'Connected', value: (reader) => reader.connectedFor, format: format.seconds, className: 'number' },
  ],
});

function problems({ source, log, retention, archive, heldAccounts, notReady }) {
  const found = [
    ['bad', source.error?.message],
    ['bad', log.writeError !== source.error?.message && log.writeError],
    ['warn', notReady && `Not ready: ${notReady}`],
    ['warn', retention?.diskWarning],
    ['bad', archive?.error && `Archive: ${archive.error.message}`],
    ...heldAccounts.map((user) => [
      'bad',
      `The account ${user} is held: it has new rules. Restart replication on its replicas, then run binrelay confirm-rules.`,
    ]),
  ];
  return found.filter(([, text]) => text);
}

/** Draws the relay and gives its health. */
export function showRelay(status) {
  const { source, log, dumps, now } = status;
  const rates = {
    in: counters.in.next(now, log.counters.bytesIn),
    out: counters.out.next(now, dumps.counters.bytesOut),
    transactions: counters.transactions.next(now, log.counters.transactionsIn),
  };
  showTopology(status, rates);
  plots.in.add(now, rates.in);
  plots.out.add(now, rates.out);
  plots.lag.add(now, source.lagSeconds);
  plots.replicaLag.add(
    now,
    dumps.readers.reduce((worst, reader) => Math.max(worst, reader.lagSeconds), 0),
  );
  replicas.show(
    dumps.readers.map((reader) => ({ ...reader, connectedFor: Math.floor((now - reader.connectedAt) / 1000) })),
  );
  showStorage(status);
  const label = source.state === 'waiting' ? 'source down' : source.state;
  return { label, tone: SOURCE_TONES[source.state], problems: problems(status) };
}
