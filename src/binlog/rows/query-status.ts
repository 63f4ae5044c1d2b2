import { Reader } from './reader.ts';

/** The session state in a Query event is a list of: code (1) | value, whose size follows from the code. */
export const StatusCode = {
  FLAGS: 0,
  SQL_MODE: 1,
  AUTO_INCREMENT: 3,
  CHARSET: 4,
  TIME_ZONE: 5,
  CATALOG: 6,
  TIME_NAMES: 7,
  DATABASE_COLLATION: 8,
  TABLES_FOR_UPDATE: 9,
  MASTER_DATA_WRITTEN: 10,
  INVOKER: 11,
  UPDATED_DATABASES: 12,
  MICROSECONDS: 13,
  EXPLICIT_TIMESTAMP_DEFAULTS: 16,
  DDL_XID: 17,
  UTF8MB4_COLLATION: 18,
  REQUIRE_PRIMARY_KEY: 19,
  TABLE_ENCRYPTION: 20,
  MARIADB_MICROSECONDS: 128,
  MARIADB_XID: 129,
  MARIADB_ALTER_PHASE: 130,
  MARIADB_COLLATIONS: 131,
} as const;

/** In place of the count of UPDATED_DATABASES: any database, and no names follow. */
export const ANY_DATABASE = 254;

/** COMMIT ALTER and ROLLBACK ALTER name the sequence number of their START ALTER. */
const ENDS_ALTER = 0x04 | 0x08;

const FIXED_SIZES: Partial<Record<number, number>> = {
  [StatusCode.FLAGS]: 4,
  [StatusCode.SQL_MODE]: 8,
  [StatusCode.AUTO_INCREMENT]: 4,
  [StatusCode.CHARSET]: 6,
  [StatusCode.TIME_NAMES]: 2,
  [StatusCode.DATABASE_COLLATION]: 2,
  [StatusCode.TABLES_FOR_UPDATE]: 8,
  [StatusCode.MASTER_DATA_WRITTEN]: 4,
  [StatusCode.MICROSECONDS]: 3,
  [StatusCode.EXPLICIT_TIMESTAMP_DEFAULTS]: 1,
  [StatusCode.DDL_XID]: 8,
  [StatusCode.UTF8MB4_COLLATION]: 2,
  [StatusCode.REQUIRE_PRIMARY_KEY]: 1,
  [StatusCode.TABLE_ENCRYPTION]: 1,
  [StatusCode.MARIADB_MICROSECONDS]: 3,
  [StatusCode.MARIADB_XID]: 8,
};

/** The values by code, in their order. Like a server, it stops at the first code that it does not know. */
export function decodeQueryStatus(status: Buffer): Map<number, Buffer> {
  const values = new Map<number, Buffer>();
  const reader = new Reader(status, "a Query event's session state");
  while (!reader.done) {
    const code = reader.uint(1);
    const start = reader.offset;
    if (!skipValue(code, reader)) break;
    values.set(code, status.subarray(start, reader.offset));
  }
  return values;
}

export function encodeQueryStatus(values: Iterable<[number, Buffer]>): Buffer {
  return Buffer.concat([...values].flatMap(([code, value]) => [Buffer.of(code), value]));
}

/** What decides how the statement's text is read. */
export function textSettings(values: Map<number, Buffer>): { sqlMode: bigint; clientCollation: number } {
  return {
    sqlMode: values.get(StatusCode.SQL_MODE)?.readBigUInt64LE() ?? 0n,
    clientCollation: values.get(StatusCode.CHARSET)?.readUInt16LE() ?? 0,
  };
}

/** The databases that MySQL noted a statement to use, those of its triggers included. It does not always know them. */
export function updatedDatabases(values: ReadonlyMap<number, Buffer>): string[] {
  return values.get(StatusCode.UPDATED_DATABASES)?.toString('utf8', 1).split('\0').filter(Boolean) ?? [];
}

function skipValue(code: number, reader: Reader): boolean {
  switch (code) {
    case StatusCode.TIME_ZONE:
    case StatusCode.CATALOG:
      reader.skip(reader.uint(1));
      return true;
    case StatusCode.INVOKER:
      reader.skip(reader.uint(1));
      reader.skip(reader.uint(1));
      return true;
    case StatusCode.UPDATED_DATABASES: {
      const count = reader.uint(1);
      for (let left = count === ANY_DATABASE ? 0 : count; left > 0; ) if (reader.uint(1) === 0) left--;
      return true;
    }
    case StatusCode.MARIADB_ALTER_PHASE:
      if (reader.uint(1) & ENDS_ALTER) reader.skip(8);
      return true;
    case StatusCode.MARIADB_COLLATIONS:
      reader.skip(4 * reader.uint(1));
      return true;
    default: {
      const size = FIXED_SIZES[code];
      reader.skip(size ?? 0);
      return size !== undefined;
    }
  }
}
