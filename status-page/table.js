import { element, resize, setText } from './dom.js';

const collator = new Intl.Collator('en', { numeric: true });

function compare(a, b) {
  if (typeof a === 'string' || typeof b === 'string') return collator.compare(a ?? '', b ?? '');
  return (a ?? -1) - (b ?? -1);
}

/**
 * A table that sorts, filters and pages, and draws only the rows in view.
 * A column is {title, value(row), format?(value, row), className?, tone?(row)}; rows sort by `value`.
 */
export class Table {
  #rows = [];
  #page = 0;

  constructor(parent, { title, columns, sortBy, descending = false, pageSize, empty }) {
    Object.assign(this, { columns, descending, pageSize, empty });
    this.sorted = columns.find((column) => column.title === sortBy);
    this.filter = element('input', {
      type: 'search',
      placeholder: 'Filter',
      ariaLabel: `Filter ${title}`,
      oninput: () => this.#turnTo(0),
    });
    this.range = element('span', { className: 'muted range' });
    this.previous = element('button', { ariaLabel: 'Previous page', onclick: () => this.#turnTo(this.#page - 1) }, '‹');
    this.next = element('button', { ariaLabel: 'Next page', onclick: () => this.#turnTo(this.#page + 1) }, '›');
    this.headers = columns.map((column) => {
      const button = element('button', { onclick: () => this.#sortBy(column) }, column.title);
      return element('th', { scope: 'col', className: column.className === 'number' ? 'number' : '' }, button);
    });
    this.body = element('tbody');
    this.table = element('table', {}, element('thead', {}, element('tr', {}, ...this.headers)), this.body);
    this.note = element('p', { className: 'muted' });
    parent.append(
      element(
        'div',
        { className: 'toolbar' },
        element('h2', {}, title),
        this.range,
        this.previous,
        this.next,
        this.filter,
      ),
      element('div', { className: 'scroll' }, this.table),
      this.note,
    );
  }

  show(rows) {
    this.#rows = rows;
    this.#turnTo(this.#page);
  }

  #sortBy(column) {
    this.descending = column === this.sorted ? !this.descending : column.className === 'number';
    this.sorted = column;
    this.#turnTo(0);
  }

  #turnTo(page) {
    const rows = this.#matchingRows();
    const lastPage = Math.max(0, Math.ceil(rows.length / this.pageSize) - 1);
    this.#page = Math.min(page, lastPage);
    const first = this.#page * this.pageSize;
    const visible = rows.slice(first, first + this.pageSize);
    this.#draw(visible);

    setText(this.range, `${first + 1}–${first + visible.length} of ${rows.length}`);
    this.range.hidden = this.previous.hidden = this.next.hidden = lastPage === 0;
    this.previous.disabled = this.#page === 0;
    this.next.disabled = this.#page === lastPage;
    this.filter.hidden = this.#rows.length < 2 && !this.filter.value;
    this.table.hidden = rows.length === 0;
    this.note.hidden = rows.length > 0;
    setText(this.note, this.#rows.length ? 'Nothing matches the filter.' : this.empty);
  }

  #matchingRows() {
    const wanted = this.filter.value.trim().toLowerCase();
    const matches = (row) => this.columns.some((column) => cellText(column, row).toLowerCase().includes(wanted));
    const { value } = this.sorted;
    const direction = this.descending ? -1 : 1;
    return (wanted ? this.#rows.filter(matches) : this.#rows).toSorted(
      (a, b) => direction * compare(value(a), value(b)),
    );
  }

  #draw(rows) {
    const order = this.descending ? 'descending' : 'ascending';
    for (const [index, header] of this.headers.entries())
      header.ariaSort = this.columns[index] === this.sorted ? order : null;
    const lines = resize(this.body, rows.length, () => element('tr', {}, ...this.columns.map(() => element('td'))));
    for (const [line, row] of rows.entries()) {
      for (const [index, column] of this.columns.entries()) {
        const cell = lines[line].cells[index];
        setText(cell, cellText(column, row), `${column.className ?? ''} ${column.tone?.(row) ?? ''}`);
        cell.title = column.className === 'prose' ? '' : cell.textContent;
      }
    }
  }
}

function cellText({ value, format }, row) {
  return String((format ? format(value(row), row) : value(row)) ?? '');
}
