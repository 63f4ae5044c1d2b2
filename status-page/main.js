import { hasToken, query, rememberToken } from './api.js';
import { $, element, resize, setText } from './dom.js';
import * as format from './format.js';
import { showRelay } from './relay-view.js';
import { showSync } from './sync-view.js';
import { Table } from './table.js';
import './seek-box.js';

const REFRESH_MS = 1000;

const errors = new Table($('#errors'), {
  title: 'Last errors',
  sortBy: 'Time (UTC)',
  descending: true,
  pageSize: 10,
  empty: 'None since the start.',
  columns: [
    { title: 'Time (UTC)', value: (error) => error.at, format: format.time },
    { title: 'Level', value: (error) => error.level, tone: (error) => (error.level === 'error' ? 'bad' : 'warn') },
    { title: 'Count', value: (error) => error.count, className: 'number' },
    { title: 'Message', value: (error) => format.list(error.message, error.details), className: 'prose' },
  ],
});

/** `problems` are [tone, text] pairs. */
function showHealth({ label, tone, problems }) {
  setText($('#health'), label, `pill ${tone}`);
  document.title = `binrelay: ${label}`;
  const banners = resize($('#problems'), problems.length, () => element('p'));
  for (const [index, [tone, text]] of problems.entries()) setText(banners[index], text, `problem ${tone}`);
}

function showOnly(...ids) {
  for (const id of ['login', 'relay', 'sync', 'errors']) $(`#${id}`).hidden = !ids.includes(id);
}

function showStatus(status) {
  showOnly(status.role, 'errors');
  showHealth(status.role === 'relay' ? showRelay(status) : showSync(status));
  setText(
    $('#about'),
    format.list(`version ${status.version}`, `up ${format.seconds((status.now - status.startedAt) / 1000)}`),
  );
  errors.show(status.errors);
}

function askForToken() {
  showOnly('login');
  showHealth({ label: 'locked', tone: 'muted', problems: [] });
  setText($('#login-refusal'), hasToken() ? 'That is not the admin token.' : '');
}

async function refresh() {
  let status;
  try {
    status = await query('status');
  } catch (error) {
    if (error.code === 'TOKEN_REQUIRED') return askForToken();
    const text = `binrelay does not answer (${error.message}). The figures below are the last that it gave. Trying again.`;
    showHealth({ label: 'unreachable', tone: 'bad', problems: [['bad', text]] });
  }
  setTimeout(refresh, REFRESH_MS);
  document.body.classList.toggle('stale', !status);
  if (status) showStatus(status);
}

$('#login form').addEventListener('submit', (event) => {
  event.preventDefault();
  rememberToken(event.target.elements.token.value);
  event.target.reset();
  showOnly();
  void refresh();
});

void refresh();
