import type { Position } from '../../binlog/position.ts';
import { parseServerVersion } from '../../sql/lexer.ts';
import { quoteString } from '../../sql/quote.ts';

export interface StatementFields {
  /** The source's `VERSION()`, which decides the dialect. */
  version: string;
  host: string;
  port: number;
  position: Position;
  /** Everything before the position. */
  gtidState: string;
  /** The first transaction after it. */
  nextGtid: string | undefined;
}

export interface Statements {
  byPosition: string;
  byGtid: string;
}

const SOURCE_WORDING_SINCE = 80023;

function dialect(version: string): { mariadb: boolean; change: string; start: string; prefix: string } {
  const { mariadb, id } = parseServerVersion(version);
  return mariadb || id < SOURCE_WORDING_SINCE
    ? { mariadb, change: 'CHANGE MASTER TO', start: 'START SLAVE', prefix: 'MASTER' }
    : { mariadb, change: 'CHANGE REPLICATION SOURCE TO', start: 'START REPLICA', prefix: 'SOURCE' };
}

function coordinates(prefix: string, { file, offset }: Position): string {
  return `${prefix}_LOG_FILE=${quoteString(file)}, ${prefix}_LOG_POS=${offset}`;
}

/** Make a stopped replica begin at the position. */
export function startStatements({ version, host, port, position, gtidState }: StatementFields): Statements {
  const { mariadb, change, prefix } = dialect(version);
  const toRelay = `${change} ${prefix}_HOST=${quoteString(host)}, ${prefix}_PORT=${port}`;
  const state = quoteString(gtidState);
  if (mariadb) {
    return {
      byPosition: `${toRelay}, ${coordinates(prefix, position)}, MASTER_USE_GTID=no;`,
      byGtid: `SET GLOBAL gtid_slave_pos=${state};\n${toRelay}, MASTER_USE_GTID=slave_pos;`,
    };
  }
  return {
    byPosition: `${toRelay}, ${coordinates(prefix, position)}, ${prefix}_AUTO_POSITION=0;`,
    // Only adds to what the replica has: taking GTIDs away would mean deleting its own binlog.
    byGtid:
      `SET GLOBAL gtid_purged=CONCAT('+', GTID_SUBTRACT(${state}, @@GLOBAL.gtid_executed));\n` +
      `${toRelay}, ${prefix}_AUTO_POSITION=1;`,
  };
}

/** Make a stopped replica run up to the position. */
export function untilStatements({ version, position, gtidState, nextGtid }: StatementFields): Statements {
  const { mariadb, start, prefix } = dialect(version);
  const inMysql = nextGtid ? `SQL_BEFORE_GTIDS=${quoteString(nextGtid)}` : `SQL_AFTER_GTIDS=${quoteString(gtidState)}`;
  return {
    byPosition: `${start} UNTIL ${coordinates(prefix, position)};`,
    byGtid: `${start} UNTIL ${mariadb ? `master_gtid_pos=${quoteString(gtidState)}` : inMysql};`,
  };
}
