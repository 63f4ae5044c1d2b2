import { $, setFacts, setText } from './dom.js';
import * as format from './format.js';

export const SOURCE_TONES = {
  streaming: 'good',
  connecting: 'warn',
  waiting: 'bad',
  paused: 'bad',
  diverged: 'bad',
  stopped: 'muted',
};

function showNode(id, title, facts) {
  setText($(`#${id} strong`), title);
  setFacts($(`#${id} dl`), facts);
}

const serverName = (version) => `${/mariadb/i.test(version) ? 'MariaDB' : 'MySQL'} ${version.split('-')[0]}`;

function catchUpText({ doneBytes, totalBytes }, rateIn) {
  const left = rateIn > 0 && `${format.seconds(Math.ceil(Math.max(0, totalBytes - doneBytes) / rateIn))} left`;
  return format.list(`${format.bytes(doneBytes)} of ${format.bytes(totalBytes)}`, left);
}

export function showTopology({ source, log, dumps, downstream }, rates) {
  const streaming = source.state === 'streaming';
  showNode('source-node', `${source.host.includes(':') ? `[${source.host}]` : source.host}:${source.port}`, [
    ['State', source.state, SOURCE_TONES[source.state]],
    [
      'Server',
      source.version && format.list(source.isRelay && 'a relay', serverName(source.version), `id ${source.serverId}`),
    ],
    ['Link', streaming && format.list(source.tls ? 'TLS' : 'no TLS', source.compressed && 'compressed')],
    ['Semi-sync', source.semiSync, source.semiSync === 'unavailable' ? 'warn' : ''],
    ['Catching up', source.catchUp && catchUpText(source.catchUp, rates.in)],
  ]);
  showNode('relay-node', downstream.listen, [
    ['Position', format.position(log.served), 'mono'],
    ['GTID state', log.gtidState, 'mono'],
    ['Server id', String(log.serverId)],
    ['Transactions', `${format.count(rates.transactions)} per second`],
  ]);
  const inState = (state) => dumps.readers.filter((reader) => reader.state === state).length;
  showNode('replicas-node', `${format.count(dumps.readers.length)} connected`, [
    ['Live', format.count(inState('live'))],
    ['Catching up', format.count(inState('catching-up'))],
    ['Waiting', format.count(inState('waiting') + inState('starting'))],
    ['Master spared', format.bytes(Math.max(0, dumps.counters.bytesOut - log.counters.bytesIn))],
  ]);
  setText($('#source-link'), streaming ? format.byteRate(rates.in) : 'down', streaming ? 'link' : 'link down');
  setText($('#replicas-link'), format.byteRate(rates.out));
}
