import { eventLogPos, eventServerId, FIRST_EVENT_OFFSET } from '../../binlog/event.ts';
import { EncryptedDisk } from '../../log/encryption/encrypted-disk.ts';
import type { LogFile } from '../../log/log-file.ts';
import { eventBatches, eventStartAt } from '../../log/lookup.ts';
import { describeTimelines, TIMELINE_COLUMNS } from '../../log/relay-dialect.ts';
import type { Limit, ShowBinlogEventsStatement } from '../../sql/syntax-tree.ts';
import type { Reply, Row } from '../../wire/replies.ts';
import { errors } from './errors.ts';
import { eventInfo, eventTypeName } from './event-info.ts';
import type { SessionState } from './session-state.ts';
import { table, text, u32, u64 } from './tables.ts';

const STATUS_COLUMNS = [text('File'), u64('Position'), text('Binlog_Do_DB'), text('Binlog_Ignore_DB')];
const EVENT_COLUMNS = [
  text('Log_name'),
  u64('Pos'),
  text('Event_type'),
  u32('Server_id'),
  u64('End_log_pos'),
  text('Info'),
];
const NUMERIC_TIMELINE_COLUMNS = ['Timeline', 'Origin_server_id', 'End_position'];
const ENCRYPTED_COLUMN_SINCE = 80014;

export function showBinaryLogStatus({ view, server }: SessionState): Reply {
  const columns = server.mariadb ? STATUS_COLUMNS : [...STATUS_COLUMNS, text('Executed_Gtid_Set')];
  const { end } = view;
  return table(columns, end ? [[end.file, end.offset, '', '', view.executed].slice(0, columns.length)] : []);
}

export function showBinaryLogs({ view, server, context }: SessionState): Reply {
  const columns = [text('Log_name'), u64('File_size')];
  if (!server.mariadb && server.id >= ENCRYPTED_COLUMN_SINCE) columns.push(text('Encrypted'));
  const { disk } = context.log;
  const encrypted = disk instanceof EncryptedDisk && disk.encrypts ? 'Yes' : 'No';
  return table(
    columns,
    view.files.map(({ name, size }) => [name, size, encrypted].slice(0, columns.length)),
  );
}

export function showTimelines({ context }: SessionState): Reply {
  return table(
    TIMELINE_COLUMNS.map((name) => (NUMERIC_TIMELINE_COLUMNS.includes(name) ? u64(name) : text(name))),
    describeTimelines(context.log).map((row) => TIMELINE_COLUMNS.map((name) => row[name])),
  );
}

export async function showBinlogEvents(statement: ShowBinlogEventsStatement, session: SessionState): Promise<Reply> {
  const { view, client } = session;
  if (client.rules !== undefined)
    throw errors.denied('SHOW BINLOG EVENTS would show what the rules of this account hide');
  const failed = (cause: string): Error => errors.commandFailed('SHOW BINLOG EVENTS', cause);
  const file = statement.file === undefined ? view.files[0] : view.file(statement.file);
  if (!file) throw failed('Could not find target log; see SHOW BINARY LOGS');
  const from = Math.max(statement.from ?? 0, FIRST_EVENT_OFFSET);
  if (from > file.size) throw failed(`Invalid pos specified; ${file.name} ends at ${file.size}`);
  const start = from < file.size ? await eventStartAt(file, from) : from;
  if (start !== from) throw failed(`Wrong offset; ${from} lies inside the event at ${start}`);
  return table(EVENT_COLUMNS, eventRows(file, from, statement.limit ?? { offset: 0, count: Infinity }));
}

async function* eventRows(file: LogFile, from: number, limit: Limit): AsyncGenerator<Row> {
  // The file may grow faster than the client reads.
  const end = file.size;
  const { checksumLength } = file.format;
  let index = -limit.offset;
  for await (const events of eventBatches(file, from)) {
    for (const { offset, bytes } of events) {
      if (index >= limit.count || offset >= end) return;
      if (index++ < 0) continue;
      const info = eventInfo(bytes, checksumLength, file.timeline.flavor);
      yield [file.name, offset, eventTypeName(bytes), eventServerId(bytes), eventLogPos(bytes), info];
    }
  }
}
