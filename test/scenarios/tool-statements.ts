const UUID = '11111111-2222-3333-8899-aabbccddeeff';

/** What tools that the tests do not run send before a dump, as far as it needs no tables. */
export const TOOL_STATEMENTS: Record<string, string[]> = {
  'MySQL Connector/J': [
    '/* mysql-connector-j */SELECT  @@session.auto_increment_increment AS auto_increment_increment, ' +
      '@@character_set_client AS character_set_client, @@character_set_results AS character_set_results, ' +
      '@@collation_server AS collation_server, @@init_connect AS init_connect, @@interactive_timeout AS i, ' +
      '@@license AS license, @@lower_case_table_names AS l, @@max_allowed_packet AS m, @@net_write_timeout AS n, ' +
      '@@performance_schema AS p, @@sql_mode AS sql_mode, @@system_time_zone AS s, @@time_zone AS time_zone, ' +
      '@@wait_timeout AS wait_timeout',
    'SET character_set_results = NULL',
    'SET autocommit=1',
    'SELECT @@session.transaction_read_only',
  ],
  'MariaDB Connector/J 3': [
    "set sql_mode=CONCAT(@@sql_mode,',STRICT_TRANS_TABLES'),autocommit=1," +
      "session_track_system_variables = CONCAT(@@global.session_track_system_variables,',sql_mode'),NAMES utf8mb4",
  ],
  'MySQL Connector/Python and PyMySQL': [
    "SET NAMES 'utf8mb4' COLLATE 'utf8mb4_general_ci'",
    'SET @@session.autocommit = OFF',
    'SELECT @@session.sql_mode',
  ],
  Debezium: [
    'SET autocommit=0',
    'SHOW VARIABLES',
    "SHOW GLOBAL VARIABLES LIKE 'binlog_row_metadata'",
    "SHOW GLOBAL VARIABLES LIKE 'GTID_MODE'",
    "SHOW GLOBAL VARIABLES LIKE 'GTID_BINLOG_POS'",
    'SHOW GRANTS FOR CURRENT_USER',
    'SELECT @@global.gtid_purged',
    "SHOW BINLOG EVENTS IN 'bin.000001' FROM 4 LIMIT 10000",
    'SET SESSION lock_wait_timeout=10',
    'SET SESSION innodb_lock_wait_timeout=10',
    'SET TRANSACTION ISOLATION LEVEL REPEATABLE READ',
  ],
  'mysql-binlog-connector-java and Maxwell': [
    "show global variables like 'gtid_purged'",
    "show global variables like 'binlog_checksum'",
    "SHOW VARIABLES LIKE 'log_bin'",
    'select @@server_id',
    'set net_read_timeout=60',
    'SET @slave_gtid_ignore_duplicates = 0',
  ],
  Canal: [
    'set wait_timeout=9999999',
    "set names 'binary'",
    'set @slave_uuid=uuid()',
    "SET @mariadb_slave_capability='4'",
    'select @@global.binlog_checksum',
    'show binlog events limit 1',
  ],
  'go-mysql and python-mysql-replication': [
    "SHOW GLOBAL VARIABLES LIKE 'BINLOG_CHECKSUM'",
    "SET @master_binlog_checksum='NONE'",
    'SET @master_heartbeat_period=1000000000;',
    `SET @slave_uuid = '${UUID}', @replica_uuid = '${UUID}'`,
    'SET AUTOCOMMIT = 0',
    "SHOW VARIABLES LIKE 'BINLOG_ROW_METADATA';",
  ],
  orchestrator: [
    "show global status like 'Uptime'",
    "select @@global.hostname, ifnull(@@global.report_host, ''), @@global.server_id, @@global.version, " +
      '@@global.version_comment, @@global.read_only, @@global.binlog_format, @@global.log_bin, @@global.log_slave_updates',
    "select @@global.gtid_mode = 'ON', @@global.server_uuid, @@global.gtid_purged, @@global.binlog_row_image",
  ],
};
