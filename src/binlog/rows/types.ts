/** The servers agree on row images but count different columns in a Table_map's optional metadata. */
export type RowDialect = 'mysql' | 'mariadb';

/** What decides how a column's `Value` is to be read. */
export type ColumnKind =
  | 'integer' // number, or bigint outside the safe range
  | 'bit' // as integer, unsigned
  | 'year' // number: 0 or 1901 to 2155
  | 'enum' // number: the label's index from 1; 0 is the invalid value ''
  | 'set' // as integer: a bit for each label
  | 'float' // number: the 32-bit value, widened exactly
  | 'double' // number
  | 'decimal' // string with every digit of the scale: '-12.50'
  | 'date' // string: '2024-02-29', '0000-00-00'
  | 'time' // string: '-838:59:59.000001'
  | 'datetime' // string: '2024-02-29 23:59:59.999'
  | 'timestamp' // as datetime, in UTC
  | 'string' // Buffer in the column's collation: CHAR, BINARY, TEXT, BLOB, VECTOR and MariaDB's JSON, UUID and INET
  | 'geometry' // Buffer: SRID (4) and WKB, as the servers store and accept it
  | 'json'; // JsonValue (MySQL)

/** A node of MySQL's binary JSON, with the types that JSON text cannot tell apart. */
export type JsonValue =
  | { readonly type: 'null' }
  | { readonly type: 'boolean'; readonly value: boolean }
  | { readonly type: 'integer' | 'unsigned'; readonly value: bigint }
  | { readonly type: 'double'; readonly value: number }
  | { readonly type: 'string' | 'date' | 'time' | 'datetime' | 'timestamp'; readonly value: string }
  | { readonly type: 'decimal'; readonly value: string; readonly precision: number; readonly scale: number }
  | { readonly type: 'opaque'; readonly columnType: number; readonly value: Buffer }
  | { readonly type: 'array'; readonly items: readonly JsonValue[] }
  | { readonly type: 'object'; readonly members: ReadonlyMap<string, JsonValue> };

/** A cell; `null` is SQL NULL. A Buffer is usually a view of its event, so copy one that is kept for long. */
export type Value = null | number | bigint | string | Buffer | JsonValue;

/** One entry for each column of the table; `undefined` where a partial row image leaves the column out. */
export type Row = (Value | undefined)[];

export interface Column {
  /** The type byte and the metadata bytes, as logged. */
  readonly loggedType: number;
  readonly metadata: Buffer;
  /** A `ColumnType`. ENUM and SET, which are logged as STRING, have their own here. */
  readonly type: number;
  readonly kind: ColumnKind;
  /** The size of a cell, or 0 if each cell starts with its length, in `lengthBytes` bytes. */
  readonly fixedSize: number;
  readonly lengthBytes: number;
  /** Most bytes of CHAR and VARCHAR, digits of DECIMAL, bits of BIT. */
  readonly width: number;
  /** Fractional digits of DECIMAL and the temporal types. */
  readonly scale: number;
  nullable: boolean;

  // The rest is optional metadata: complete only with binlog_row_metadata=FULL.
  unsigned: boolean;
  name?: string;
  /** The collation's id; see `charsetOf`. */
  collation?: number;
  /** Of ENUM and SET, in the column's collation. */
  labels?: readonly Buffer[];
  geometryType?: number;
  dimensions?: number;
  /** Logged by MySQL only. */
  visible?: boolean;
}

export interface KeyPart {
  /** An index into the table's columns. */
  readonly column: number;
  /** Characters of the column that the key covers; 0 for all. */
  readonly prefix: number;
}

export interface TableMap {
  readonly tableId: number;
  readonly flags: number;
  readonly database: string;
  readonly table: string;
  readonly columns: readonly Column[];
  /** Empty if the table has none, or without full metadata. */
  readonly primaryKey: readonly KeyPart[];
  /** Logged with binlog_row_metadata=FULL: every column has its name. */
  readonly hasFullMetadata: boolean;
}

export type RowsAction = 'insert' | 'update' | 'delete';

export interface RowsEvent {
  readonly action: RowsAction;
  readonly tableId: number;
  /** `RowsFlag` bits. */
  readonly flags: number;
  readonly columnCount: number;
  /** Where in the event the column count stands; all before it is independent of the columns. */
  readonly columnsAt: number;
  /** Bitmaps of the columns that each image holds; an insert has no before image, a delete no after image. */
  readonly beforeColumns: Buffer | undefined;
  readonly afterColumns: Buffer | undefined;
  /** After images may hold changes to JSON values in place of the values (binlog_row_value_options). */
  readonly partialJson: boolean;
  /** The row images, inflated if the event was compressed. */
  readonly images: Buffer;
}

export interface RowChange {
  readonly before: Row | undefined;
  readonly after: Row | undefined;
}

export const RowsFlag = {
  STATEMENT_END: 0x01,
  NO_FOREIGN_KEY_CHECKS: 0x02,
  RELAXED_UNIQUE_CHECKS: 0x04,
  /** MariaDB only. */
  NO_CHECK_CONSTRAINT_CHECKS: 0x80,
} as const;
