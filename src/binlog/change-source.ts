import type { Position } from './position.ts';

function quote(text: string): string {
  return `'${text.replaceAll('\\', '\\\\').replaceAll("'", "''")}'`;
}

/** What is left out stays as the replica has it. Without a position it follows by GTID. */
export interface SourceTarget {
  address?: { host: string; port: number };
  user?: string;
  position?: Position;
}

/** Statements for an operator to paste into a stopped replica. */
export interface ReplicaStatements {
  changeSourceStatement(target: SourceTarget): string;
  /** Makes the replica count these GTIDs as applied. */
  skipToStatement(state: string): string;
  untilPositionStatement(position: Position): string;
  /** Runs up to the point that has `state` before it and `nextGtid` after it. */
  untilGtidStatement(state: string, nextGtid?: string | null): string;
}

/** The options of the two flavours differ only in `prefix`. */
function options(prefix: string, { address, user, position }: SourceTarget): string[] {
  return [
    ...(address ? [`HOST=${quote(address.host)}`, `PORT=${address.port}`] : []),
    ...(user === undefined ? [] : [`USER=${quote(user)}`]),
    ...(position ? [`LOG_FILE=${quote(position.file)}`, `LOG_POS=${position.offset}`] : []),
  ].map((option) => `${prefix}_${option}`);
}

export const MARIADB_STATEMENTS: ReplicaStatements = {
  changeSourceStatement(target) {
    const mode = `MASTER_USE_GTID=${target.position ? 'no' : 'slave_pos'}`;
    return `CHANGE MASTER TO ${[...options('MASTER', target), mode].join(', ')}`;
  },
  skipToStatement: (state) => `SET GLOBAL gtid_slave_pos=${quote(state)}`,
  untilPositionStatement: (position) => `START SLAVE UNTIL ${options('MASTER', { position }).join(', ')}`,
  untilGtidStatement: (state) => `START SLAVE UNTIL master_gtid_pos=${quote(state)}`,
};

export const MYSQL_STATEMENTS: ReplicaStatements = {
  changeSourceStatement(target) {
    const mode = `SOURCE_AUTO_POSITION=${target.position ? 0 : 1}`;
    return `CHANGE REPLICATION SOURCE TO ${[...options('SOURCE', target), mode].join(', ')}`;
  },
  // Only adds to what the replica has: taking GTIDs away would mean deleting its own binlog.
  skipToStatement: (state) =>
    `SET GLOBAL gtid_purged=CONCAT('+', GTID_SUBTRACT(${quote(state)}, @@GLOBAL.gtid_executed))`,
  untilPositionStatement: (position) => `START REPLICA UNTIL ${options('SOURCE', { position }).join(', ')}`,
  untilGtidStatement: (state, nextGtid) =>
    `START REPLICA UNTIL ${nextGtid ? `SQL_BEFORE_GTIDS=${quote(nextGtid)}` : `SQL_AFTER_GTIDS=${quote(state)}`}`,
};
