import { $, element, setText } from './dom.js';

const WINDOW_MS = 120_000;
const SHORTEST_WINDOW_MS = 15_000;
const SVG = 'http://www.w3.org/2000/svg';

/** The last two minutes of one value. `floor` is the least top of the scale, so that noise stays flat. */
export class Plot {
  #points = [];

  constructor(parent, { title, format, floor }) {
    this.format = format;
    this.floor = floor;
    const svg = document.createElementNS(SVG, 'svg');
    svg.setAttribute('viewBox', '0 0 100 100');
    svg.setAttribute('preserveAspectRatio', 'none');
    svg.setAttribute('aria-hidden', 'true');
    svg.append(document.createElementNS(SVG, 'polygon'), document.createElementNS(SVG, 'polyline'));
    const parts = [element('h2', {}, title), element('strong'), element('small', { className: 'muted' }), svg];
    this.figure = parent.appendChild(element('figure', { className: 'card plot' }, ...parts));
  }

  add(now, value) {
    setText($('strong', this.figure), this.format(value));
    if (value === null || value === undefined) return;
    this.#points = [...this.#points.filter(({ at }) => at < now && at >= now - WINDOW_MS), { at: now, value }];

    const peak = Math.max(...this.#points.map((point) => point.value));
    const span = Math.max(now - this.#points[0].at, SHORTEST_WINDOW_MS);
    const x = (at) => 100 - ((now - at) / span) * 100;
    const line = this.#points
      .map((point) => `${x(point.at)},${96 - (point.value / Math.max(peak, this.floor)) * 88}`)
      .join(' ');
    $('polyline', this.figure).setAttribute('points', line);
    $('polygon', this.figure).setAttribute('points', `${x(this.#points[0].at)},100 ${line} 100,100`);
    setText($('small', this.figure), `peak ${this.format(peak)}`);
  }
}

/** Turns a counter into a rate per second: null at first, and after a restart has reset the counter. */
export class Rate {
  #last;

  next(now, total) {
    const last = this.#last;
    this.#last = { now, total };
    return last && now > last.now && total >= last.total ? ((total - last.total) * 1000) / (now - last.now) : null;
  }
}
