import { query } from './api.js';
import { $, element, setFacts } from './dom.js';
import * as format from './format.js';

const EXAMPLES = {
  time: '10m ago, or 2027-01-02 15:04',
  until: '2027-01-02T15:04:05Z',
  gtid: 'uuid:23, or 0-1-23',
  position: 'binlog.000042:1234',
};
const STRAGGLERS_SHOWN = 20;

const form = $('#seek form');
const { kind, target } = form.elements;
let latestQuestion = 0;

const place = ({ file, position }) => format.position({ file, offset: position });
const describe = (transaction) => format.list(transaction.gtid, transaction.time);

function present(answer) {
  const facts = element('dl');
  const stragglers = answer.stragglers
    .slice(0, STRAGGLERS_SHOWN)
    .map((each) => format.list(place(each), describe(each)));
  if (answer.moreStragglers || answer.stragglers.length > STRAGGLERS_SHOWN)
    stragglers.push('and more: see binrelay seek');
  setFacts(facts, [
    ['Time', answer.time && `${answer.time} (${answer.zone})`],
    ['Position', place(answer), 'mono'],
    ['GTID state', answer.gtidState, 'mono'],
    ['Next', answer.next ? describe(answer.next) : 'the end of the log'],
    ['Stragglers', stragglers.join('\n'), 'warn lines'],
  ]);
  const statements = [answer.statement, answer.gtidStatement].filter(Boolean);
  return [
    facts,
    ...answer.warnings.map((warning) => element('p', { className: 'warn' }, warning)),
    ...statements.map((statement) => element('pre', {}, statement)),
  ];
}

form.addEventListener('submit', async (event) => {
  event.preventDefault();
  const question = ++latestQuestion;
  // UTC, like every time on this page, so that one copied from a table means the same here.
  const nodes = await query('seek', { [kind.value]: target.value, zone: 'UTC' }).then(present, (error) => [
    element('p', { className: 'bad' }, error.message),
  ]);
  if (question === latestQuestion) $('#seek-answer').replaceChildren(...nodes);
});

const suggest = () => {
  target.placeholder = EXAMPLES[kind.value];
};
kind.addEventListener('change', suggest);
suggest();
