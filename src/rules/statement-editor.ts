import { charsetOf } from '../binlog/rows/charsets.ts';
import type { Span } from '../sql/ddl/types.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import { CannotFilter } from './errors.ts';
import type { LoggedStatement } from './types.ts';

/** In these, the second byte of a character can be a backslash or a backtick. */
const AMBIGUOUS_CHARSETS = new Set([undefined, 'big5', 'cp932', 'gb18030', 'gbk', 'sjis']);
const NOT_ASCII = /[\u0080-\uffff]/;

/** A statement with one character for each byte, so that whatever is not edited stays exactly as it was. */
export class StatementEditor {
  readonly text: string;
  readonly #charset: string | undefined;
  readonly #edits: (Span & { text: string })[] = [];

  constructor({ sql, clientCollation }: LoggedStatement) {
    this.text = sql.toString('latin1');
    this.#charset = charsetOf(clientCollation);
  }

  get #isUtf8(): boolean {
    return this.#charset?.startsWith('utf8') ?? false;
  }

  /** Throws unless the lexer sees the text as the server did. */
  requireReadable(hasWideNames: boolean): void {
    const isAmbiguous = AMBIGUOUS_CHARSETS.has(this.#charset) && NOT_ASCII.test(this.text);
    if (isAmbiguous || (hasWideNames && !this.#isUtf8)) throw this.#wrongCharset();
  }

  decodeName(name: string): string {
    return Buffer.from(name, 'latin1').toString();
  }

  replace({ start, end }: Span, text: string): void {
    this.#edits.push({ start, end, text });
  }

  replaceName(span: Span, ...parts: string[]): void {
    const name = parts.map(quoteIdentifier).join('.');
    if (NOT_ASCII.test(name) && !this.#isUtf8) throw this.#wrongCharset();
    this.replace(span, Buffer.from(name).toString('latin1'));
  }

  /** Removes the items of a list that are not kept, with their commas. Returns whether any is left. */
  filterList<Item extends Span>(items: readonly Item[], keep: (item: Item) => boolean): boolean {
    let anyKept = false;
    for (const [index, item] of items.entries()) {
      if (keep(item)) anyKept = true;
      else if (anyKept) this.replace({ start: items[index - 1]?.end ?? item.start, end: item.end }, '');
      else this.replace({ start: item.start, end: items[index + 1]?.start ?? item.end }, '');
    }
    return anyKept;
  }

  result(versionMarks: readonly Span[]): Buffer {
    let result = '';
    let offset = 0;
    // An edit may take one mark of a versioned comment and leave the other, so then all the marks go.
    const cutsMark = versionMarks.some((mark) =>
      this.#edits.some((edit) => edit.start <= mark.start && mark.end <= edit.end),
    );
    if (cutsMark) for (const mark of versionMarks) this.replace(mark, ' ');
    for (const edit of this.#edits.toSorted((a, b) => a.start - b.start || b.end - a.end)) {
      if (edit.start < offset) continue; // It lies in something that was removed.
      result += this.text.slice(offset, edit.start) + edit.text;
      offset = edit.end;
    }
    return Buffer.from(result + this.text.slice(offset), 'latin1');
  }

  #wrongCharset(): CannotFilter {
    return new CannotFilter(`it was sent in ${this.#charset ?? 'an unknown character set'}, and is not plain ASCII`);
  }
}
