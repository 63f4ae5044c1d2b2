import type { ChecksumLength } from '../../binlog/checksum.ts';
import { decodeFormatDescription, decodeRotate, queryTextAt } from '../../binlog/control-events.ts';
import { EVENT_HEADER_LENGTH, EventFlag, EventType, eventFlags, eventLength, eventType } from '../../binlog/event.ts';
import type { Flavor } from '../../binlog/flavor.ts';
import { Gtid } from '../../binlog/gtid.ts';
import { isRowsEvent } from '../../binlog/rows/rows-event.ts';
import { decodeTableNames, TABLE_FLAGS_OFFSET, tableIdOf } from '../../binlog/rows/table-map.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import { formatGtidSet } from './log-view.ts';

/** The names that SHOW BINLOG EVENTS uses. */
const TYPE_NAMES: Record<number, string> = {
  [EventType.Query]: 'Query',
  [EventType.Stop]: 'Stop',
  [EventType.Rotate]: 'Rotate',
  [EventType.Intvar]: 'Intvar',
  [EventType.AppendBlock]: 'Append_block',
  [EventType.DeleteFile]: 'Delete_file',
  [EventType.Rand]: 'RAND',
  [EventType.UserVar]: 'User var',
  [EventType.FormatDescription]: 'Format_desc',
  [EventType.Xid]: 'Xid',
  [EventType.BeginLoadQuery]: 'Begin_load_query',
  [EventType.ExecuteLoadQuery]: 'Execute_load_query',
  [EventType.TableMap]: 'Table_map',
  [EventType.WriteRowsV1]: 'Write_rows_v1',
  [EventType.UpdateRowsV1]: 'Update_rows_v1',
  [EventType.DeleteRowsV1]: 'Delete_rows_v1',
  [EventType.Incident]: 'Incident',
  [EventType.Ignorable]: 'Ignorable',
  [EventType.RowsQuery]: 'Rows_query',
  [EventType.WriteRows]: 'Write_rows',
  [EventType.UpdateRows]: 'Update_rows',
  [EventType.DeleteRows]: 'Delete_rows',
  [EventType.Gtid]: 'Gtid',
  [EventType.AnonymousGtid]: 'Anonymous_Gtid',
  [EventType.PreviousGtids]: 'Previous_gtids',
  [EventType.TransactionContext]: 'Transaction_context',
  [EventType.ViewChange]: 'View_change',
  [EventType.XaPrepare]: 'XA_prepare',
  [EventType.PartialUpdateRows]: 'Update_rows_partial',
  [EventType.TransactionPayload]: 'Transaction_payload',
  [EventType.TaggedGtid]: 'Gtid_tagged_log_event',
  [EventType.AnnotateRows]: 'Annotate_rows',
  [EventType.BinlogCheckpoint]: 'Binlog_checkpoint',
  [EventType.MariadbGtid]: 'Gtid',
  [EventType.GtidList]: 'Gtid_list',
  [EventType.StartEncryption]: 'Start_encryption',
  [EventType.CompressedQuery]: 'Query_compressed',
  [EventType.CompressedWriteRowsV1]: 'Write_rows_compressed_v1',
  [EventType.CompressedUpdateRowsV1]: 'Update_rows_compressed_v1',
  [EventType.CompressedDeleteRowsV1]: 'Delete_rows_compressed_v1',
  [EventType.CompressedWriteRows]: 'Write_rows_compressed',
  [EventType.CompressedUpdateRows]: 'Update_rows_compressed',
  [EventType.CompressedDeleteRows]: 'Delete_rows_compressed',
};

const STATEMENT_END = 0x1;
const LAST_INSERT_ID = 1;
const QUERY_DATABASE_LENGTH_AT = EVENT_HEADER_LENGTH + 8;

export function eventTypeName(event: Buffer): string {
  return TYPE_NAMES[eventType(event)] ?? 'Unknown';
}

/** The Info column. `event` may be only the head of a large event. Empty for types that it does not describe. */
export function eventInfo(event: Buffer, checksumLength: ChecksumLength, flavor: Flavor): string {
  const type = eventType(event);
  const end = eventLength(event) - checksumLength;
  const body = event.subarray(EVENT_HEADER_LENGTH, end);
  if (isRowsEvent(type)) {
    return `table_id: ${tableIdOf(event)}${event.readUInt16LE(TABLE_FLAGS_OFFSET) & STATEMENT_END ? ' flags: STMT_END_F' : ''}`;
  }
  switch (type) {
    case EventType.FormatDescription:
      return `Server ver: ${decodeFormatDescription(event).serverVersion}, Binlog ver: ${body.readUInt16LE()}`;
    case EventType.Rotate: {
      const { file, offset } = decodeRotate(event, checksumLength);
      return `${file};pos=${offset}`;
    }
    case EventType.Query:
      return queryInfo(event, end);
    case EventType.Xid:
      return `COMMIT /* xid=${body.readBigUInt64LE()} */`;
    case EventType.Intvar:
      return `${body[0] === LAST_INSERT_ID ? 'LAST_INSERT_ID' : 'INSERT_ID'}=${body.readBigUInt64LE(1)}`;
    case EventType.Rand:
      return `rand_seed1=${body.readBigUInt64LE()},rand_seed2=${body.readBigUInt64LE(8)}`;
    case EventType.TableMap: {
      const { database, table } = decodeTableNames(event);
      return `table_id: ${tableIdOf(event)} (${database}.${table})`;
    }
    case EventType.RowsQuery:
      return `# ${body.toString('utf8', 1)}`;
    case EventType.AnnotateRows:
      return body.toString();
    case EventType.BinlogCheckpoint:
      return body.toString('utf8', 4);
    case EventType.XaPrepare:
      return xaPrepareInfo(body);
    case EventType.PreviousGtids:
      return formatGtidSet(flavor.decodeStateEvent(body));
    case EventType.GtidList:
      return `[${flavor.decodeStateEvent(body).toString()}]`;
    case EventType.Gtid:
    case EventType.AnonymousGtid:
    case EventType.TaggedGtid:
    case EventType.MariadbGtid: {
      const gtid = new Gtid();
      flavor.readGtid(event, 0, checksumLength, gtid);
      if (type !== EventType.MariadbGtid) return `SET @@SESSION.GTID_NEXT= '${flavor.formatGtid(gtid)}'`;
      return `${gtid.opensTransaction ? 'BEGIN ' : ''}GTID ${flavor.formatGtid(gtid)}`;
    }
    default:
      return '';
  }
}

function queryInfo(event: Buffer, end: number): string {
  const textAt = queryTextAt(event, 0);
  const database = event.toString('utf8', textAt - 1 - event.readUInt8(QUERY_DATABASE_LENGTH_AT), textAt - 1);
  const use = database === '' || eventFlags(event) & EventFlag.SuppressUse ? '' : `use ${quoteIdentifier(database)}; `;
  return use + event.toString('utf8', textAt, end);
}

/** XA_PREPARE: one phase (1) | format id (4) | gtrid length (4) | bqual length (4) | gtrid | bqual */
function xaPrepareInfo(body: Buffer): string {
  const bqualAt = 13 + body.readUInt32LE(5);
  const gtrid = body.toString('hex', 13, bqualAt);
  const bqual = body.toString('hex', bqualAt, bqualAt + body.readUInt32LE(9));
  const xid = `X'${gtrid}',X'${bqual}',${body.readInt32LE(1)}`;
  return body[0] ? `XA COMMIT ${xid} ONE PHASE` : `XA PREPARE ${xid}`;
}
