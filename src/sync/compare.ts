import { createHash } from 'node:crypto';
import { jsonText } from '../binlog/rows/json-text.ts';
import type { SourceAddress } from '../client/source-url.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import { listPassing } from './copy.ts';
import { isRejection, SyncError } from './errors.ts';
import { Mapper, type TableMapping } from './mapping.ts';
import type { SyncJobOptions } from './options.ts';
import { Session } from './server/session.ts';
import {
  describeTable,
  findColumn,
  readCells,
  selectExpression,
  type Table,
  type TableColumn,
} from './server/tables.ts';
import { type Cell, type Field, isJson, nameOf, showRow, type TableName } from './values/cells.ts';
import { canonicalJson } from './values/json.ts';
import { quoteTable } from './values/literals.ts';

export interface RowDifference {
  /** The row on each side, or null where there is none. */
  readonly source: string | null;
  readonly target: string | null;
}

export interface TableComparison {
  /** Under the target's name. */
  readonly table: string;
  readonly sourceRows: number;
  readonly targetRows: number;
  /** Why the rows could not be compared. */
  readonly problem?: string;
  readonly differences: readonly RowDifference[];
  /** More rows differ than are listed. */
  readonly truncated: boolean;
}

const BUCKETS = 2 ** 18;
/** Bounds the second pass's memory. */
const MOST_HELD_ROWS = 100_000;

interface Side {
  readonly session: Session;
  readonly table: Table;
  readonly columns: readonly TableColumn[];
  /** Picks the compared cells from a row of `columns`. */
  pick(cells: Cell[]): readonly Cell[] | undefined;
}

interface ComparedField {
  readonly field: Field;
  readonly json: boolean;
}

/** Equal for values that are the same, however a server prints them. */
function canonical(cell: Cell, { field, json }: ComparedField): string {
  if (cell === null) return 'NULL';
  const text = isJson(cell) ? jsonText(cell) : String(cell);
  if (json) return canonicalJson(text);
  if (field.kind === 'number' || field.kind === 'temporal')
    return text.includes('.') ? text.replace(/\.?0*$/, '') : text;
  if (field.kind === 'float') return text;
  const bytes = Buffer.isBuffer(cell) ? cell : Buffer.from(text);
  return `${bytes.length}:${bytes.toString('latin1')}`;
}

const digestOf = (texts: string[]): Buffer => createHash('sha1').update(texts.join()).digest();

/**
 * Compares one table in flat memory and in any order, so that collations and missing keys do not matter.
 * The first pass adds each row's digest into a bucket chosen by its key; the second collects the buckets that differ.
 */
class TableComparer {
  readonly #sides: readonly [Side, Side];
  readonly #fields: readonly ComparedField[];
  readonly #key: readonly number[];

  constructor(source: Side, target: Side, fields: readonly ComparedField[], key: readonly number[]) {
    this.#sides = [source, target];
    this.#fields = fields;
    this.#key = key;
  }

  async run(limit: number): Promise<Omit<TableComparison, 'table'>> {
    const sums = new BigUint64Array(BUCKETS);
    const counts = [0, 0];
    await this.#scan((side, bucket, _key, digest) => {
      counts[side]!++;
      sums[bucket]! += side === 0 ? digest.readBigUInt64LE() : -digest.readBigUInt64LE();
    });
    const [sourceRows = 0, targetRows = 0] = counts;
    const unequal = [...sums.keys()].filter((bucket) => sums[bucket] !== 0n);
    const affordable = Math.ceil(MOST_HELD_ROWS / Math.max(1, (sourceRows + targetRows) / BUCKETS));
    const examined = new Set(unequal.slice(0, Math.min(limit, affordable)));
    const differences = examined.size > 0 ? await this.#collect(examined, limit) : [];
    const truncated = unequal.length > examined.size || differences.length > limit;
    return { sourceRows, targetRows, differences: differences.slice(0, limit), truncated };
  }

  async #collect(buckets: ReadonlySet<number>, limit: number): Promise<RowDifference[]> {
    // `surplus` counts the source's copies of a row less the target's.
    const rows = new Map<string, { key: string; shown: string; surplus: number }>();
    const fields = this.#fields.map(({ field }) => field);
    await this.#scan((side, bucket, key, digest, cells) => {
      if (!buckets.has(bucket)) return;
      const id = digest.toString('hex');
      const row = rows.get(id) ?? { key: key.toString('hex'), shown: showRow(fields, cells), surplus: 0 };
      rows.set(id, row).get(id)!.surplus += side === 0 ? 1 : -1;
    });
    const byKey = new Map<string, RowDifference>();
    for (const { key, shown, surplus } of rows.values()) {
      for (let copy = 0; copy < Math.min(Math.abs(surplus), limit + 1); copy++) {
        const earlier = byKey.get(key + copy) ?? { source: null, target: null };
        byKey.set(key + copy, { ...earlier, [surplus > 0 ? 'source' : 'target']: shown });
      }
    }
    const order = new Intl.Collator('en', { numeric: true });
    return [...byKey.values()].sort((a, b) => order.compare(a.source ?? a.target ?? '', b.source ?? b.target ?? ''));
  }

  async #scan(
    visit: (side: number, bucket: number, key: Buffer, digest: Buffer, cells: readonly Cell[]) => void,
  ): Promise<void> {
    const scanSide = async (side: Side, number: number): Promise<void> => {
      const sql = `SELECT ${side.columns.map((column) => selectAs(column, side.table)).join()} FROM ${quoteTable(side.table)}`;
      for await (const chunk of side.session.stream(sql)) {
        for (const raw of chunk) {
          const cells = side.pick(readCells(side.columns, raw));
          if (!cells) continue;
          const texts = this.#fields.map((field, i) => canonical(cells[i] ?? null, field));
          const digest = digestOf(texts);
          const key = this.#key.length > 0 ? digestOf(this.#key.map((i) => texts[i] ?? '')) : digest;
          visit(number, key.readUInt32LE(16) % BUCKETS, key, digest, cells);
        }
      }
    };
    await Promise.all(this.#sides.map(scanSide));
  }
}

/** `column` is one of the table's, perhaps with the character set that it is wanted in. */
function selectAs(column: TableColumn, table: Table): string {
  const converted = findColumn(table, column.name)?.charset !== column.charset;
  return converted ? `CONVERT(${quoteIdentifier(column.name)} USING ${column.charset})` : selectExpression(column);
}

/** Text in a character set that the other side does not use is read as UTF-8. */
function inCommonCharset(column: TableColumn, other: Field | undefined): TableColumn {
  const differs = other && other.charset !== column.charset && ![other.charset, column.charset].includes('binary');
  return differs ? { ...column, charset: 'utf8mb4' } : column;
}

async function compareTable(
  source: Session,
  target: Session,
  mapper: Mapper,
  name: TableName,
  limit: number,
): Promise<TableComparison> {
  const arrivesAs = mapper.name(name) ?? name;
  const result = { table: nameOf(arrivesAs), sourceRows: 0, targetRows: 0, differences: [], truncated: false };
  const [from, to] = await Promise.all([describeTable(source, name), describeTable(target, arrivesAs)]);
  if (!from || !to) return { ...result, problem: `the ${from ? 'target' : 'source'} has no such table` };

  const rule = mapper.rules.table(name.database, name.table);
  const columns = from.fields.map((column) =>
    inCommonCharset(column, findColumn(to, rule?.column(column.name)?.name ?? '')),
  );
  const mapping = mapper.table({ ...from, fields: columns }) as TableMapping;
  const compared = mapping.shape.fields.map((field, index) => ({ field, index })).filter(({ field }) => !field.masked);
  const counterparts: TableColumn[] = [];
  for (const { field } of compared) {
    const column = findColumn(to, field.name);
    if (!column) return { ...result, problem: `the target has no column ${field.name}` };
    counterparts.push(inCommonCharset(column, field));
  }
  const pick = (cells: Cell[]): Cell[] | undefined => {
    const row = mapping.row(cells);
    return row && compared.map(({ index }) => row[index] ?? null);
  };
  const key = to.uniqueKeys
    .filter((parts) => parts.every(({ nullable }) => !nullable))
    .map((parts) => parts.map((part) => counterparts.findIndex((column) => column.name === part.name)))
    .find((parts) => !parts.includes(-1));
  const comparer = new TableComparer(
    { session: source, table: from, columns, pick },
    { session: target, table: to, columns: counterparts, pick: (cells) => cells },
    compared.map(({ field }, i) => ({ field, json: field.kind === 'json' || counterparts[i]?.kind === 'json' })),
    key ?? [],
  );
  return { ...result, ...(await comparer.run(limit)) };
}

/** Compares each source table that passes the job's rules with its counterpart, listing up to `limit` rows of each. */
export async function* compareJob(
  job: SyncJobOptions,
  sourceServer: SourceAddress,
  limit: number,
): AsyncGenerator<TableComparison> {
  const mapper = await Mapper.load(job);
  const closing = new AbortController();
  try {
    const target = await Session.open(job.to, job.marker, closing.signal);
    const { source, tables } = await openSource(job, sourceServer, mapper, closing.signal);
    for (const table of tables) yield await compareTable(source, target, mapper, table, limit);
    await Promise.all([source.close(), target.close()]);
  } finally {
    closing.abort();
  }
}

async function openSource(
  job: SyncJobOptions,
  address: SourceAddress,
  mapper: Mapper,
  signal: AbortSignal,
): Promise<{ source: Session; tables: TableName[] }> {
  const remedy = 'Comparing needs a server, not a relay, and an account with SELECT: name it in copy_from.';
  try {
    const source = await Session.open(address, job.marker, signal);
    const { tables } = await listPassing(source, mapper);
    if (tables.length > 0) return { source, tables };
    throw new SyncError(
      'SYNC_CONFIG_INVALID',
      `${source.name} shows no table that passes the rules of ${job.name}. ${remedy}`,
    );
  } catch (error) {
    throw isRejection(error) ? new SyncError('SYNC_CONFIG_INVALID', `${error.message} ${remedy}`) : error;
  }
}
