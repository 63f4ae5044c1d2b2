import { type Column, ColumnType, type Reply, type Row } from '../../wire/replies.ts';

export const OK: Reply = { kind: 'ok' };

export const text = (name: string): Column => ({ name, type: ColumnType.VAR_STRING });
export const u32 = (name: string): Column => ({ name, type: ColumnType.LONG, unsigned: true });
export const u64 = (name: string): Column => ({ name, type: ColumnType.LONGLONG, unsigned: true });

export function table(columns: readonly Column[], rows: Iterable<Row> | AsyncIterable<Row>): Reply {
  return { kind: 'rows', columns, rows };
}
