import { quoteIdentifier } from '../../sql/quote.ts';
import { type Column, ColumnType, type Reply } from '../../wire/replies.ts';
import { errors } from './errors.ts';
import type { ConnectionEntry } from './query-context.ts';
import type { SessionState } from './session-state.ts';
import { table, text, u32 } from './tables.ts';

const PROCESS_COLUMNS: Column[] = [
  { name: 'Id', type: ColumnType.LONGLONG },
  ...['User', 'Host', 'db', 'Command'].map(text),
  { name: 'Time', type: ColumnType.LONG },
  ...['State', 'Info'].map(text),
];
const PROGRESS_COLUMN: Column = { name: 'Progress', type: ColumnType.DOUBLE, decimals: 3 };

const STATES: Record<ConnectionEntry['command'], string> = {
  Sleep: '',
  Query: 'executing',
  'Binlog Dump': 'Sending binlog events',
  'Binlog Dump GTID': 'Sending binlog events',
};

const mayControl = ({ client }: SessionState, entry: ConnectionEntry): boolean =>
  client.role === 'admin' || entry.user === client.user;

/** As on a real server, an ordinary account sees only its own connections. */
export function showProcesslist(session: SessionState, sql: string): Reply {
  const { mariadb } = session.server;
  const rows = [...session.context.connections()]
    .filter((entry) => mayControl(session, entry))
    .map(({ id, user, host, port, database, command, since }) => [
      id,
      user,
      `${host}:${port}`,
      database ?? null,
      command,
      Math.max(0, Math.floor((Date.now() - since) / 1000)),
      STATES[command],
      id === session.client.id ? sql.slice(0, 100) : null,
      ...(mariadb ? ['0.000'] : []),
    ]);
  return table(mariadb ? [...PROCESS_COLUMNS, PROGRESS_COLUMN] : PROCESS_COLUMNS, rows);
}

export function showReplicas({ context, server }: SessionState, legacy: boolean): Reply {
  const [id, sourceId, uuidName] =
    legacy || server.mariadb ? ['Server_id', 'Master_id', 'Slave_UUID'] : ['Server_Id', 'Source_Id', 'Replica_UUID'];
  const columns = [u32(id), text('Host'), u32('Port'), u32(sourceId), ...(server.mariadb ? [] : [text(uuidName)])];
  const rows = [...context.connections()].flatMap(({ registration, host }) => {
    if (!registration) return [];
    const { serverId, port, uuid = '' } = registration;
    return [[serverId, registration.host || host, port, context.log.identity.serverId, uuid].slice(0, columns.length)];
  });
  return table(columns, rows);
}

/** The privileges that amount to the account's role, under the names that tools look for. */
export function showGrants({ client, server }: SessionState): Reply {
  const privileges = [
    ...(client.role === 'admin' ? ['PROCESS', 'SUPER'] : []),
    'REPLICATION SLAVE',
    ...(server.mariadb && server.id >= 100502 ? ['BINLOG MONITOR', 'SLAVE MONITOR'] : ['REPLICATION CLIENT']),
  ];
  const grant = `GRANT ${privileges.join(', ')} ON *.* TO ${quoteIdentifier(client.user)}@\`%\``;
  return table([text(`Grants for ${client.user}@%`)], [[grant]]);
}

export function kill(session: SessionState, id: bigint, queryOnly: boolean): void {
  const entry = [...session.context.connections()].find((candidate) => BigInt(candidate.id) === id);
  if (!entry) throw errors.unknownThread(id);
  if (!mayControl(session, entry)) throw errors.notOwner(id);
  // A dump, or a query that runs on the source, can be interrupted only by ending its connection.
  const isBusy = entry.command !== 'Sleep' && entry.id !== session.client.id;
  if (!queryOnly || isBusy) session.context.kill(entry.id);
}
