import { decimalSize } from './decimal.ts';
import { UnreadableRows } from './errors.ts';
import type { Reader } from './reader.ts';
import type { Column, ColumnKind, RowDialect } from './types.ts';

export const ColumnType = {
  TINY: 1,
  SHORT: 2,
  LONG: 3,
  FLOAT: 4,
  DOUBLE: 5,
  TIMESTAMP: 7,
  LONGLONG: 8,
  INT24: 9,
  DATE: 10,
  TIME: 11,
  DATETIME: 12,
  YEAR: 13,
  NEWDATE: 14,
  VARCHAR: 15,
  BIT: 16,
  TIMESTAMP2: 17,
  DATETIME2: 18,
  TIME2: 19,
  TYPED_ARRAY: 20,
  BLOB_COMPRESSED: 140,
  VARCHAR_COMPRESSED: 141,
  VECTOR: 242,
  JSON: 245,
  NEWDECIMAL: 246,
  ENUM: 247,
  SET: 248,
  BLOB: 252,
  STRING: 254,
  GEOMETRY: 255,
} as const;

type Layout = { kind: ColumnKind } & Partial<Pick<Column, 'type' | 'fixedSize' | 'lengthBytes' | 'width' | 'scale'>>;

const WITHOUT_METADATA: Partial<Record<number, Layout>> = {
  [ColumnType.TINY]: { kind: 'integer', fixedSize: 1 },
  [ColumnType.SHORT]: { kind: 'integer', fixedSize: 2 },
  [ColumnType.INT24]: { kind: 'integer', fixedSize: 3 },
  [ColumnType.LONG]: { kind: 'integer', fixedSize: 4 },
  [ColumnType.LONGLONG]: { kind: 'integer', fixedSize: 8 },
  [ColumnType.YEAR]: { kind: 'year', fixedSize: 1 },
  [ColumnType.DATE]: { kind: 'date', fixedSize: 3 },
  [ColumnType.NEWDATE]: { kind: 'date', fixedSize: 3 },
  [ColumnType.TIME]: { kind: 'time', fixedSize: 3 },
  [ColumnType.TIMESTAMP]: { kind: 'timestamp', fixedSize: 4 },
  [ColumnType.DATETIME]: { kind: 'datetime', fixedSize: 8 },
};

const OLD_TEMPORAL_TYPES = new Set<number>([ColumnType.TIME, ColumnType.TIMESTAMP, ColumnType.DATETIME]);

/** Takes one column's share of a Table_map's metadata block. */
export function readColumn(loggedType: number, metadata: Reader, dialect: RowDialect): Column {
  // MariaDB 5.3 gave these types fractions, and so other sizes, without saying so in the log.
  if (dialect === 'mariadb' && OLD_TEMPORAL_TYPES.has(loggedType)) {
    throw new UnreadableRows(
      'a time column is in the format of MariaDB before 10.1, whose size is not logged; ' +
        'rebuild the table with mysql56_temporal_format=ON and ALTER TABLE ... FORCE',
    );
  }
  const start = metadata.offset;
  const layout = readLayout(loggedType, metadata);
  return {
    loggedType,
    metadata: metadata.buffer.subarray(start, metadata.offset),
    type: layout.type ?? loggedType,
    kind: layout.kind,
    fixedSize: layout.fixedSize ?? 0,
    lengthBytes: layout.lengthBytes ?? 0,
    width: layout.width ?? 0,
    scale: layout.scale ?? 0,
    nullable: false,
    unsigned: false,
  };
}

function readLayout(type: number, metadata: Reader): Layout {
  switch (type) {
    case ColumnType.FLOAT:
      metadata.skip(1);
      return { kind: 'float', fixedSize: 4 };
    case ColumnType.DOUBLE:
      metadata.skip(1);
      return { kind: 'double', fixedSize: 8 };
    case ColumnType.NEWDECIMAL: {
      const width = metadata.uint(1);
      const scale = within(metadata, 0, width);
      return { kind: 'decimal', fixedSize: decimalSize(width, scale), width, scale };
    }
    case ColumnType.BIT: {
      const width = within(metadata, 0, 7) + 8 * within(metadata, 0, 8);
      if (width < 1 || width > 64) throw metadata.malformed(`describes a BIT of ${width} bits`);
      return { kind: 'bit', fixedSize: Math.ceil(width / 8), width };
    }
    case ColumnType.TIME2:
      return temporal('time', 3, metadata);
    case ColumnType.TIMESTAMP2:
      return temporal('timestamp', 4, metadata);
    case ColumnType.DATETIME2:
      return temporal('datetime', 5, metadata);
    case ColumnType.VARCHAR:
    case ColumnType.VARCHAR_COMPRESSED:
      return text(metadata.uint(2));
    case ColumnType.STRING:
      return readStringLayout(metadata);
    case ColumnType.BLOB:
    case ColumnType.BLOB_COMPRESSED:
    case ColumnType.VECTOR:
      return { kind: 'string', lengthBytes: within(metadata, 1, 4) };
    case ColumnType.GEOMETRY:
      return { kind: 'geometry', lengthBytes: within(metadata, 1, 4) };
    case ColumnType.JSON:
      return { kind: 'json', lengthBytes: within(metadata, 1, 4) };
    case ColumnType.TYPED_ARRAY:
      return readTypedArrayLayout(metadata);
    default: {
      const layout = WITHOUT_METADATA[type];
      if (!layout) throw new UnreadableRows(`column type ${type} is unknown to this version of binrelay`);
      return layout;
    }
  }
}

/** CHAR, ENUM and SET: real type (1) | size (1). Two inverted bits of the type carry a CHAR's size past 255. */
function readStringLayout(metadata: Reader): Layout {
  const type = metadata.uint(1);
  if (type === ColumnType.ENUM) return { kind: 'enum', type, fixedSize: within(metadata, 1, 2) };
  if (type === ColumnType.SET) return { kind: 'set', type, fixedSize: within(metadata, 1, 8) };
  return text(metadata.uint(1) | ((~type & 0x30) << 4));
}

/** The hidden column behind a multi-valued index: its elements' type and metadata. Its cells are JSON. */
function readTypedArrayLayout(metadata: Reader): Layout {
  const elementType = metadata.uint(1);
  if (elementType === ColumnType.VARCHAR) metadata.skip(3);
  else if (elementType === ColumnType.NEWDECIMAL) metadata.skip(2);
  else if (elementType >= ColumnType.TIMESTAMP2 && elementType <= ColumnType.TIME2) metadata.skip(1);
  return { kind: 'json', lengthBytes: 4 };
}

function text(width: number): Layout {
  return { kind: 'string', lengthBytes: width > 255 ? 2 : 1, width };
}

function temporal(kind: ColumnKind, wholeSize: number, metadata: Reader): Layout {
  const scale = within(metadata, 0, 6);
  return { kind, fixedSize: wholeSize + Math.ceil(scale / 2), scale };
}

function within(metadata: Reader, least: number, most: number): number {
  const value = metadata.uint(1);
  if (value < least || value > most) throw metadata.malformed(`holds ${value} where ${least} to ${most} is valid`);
  return value;
}

/** A column that the server computes for a functional index or a long unique key. SQL cannot name it. */
export function isInternalColumn(column: Column): boolean {
  return column.type === ColumnType.TYPED_ARRAY || /^(!hidden!|DB_ROW_HASH_\d+$)/.test(column.name ?? '');
}
