import type { Result } from './row.ts';

export interface Measured extends Result {
  row: string;
  server: string;
}

const figure = (value: number) => value.toLocaleString('en-US', { maximumSignificantDigits: value >= 100 ? 4 : 3 });

/** How many times better than its peer the relay did. */
function advantage({ relay, peer, better }: Result): number | undefined {
  if (peer === undefined) return undefined;
  return better === 'lower' ? peer / relay : relay / peer;
}

function verdict(result: Result): string[] {
  const { times, limit, relay, better } = result;
  const met = (yes: boolean) => (yes ? 'yes' : '**no**');
  if (times !== undefined) return [`${figure(times)}x`, met(advantage(result)! >= times)];
  if (limit === undefined) return ['', ''];
  return better === 'lower'
    ? [`at most ${figure(limit)}`, met(relay <= limit)]
    : [`at least ${figure(limit)}`, met(relay >= limit)];
}

export function markdownTable(results: Measured[]): string {
  const lines = results.map((result) => {
    const { work, unit, relay, peer, peerName } = result;
    const against =
      peer === undefined
        ? ['', '']
        : [figure(peer) + (peerName ? ` (${peerName})` : ''), `${figure(advantage(result)!)}x`];
    return [work, unit, figure(relay), ...against, ...verdict(result)];
  });
  const head = [
    ['Work', 'Unit', 'Relay', 'Master or peer', 'Advantage', 'Target', 'Met'],
    ['---', '---', '--:', '--:', '--:', '--:', '---'],
  ];
  return [...head, ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

const COLORS = ['#0072b2', '#e69f00', '#009e73', '#cc79a7'];
const LABEL_WIDTH = 430;
const PLOT_WIDTH = 420;
const BAR = 11;
const TICKS = [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64];

const text = (x: number, y: number, content: string, attributes = '') =>
  `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;

/** A bar for each comparison that has a target, on a logarithmic axis on which 1 is the peer. */
export function chart(results: Measured[]): string {
  const compared = results.filter((result) => result.times !== undefined && result.times >= 1);
  const servers = [...new Set(compared.map(({ server }) => server))];
  const works = [...new Set(compared.map(({ work }) => work))];
  const [least, most] = [TICKS[0]!, TICKS.at(-1)!];
  const x = (factor: number) =>
    Math.round(
      LABEL_WIDTH + (PLOT_WIDTH * Math.log(Math.min(most, Math.max(least, factor)) / least)) / Math.log(most / least),
    );
  const top = 60;
  const pitch = servers.length * BAR + 10;
  const bottom = top + works.length * pitch;

  const parts = [
    text(
      10,
      22,
      'How many times better than the master or peer (black marks are the targets)',
      'font-size="14" font-weight="bold"',
    ),
    ...servers.map((server, index) => text(LABEL_WIDTH + index * 140, 46, `■ ${server}`, `fill="${COLORS[index]}"`)),
    ...TICKS.flatMap((tick) => [
      `<path d="M${x(tick)} ${top - 5}V${bottom}" stroke="${tick === 1 ? '#555' : '#e2e2e2'}"/>`,
      text(x(tick), bottom + 15, `${tick}x`, 'text-anchor="middle"'),
    ]),
    ...works.map((work, index) =>
      text(LABEL_WIDTH - 10, top + index * pitch + pitch / 2 - 1, work, 'text-anchor="end"'),
    ),
    ...compared.flatMap((result) => {
      const series = servers.indexOf(result.server);
      const y = top + works.indexOf(result.work) * pitch + series * BAR;
      const [end, origin, target] = [x(advantage(result)!), x(1), x(result.times!)];
      return [
        `<rect x="${Math.min(end, origin)}" y="${y}" width="${Math.abs(end - origin)}" height="${BAR - 1}" fill="${COLORS[series]}"/>`,
        `<path d="M${target} ${y}v${BAR}" stroke="black" stroke-width="2"/>`,
        text(Math.max(end, target) + 5, y + BAR - 2, figure(advantage(result)!), 'font-size="10"'),
      ];
    }),
  ];
  const size = `width="${LABEL_WIDTH + PLOT_WIDTH + 50}" height="${bottom + 25}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12">
<rect ${size} fill="white"/>
${parts.join('\n')}
</svg>
`;
}
