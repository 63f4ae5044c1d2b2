import { LRUCache } from 'lru-cache';
import { EVENT_HEADER_LENGTH } from '../../binlog/event.ts';
import { charsetOf } from '../../binlog/rows/charsets.ts';
import { isInternalColumn } from '../../binlog/rows/columns.ts';
import { decodeTableMap, decodeTableNames, tableIdOf } from '../../binlog/rows/table-map.ts';
import type { Column, ColumnKind, Row, RowDialect, TableMap, Value } from '../../binlog/rows/types.ts';
import { planColumns } from '../../rules/columns.ts';
import { CONFLICTS_TABLE, isBookkeeping } from '../bookkeeping.ts';
import { SyncError } from '../errors.ts';
import type { Mapper, TableMapping } from '../mapping.ts';
import { type Cell, type Field, type FieldKind, nameOf, type TableName } from '../values/cells.ts';

const KINDS: Readonly<Record<ColumnKind, FieldKind>> = {
  integer: 'number',
  bit: 'number',
  year: 'number',
  decimal: 'number',
  float: 'float',
  double: 'float',
  date: 'temporal',
  time: 'temporal',
  datetime: 'temporal',
  timestamp: 'temporal',
  enum: 'enum',
  set: 'text',
  string: 'text',
  geometry: 'bytes',
  json: 'json',
};
const WIDE_COMMAS: Readonly<Record<string, string>> = { ucs2: '\0,', utf16: '\0,', utf16le: ',\0', utf32: '\0\0\0,' };
const EMPTY = Buffer.alloc(0);

/** A table as a Table_map event describes it. Its columns are read only if its rows are wanted. */
export class LoggedTable implements TableName {
  readonly database: string;
  readonly table: string;
  readonly passes: boolean;
  readonly bookkeeping: boolean;
  /** The event without its checksum. */
  readonly event: Buffer;
  readonly #dialect: RowDialect;
  readonly #mapper: Mapper;
  #map: TableMap | undefined;
  #reader: { mapping: TableMapping; cells: (row: Row) => Cell[] } | undefined;

  constructor(event: Buffer, dialect: RowDialect, mapper: Mapper) {
    ({ database: this.database, table: this.table } = decodeTableNames(event));
    this.passes = mapper.name(this) !== undefined;
    this.bookkeeping = isBookkeeping(this.table);
    this.event = event;
    this.#dialect = dialect;
    this.#mapper = mapper;
  }

  get holdsReports(): boolean {
    return this.table === CONFLICTS_TABLE;
  }

  get map(): TableMap {
    this.#map ??= decodeTableMap(this.event, 0, this.#dialect);
    if (this.#map.hasFullMetadata) return this.#map;
    const problem = `Rows of ${nameOf(this)} were logged without column names.`;
    throw new SyncError('SYNC_UNSAFE_EVENT', `${problem} Set binlog_row_metadata=FULL on the source.`);
  }

  get mapping(): TableMapping {
    return (this.#reader ??= this.#makeReader()).mapping;
  }

  /** The row as it arrives, or undefined if there is none or it is dropped. */
  arriving(row: Row | undefined): readonly Cell[] | undefined {
    const { mapping, cells } = (this.#reader ??= this.#makeReader());
    return row && mapping.row(cells(row));
  }

  #makeReader(): { mapping: TableMapping; cells: (row: Row) => Cell[] } {
    const { database, table, map } = this;
    // Refuses rules that hide a part of the key.
    planColumns(this.#mapper.rules.table(database, table)!, map);
    const columns = map.columns
      .map((column, index) => ({ column, index }))
      .filter(({ column }) => !isInternalColumn(column))
      .map((entry) => ({ ...entry, field: this.#toField(entry.column) }));
    const asLogged = columns.length === map.columns.length && !columns.some(({ column }) => column.labels);
    const cells = (row: Row): Cell[] => {
      const values = asLogged ? row : columns.map(({ column, index, field }) => toCell(row[index], column, field));
      if (!values.includes(undefined)) return values as Cell[];
      const problem = `A row of ${nameOf(this)} was logged without all its columns.`;
      throw new SyncError('SYNC_UNSAFE_EVENT', `${problem} Set binlog_row_image=FULL on the source, in every session.`);
    };
    return { mapping: this.#mapper.table({ database, table, fields: columns.map(({ field }) => field) })!, cells };
  }

  #toField({ name = '', kind, collation, scale }: Column): Field {
    const isText = KINDS[kind] === 'text' || kind === 'enum';
    const charset = isText ? charsetOf(collation ?? -1) : 'binary';
    if (charset === undefined) {
      throw new SyncError('SYNC_UNSAFE_EVENT', `${nameOf(this)}.${name} has the unknown collation ${collation}.`);
    }
    return { name, kind: kind === 'string' && charset === 'binary' ? 'bytes' : KINDS[kind], charset, scale };
  }
}

/** ENUM and SET go by their labels, which the target may number differently. */
function toCell(value: Value | undefined, { kind, labels }: Column, { charset }: Field): Cell | undefined {
  if (!labels || value === null || value === undefined) return value;
  if (kind === 'enum') return labels[(value as number) - 1] ?? 0;
  const bits = BigInt(value as number | bigint);
  const comma = Buffer.from(WIDE_COMMAS[charset] ?? ',');
  const chosen = labels.filter((_, bit) => (bits >> BigInt(bit)) & 1n);
  return Buffer.concat(chosen.flatMap((label, i) => [i > 0 ? comma : EMPTY, label]));
}

/** Every transaction repeats its Table_maps, so they are remembered, and decoded again only when they change. */
export class LoggedTables {
  readonly #byId = new LRUCache<number, LoggedTable>({ max: 4096 });
  readonly #mapper: Mapper;

  constructor(mapper: Mapper) {
    this.#mapper = mapper;
  }

  define(event: Buffer, checksumLength: number, dialect: RowDialect): void {
    const id = tableIdOf(event);
    const end = event.length - checksumLength;
    if (this.#byId.get(id)?.event.compare(event, EVENT_HEADER_LENGTH, end, EVENT_HEADER_LENGTH) === 0) return;
    this.#byId.set(id, new LoggedTable(Buffer.from(event.subarray(0, end)), dialect, this.#mapper));
  }

  /** The table of a rows event. */
  of(event: Buffer): LoggedTable {
    const table = this.#byId.get(tableIdOf(event));
    if (!table) throw new SyncError('SYNC_UNSAFE_EVENT', 'The binlog has rows without the Table_map that names them.');
    return table;
  }
}
