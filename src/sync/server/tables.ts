import { quoteIdentifier } from '../../sql/quote.ts';
import { errnoOf } from '../errors.ts';
import type { Cell, Field, FieldKind, Shape, TableName } from '../values/cells.ts';
import { EVIDENT_TYPES, type JsonTypes, parseJson } from '../values/json.ts';
import { quoteTable, textLiteral } from '../values/literals.ts';
import type { RawRow, Session } from './session.ts';

export interface TableColumn extends Field {
  /** As SHOW COLUMNS spells it: `varchar(20)`. */
  readonly type: string;
  readonly generated: boolean;
  readonly nullable: boolean;
}

/** A table as a server describes it. */
export interface Table extends Shape {
  readonly fields: readonly TableColumn[];
  /** The primary key first. */
  readonly uniqueKeys: readonly (readonly TableColumn[])[];
  readonly indexed: ReadonlySet<TableColumn>;
}

export interface ListedTable extends TableName {
  readonly type: string;
  readonly estimatedRows: number;
}

const NO_SUCH_TABLE = [1049, 1146];
/** MariaDB's types that are text to a client and bytes in the binlog. */
export const PACKED_TYPES = /^(uuid|inet[46])/;
const KINDS: readonly [RegExp, FieldKind][] = [
  [/^(\w*int\b(?<!point)|decimal|bit|year)/, 'number'],
  [/^(float|double)/, 'float'],
  [/^(date|time)/, 'temporal'],
  [/^enum/, 'enum'],
  [/^json/, 'json'],
];

/** From a row of SHOW FULL COLUMNS. */
function toColumn(row: RawRow): TableColumn {
  const [name = '', type = '', collation, nullable, , , extra = ''] = row.map((cell) => cell?.toString());
  const charset = collation?.split('_')[0]?.replace(/^utf8$/, 'utf8mb3') ?? 'binary';
  const kind = KINDS.find(([pattern]) => pattern.test(type))?.[1] ?? (charset === 'binary' ? 'bytes' : 'text');
  return {
    name,
    type,
    kind,
    charset,
    scale: Number(/^(?:decimal\(\d+,|(?:datetime|timestamp|time)\()(\d+)/.exec(type)?.[1] ?? 0),
    generated: /(VIRTUAL|STORED) GENERATED/.test(extra),
    nullable: nullable === 'YES',
  };
}

export function isMissingTable(error: unknown): boolean {
  return NO_SUCH_TABLE.includes(errnoOf(error) ?? 0);
}

export async function describeTable(session: Session, name: TableName): Promise<Table | undefined> {
  try {
    const fields = (await session.rows(`SHOW FULL COLUMNS FROM ${quoteTable(name)}`)).map(toColumn);
    const parts = await session.rows(`SHOW INDEX FROM ${quoteTable(name)}`);
    const indexed = new Set<TableColumn>();
    const keys = new Map<string, (TableColumn | undefined)[]>();
    for (const part of parts) {
      const [, repeats, key = '', , columnName] = part.map((cell) => cell?.toString());
      const column = fields.find((field) => field.name === columnName);
      if (column) indexed.add(column);
      if (Number(repeats) === 0) keys.set(key, [...(keys.get(key) ?? []), column]);
    }
    // A key on an expression has parts that are no column.
    const uniqueKeys = [...keys.values()].filter((key): key is TableColumn[] => !key.includes(undefined));
    return { database: name.database, table: name.table, fields, uniqueKeys, indexed };
  } catch (error) {
    if (isMissingTable(error)) return undefined;
    throw error;
  }
}

export function findColumn(table: Table, name: string): TableColumn | undefined {
  const wanted = name.toLowerCase();
  return table.fields.find((column) => column.name.toLowerCase() === wanted);
}

/** The text of SHOW CREATE TABLE or SHOW CREATE DATABASE; undefined if there is no such thing. */
export async function showCreate(session: Session, database: string, table?: string): Promise<string | undefined> {
  const object =
    table === undefined ? `DATABASE ${quoteIdentifier(database)}` : `TABLE ${quoteTable({ database, table })}`;
  try {
    return (await session.rows(`SHOW CREATE ${object}`))[0]?.[1]?.toString();
  } catch (error) {
    if (isMissingTable(error)) return undefined;
    throw error;
  }
}

export async function listDatabases(session: Session): Promise<string[]> {
  return (await session.rows('SHOW DATABASES')).map(([name]) => String(name));
}

/** Without views. */
export async function listTables(session: Session, database: string): Promise<ListedTable[]> {
  const rows = await session.rows(
    'SELECT TABLE_NAME, TABLE_TYPE, TABLE_ROWS FROM information_schema.TABLES ' +
      `WHERE TABLE_SCHEMA=${textLiteral(database)} AND TABLE_TYPE NOT LIKE '%VIEW' ORDER BY 1`,
  );
  return rows.map(([table, type, count]) => ({
    database,
    table: String(table),
    type: String(type),
    estimatedRows: Number(count?.toString() ?? 0),
  }));
}

/** What rules the table out, as the end of a sentence about it. */
export async function whyNotTransactional(
  session: Session,
  { database, table }: TableName,
): Promise<string | undefined> {
  const [found = []] = await session.rows(
    'SELECT t.TABLE_TYPE, t.ENGINE, (SELECT e.TRANSACTIONS FROM information_schema.ENGINES e WHERE e.ENGINE=t.ENGINE) ' +
      `FROM information_schema.TABLES t WHERE TABLE_SCHEMA=${textLiteral(database)} AND TABLE_NAME=${textLiteral(table)}`,
  );
  const [type, engine, transactional] = found.map(String);
  if (type !== 'BASE TABLE') return `is of the type ${type}, which sync cannot write. Exclude it in the rules.`;
  if (transactional === 'YES') return undefined;
  return `uses ${engine}, which has no transactions. Convert it to InnoDB, or exclude it in the rules.`;
}

/** Each foreign key that the account can see, as child and parent. */
export async function listForeignKeys(session: Session): Promise<[TableName, TableName][]> {
  const rows = await session.rows(
    'SELECT DISTINCT BINARY TABLE_SCHEMA, BINARY TABLE_NAME, BINARY REFERENCED_TABLE_SCHEMA, BINARY REFERENCED_TABLE_NAME ' +
      'FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL ' +
      "AND TABLE_SCHEMA NOT IN ('mysql','sys','performance_schema','information_schema')",
  );
  return rows.map((row) => [
    { database: String(row[0]), table: String(row[1]) },
    { database: String(row[2]), table: String(row[3]) },
  ]);
}

/** Selects a column so that `readCells` loses nothing. */
export function selectExpression({ name, kind, type }: TableColumn): string {
  const column = quoteIdentifier(name);
  // The server prints a FLOAT with six digits only.
  if (kind === 'float') return `${column}*1e0`;
  if (/^(bit|year)|zerofill/.test(type)) return `${column}+0`;
  return PACKED_TYPES.test(type) ? `CAST(${column} AS BINARY)` : column;
}

/** MySQL sends JSON only as text, so the types inside are asked for beside it. */
function selectJsonTypes({ name }: TableColumn): string {
  const column = quoteIdentifier(name);
  const typesAt = (path: string): string =>
    `IFNULL((SELECT JSON_OBJECTAGG(binrelay_n,JSON_TYPE(binrelay_v)) FROM JSON_TABLE(${column},'${path}' ` +
    "COLUMNS (binrelay_n FOR ORDINALITY, binrelay_v JSON PATH '$')) binrelay_nodes " +
    `WHERE JSON_TYPE(binrelay_v) NOT IN (${EVIDENT_TYPES.map(textLiteral).join()})),JSON_OBJECT())`;
  const lists = `'members',CAST(${typesAt('$**.*')} AS JSON),'items',CAST(${typesAt('$**[*]')} AS JSON)`;
  return `JSON_OBJECT('root',JSON_TYPE(${column}),${lists})`;
}

/** Every column, and then the types inside each JSON column. */
export function selectList({ fields }: Table): string {
  return [...fields.map(selectExpression), ...fields.filter(({ kind }) => kind === 'json').map(selectJsonTypes)].join();
}

export function selectAll(table: Table): string {
  return `SELECT ${selectList(table)} FROM ${quoteTable(table)}`;
}

function readCell(bytes: Buffer, { kind, type }: TableColumn, jsonTypes: Buffer | null | undefined): Cell {
  switch (kind) {
    case 'number': {
      const text = bytes.toString('latin1');
      if (type.startsWith('decimal')) return text;
      return Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);
    }
    case 'float':
      return Number(bytes.toString('latin1'));
    case 'temporal':
      return bytes.toString('latin1');
    case 'json':
      return parseJson(bytes.toString(), jsonTypes ? (JSON.parse(jsonTypes.toString()) as JsonTypes) : undefined);
    case 'enum':
      return bytes.length === 0 && !/[(,]''[,)]/.test(type) ? 0 : bytes;
    default:
      return bytes;
  }
}

/** A row of `selectList`, or of `selectExpression` alone where the types inside JSON do not matter. */
export function readCells(columns: readonly TableColumn[], row: RawRow): Cell[] {
  let nextTypes = columns.length;
  return columns.map((column, i) => {
    const jsonTypes = column.kind === 'json' ? row[nextTypes++] : undefined;
    return row[i] ? readCell(row[i], column, jsonTypes) : null;
  });
}
