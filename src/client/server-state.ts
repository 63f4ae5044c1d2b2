import type { Position } from '../binlog/position.ts';
import { type ServerConnection, SourceError } from './connect.ts';

const ER_PARSE_ERROR = 1064;

/** Bytes in a session whose results are binary. */
type Text = string | Buffer;

/** By lower-case name. */
export async function readVariables(
  connection: ServerConnection,
  pattern = '%',
  scope: 'GLOBAL' | 'SESSION' = 'GLOBAL',
): Promise<Record<string, string>> {
  const rows = await connection.query<{ Variable_name: Text; Value: Text | null }>(`SHOW ${scope} VARIABLES LIKE ?`, [
    pattern,
  ]);
  return Object.fromEntries(rows.map((row) => [String(row.Variable_name).toLowerCase(), String(row.Value ?? '')]));
}

/** Undefined when the binlog is off. */
export async function readBinlogEnd(connection: ServerConnection): Promise<Position | undefined> {
  const read = (sql: string): Promise<{ File: Text; Position: Text }[]> => connection.query(sql);
  const [row] = await read('SHOW MASTER STATUS').catch((error: unknown) => {
    if (error instanceof SourceError && error.errno === ER_PARSE_ERROR) return read('SHOW BINARY LOG STATUS');
    throw error;
  });
  return row && { file: String(row.File), offset: Number(String(row.Position)) };
}
