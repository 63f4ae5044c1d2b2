import { encodeBitmap, hasHighBit } from './bitmap.ts';
import { ColumnType } from './columns.ts';
import { encodePacked, Reader } from './reader.ts';
import type { Column, ColumnKind, KeyPart, RowDialect } from './types.ts';

/** The tail of a Table_map is a list of: field (1) | packed length | value. */
const Field = {
  SIGNEDNESS: 1,
  DEFAULT_CHARSET: 2,
  COLUMN_CHARSET: 3,
  COLUMN_NAME: 4,
  SET_LABELS: 5,
  ENUM_LABELS: 6,
  GEOMETRY_TYPE: 7,
  SIMPLE_PRIMARY_KEY: 8,
  PRIMARY_KEY_WITH_PREFIX: 9,
  ENUM_AND_SET_DEFAULT_CHARSET: 10,
  ENUM_AND_SET_COLUMN_CHARSET: 11,
  COLUMN_VISIBILITY: 12,
  VECTOR_DIMENSIONS: 13,
} as const;

const NUMERIC_KINDS = new Set<ColumnKind>(['integer', 'year', 'float', 'double', 'decimal']);

/** Most fields have an entry only for the columns that they apply to. */
function columnsOf(field: number, columns: readonly Column[], dialect: RowDialect): Column[] {
  return columns.filter(({ kind, type }) => {
    switch (field) {
      case Field.SIGNEDNESS:
        return NUMERIC_KINDS.has(kind);
      case Field.DEFAULT_CHARSET:
      case Field.COLUMN_CHARSET:
        return kind === 'string' || (kind === 'geometry' && dialect === 'mariadb');
      case Field.ENUM_AND_SET_DEFAULT_CHARSET:
      case Field.ENUM_AND_SET_COLUMN_CHARSET:
        return kind === 'enum' || kind === 'set';
      case Field.SET_LABELS:
        return kind === 'set';
      case Field.ENUM_LABELS:
        return kind === 'enum';
      case Field.GEOMETRY_TYPE:
        return kind === 'geometry';
      case Field.VECTOR_DIMENSIONS:
        return type === ColumnType.VECTOR;
      default:
        return true;
    }
  });
}

/** Fills in `columns`, and returns the primary key. Unknown fields are passed over. */
export function readOptionalMetadata(fields: Reader, columns: readonly Column[], dialect: RowDialect): KeyPart[] {
  const primaryKey: KeyPart[] = [];
  while (!fields.done) {
    const field = fields.uint(1);
    const value = new Reader(fields.bytes(fields.packed()), `field ${field} of a Table_map's optional metadata`);
    if (field !== Field.SIMPLE_PRIMARY_KEY && field !== Field.PRIMARY_KEY_WITH_PREFIX) {
      readField(field, value, columnsOf(field, columns, dialect));
      continue;
    }
    while (!value.done) {
      const column = value.packed();
      if (column >= columns.length) throw value.malformed('names a column that the table lacks');
      primaryKey.push({ column, prefix: field === Field.SIMPLE_PRIMARY_KEY ? 0 : value.packed() });
    }
  }
  return primaryKey;
}

function readField(field: number, value: Reader, columns: Column[]): void {
  switch (field) {
    case Field.SIGNEDNESS:
      for (const [index, column] of columns.entries()) column.unsigned = hasHighBit(value.buffer, index);
      return;
    case Field.COLUMN_VISIBILITY:
      for (const [index, column] of columns.entries()) column.visible = hasHighBit(value.buffer, index);
      return;
    case Field.DEFAULT_CHARSET:
    case Field.ENUM_AND_SET_DEFAULT_CHARSET: {
      const usual = value.packed();
      for (const column of columns) column.collation = usual;
      while (!value.done) {
        const exception = columns[value.packed()];
        if (!exception) throw value.malformed('names a column that the table lacks');
        exception.collation = value.packed();
      }
      return;
    }
    case Field.COLUMN_CHARSET:
    case Field.ENUM_AND_SET_COLUMN_CHARSET:
      for (const column of columns) column.collation = value.packed();
      break;
    case Field.COLUMN_NAME:
      for (const column of columns) column.name = value.bytes(value.packed()).toString();
      break;
    case Field.SET_LABELS:
    case Field.ENUM_LABELS:
      for (const column of columns) column.labels = readLabels(value);
      break;
    case Field.GEOMETRY_TYPE:
      for (const column of columns) column.geometryType = value.packed();
      break;
    case Field.VECTOR_DIMENSIONS:
      for (const column of columns) column.dimensions = value.packed();
      break;
    default:
      return;
  }
  if (!value.done) throw value.malformed('describes more columns than the table has');
}

function readLabels(value: Reader): Buffer[] {
  const labels: Buffer[] = [];
  for (let count = value.packed(); count > 0; count--) labels.push(value.bytes(value.packed()));
  return labels;
}

/** The full metadata of `columns`, in the order in which the servers write it. */
export function encodeOptionalMetadata(
  columns: readonly Column[],
  primaryKey: readonly KeyPart[],
  dialect: RowDialect,
): Buffer {
  const fields: Buffer[] = [];
  const add = (field: number, parts: Buffer[]): void => {
    const value = Buffer.concat(parts);
    if (value.length > 0) fields.push(Buffer.of(field), encodePacked(value.length), value);
  };
  const addEach = (field: number, encode: (column: Column) => Buffer[]): void =>
    add(field, columnsOf(field, columns, dialect).flatMap(encode));
  const addBits = (field: number, bit: (column: Column) => boolean): void =>
    add(field, [encodeBitmap(columnsOf(field, columns, dialect).map(bit), 'high')]);
  const number = (value: number | undefined): Buffer[] => (value === undefined ? [] : [encodePacked(value)]);
  const sized = (bytes: Buffer): Buffer[] => [encodePacked(bytes.length), bytes];
  const labelList = ({ labels = [] }: Column): Buffer[] => [encodePacked(labels.length), ...labels.flatMap(sized)];

  addBits(Field.SIGNEDNESS, (column) => column.unsigned);
  addEach(Field.COLUMN_CHARSET, (column) => number(column.collation));
  addEach(Field.GEOMETRY_TYPE, (column) => number(column.geometryType));
  addEach(Field.VECTOR_DIMENSIONS, (column) => number(column.dimensions));
  addEach(Field.COLUMN_NAME, (column) => sized(Buffer.from(column.name ?? '')));
  addEach(Field.ENUM_AND_SET_COLUMN_CHARSET, (column) => number(column.collation));
  addEach(Field.SET_LABELS, labelList);
  addEach(Field.ENUM_LABELS, labelList);
  const hasPrefix = primaryKey.some((part) => part.prefix > 0);
  const keyNumbers = primaryKey.flatMap(({ column, prefix }) => (hasPrefix ? [column, prefix] : [column]));
  add(hasPrefix ? Field.PRIMARY_KEY_WITH_PREFIX : Field.SIMPLE_PRIMARY_KEY, keyNumbers.map(encodePacked));
  if (columns.some((column) => column.visible !== undefined)) {
    addBits(Field.COLUMN_VISIBILITY, (column) => column.visible === true);
  }
  return Buffer.concat(fields);
}
