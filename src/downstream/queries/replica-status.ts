import { type Column, ColumnType, type Reply, type Value } from '../../wire/replies.ts';
import { errors } from './errors.ts';
import type { SessionState } from './session-state.ts';
import { table, text, u32, u64 } from './tables.ts';

const texts = (names: string): Column[] => names.split(' ').map(text);

const COMMON_COLUMNS: Column[] = [
  ...texts('Slave_IO_State Master_Host Master_User'),
  u32('Master_Port'),
  u32('Connect_Retry'),
  text('Master_Log_File'),
  u64('Read_Master_Log_Pos'),
  text('Relay_Log_File'),
  u64('Relay_Log_Pos'),
  ...texts('Relay_Master_Log_File Slave_IO_Running Slave_SQL_Running Replicate_Do_DB Replicate_Ignore_DB'),
  ...texts('Replicate_Do_Table Replicate_Ignore_Table Replicate_Wild_Do_Table Replicate_Wild_Ignore_Table'),
  u32('Last_Errno'),
  text('Last_Error'),
  u32('Skip_Counter'),
  u64('Exec_Master_Log_Pos'),
  u64('Relay_Log_Space'),
  text('Until_Condition'),
  text('Until_Log_File'),
  u64('Until_Log_Pos'),
  ...texts('Master_SSL_Allowed Master_SSL_CA_File Master_SSL_CA_Path Master_SSL_Cert Master_SSL_Cipher Master_SSL_Key'),
  u64('Seconds_Behind_Master'),
  text('Master_SSL_Verify_Server_Cert'),
  u32('Last_IO_Errno'),
  text('Last_IO_Error'),
  u32('Last_SQL_Errno'),
  text('Last_SQL_Error'),
  text('Replicate_Ignore_Server_Ids'),
  u32('Master_Server_Id'),
];

const DELAY_COLUMNS: Column[] = [u32('SQL_Delay'), u32('SQL_Remaining_Delay'), text('Slave_SQL_Running_State')];

const MYSQL_COLUMNS: Column[] = [
  ...COMMON_COLUMNS,
  ...texts('Master_UUID Master_Info_File'),
  ...DELAY_COLUMNS,
  u64('Master_Retry_Count'),
  ...texts('Master_Bind Last_IO_Error_Timestamp Last_SQL_Error_Timestamp Master_SSL_Crl Master_SSL_Crlpath'),
  text('Retrieved_Gtid_Set'),
  text('Executed_Gtid_Set'),
  u32('Auto_Position'),
  ...texts('Replicate_Rewrite_DB Channel_Name Master_TLS_Version Master_public_key_path'),
  u32('Get_master_public_key'),
  text('Network_Namespace'),
];

const MARIADB_COLUMNS: Column[] = [
  ...COMMON_COLUMNS,
  ...texts('Master_SSL_Crl Master_SSL_Crlpath Using_Gtid Gtid_IO_Pos'),
  ...texts('Replicate_Do_Domain_Ids Replicate_Ignore_Domain_Ids Parallel_Mode'),
  ...DELAY_COLUMNS,
  u64('Slave_DDL_Groups'),
  u64('Slave_Non_Transactional_Groups'),
  u64('Slave_Transactional_Groups'),
  text('Replicate_Rewrite_DB'),
];

const MARIADB_ALL_COLUMNS: Column[] = [
  ...texts('Connection_name Slave_SQL_State'),
  ...MARIADB_COLUMNS,
  u32('Retried_transactions'),
  u64('Max_relay_log_size'),
  u32('Executed_log_entries'),
  u32('Slave_received_heartbeats'),
  { name: 'Slave_heartbeat_period', type: ColumnType.DOUBLE, decimals: 3 },
  text('Gtid_Slave_Pos'),
];

const CANNOT_CONNECT = 2003;
const IO_THREAD = {
  streaming: { running: 'Yes', state: 'Waiting for source to send event' },
  connecting: { running: 'Connecting', state: 'Connecting to source' },
  stopped: { running: 'No', state: '' },
};

/** The relay as a replica that has applied whatever it has stored. Columns with no meaning here are empty or 0. */
export function showReplicaStatus(
  session: SessionState,
  { legacy, all, channel }: { legacy: boolean; all: boolean; channel?: string },
): Reply {
  const { mariadb } = session.server;
  if (all && !mariadb) throw errors.syntax("SHOW ALL SLAVES STATUS is MariaDB's; use SHOW REPLICA STATUS");
  if (channel) throw errors.unknownChannel(channel, mariadb);
  const values = statusFields(session);
  const columns = mariadb ? (all ? MARIADB_ALL_COLUMNS : MARIADB_COLUMNS) : MYSQL_COLUMNS;
  const row = columns.map(({ name, type }) =>
    name in values ? (values[name] ?? null) : type === ColumnType.VAR_STRING ? '' : 0,
  );
  return table(mariadb || legacy ? columns : columns.map(renamed), [row]);
}

function renamed(column: Column): Column {
  return { ...column, name: column.name.replace(/master/i, 'Source').replace('Slave', 'Replica') };
}

function statusFields({ context, view }: SessionState): Record<string, Value> {
  const link = context.sourceLink();
  const { file = '', offset = 0 } = view.end ?? {};
  const gtids = view.executed;
  return {
    Slave_IO_State: IO_THREAD[link.state].state,
    Slave_IO_Running: IO_THREAD[link.state].running,
    Slave_SQL_Running: 'Yes',
    Master_Host: link.host,
    Master_User: link.user,
    Master_Port: link.port,
    Master_SSL_Allowed: link.tls ? 'Yes' : 'No',
    Master_Server_Id: view.origin?.serverId ?? 0,
    Master_UUID: view.origin?.uuid ?? '',
    Master_Log_File: file,
    Read_Master_Log_Pos: offset,
    Relay_Log_File: file,
    Relay_Log_Pos: offset,
    Relay_Master_Log_File: file,
    Exec_Master_Log_Pos: offset,
    Relay_Log_Space: view.files.reduce((sum, { size }) => sum + size, 0),
    Seconds_Behind_Master: link.state === 'streaming' ? Math.floor(link.lagSeconds) : null,
    Last_IO_Errno: link.error ? (link.error.errno ?? CANNOT_CONNECT) : 0,
    Last_IO_Error: link.error?.message ?? '',
    Until_Condition: 'None',
    SQL_Remaining_Delay: null,
    Using_Gtid: 'No',
    Retrieved_Gtid_Set: gtids,
    Executed_Gtid_Set: gtids,
    Gtid_IO_Pos: gtids,
    Gtid_Slave_Pos: gtids,
  };
}
