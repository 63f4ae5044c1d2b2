import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { insertRows } from './load.ts';
import type { Server } from './server.ts';

/** Each writes one family of event groups. All need d.t, can be repeated, and leave the session as they found it. */
export type Workload = (master: Server) => Promise<void>;

const OTHER_UUID = '11111111-2222-3333-8899-aabbccddeeff';
let repeat = 0n;

const inFormat =
  (format: string): Workload =>
  (master) =>
    master.run(
      `SET SESSION binlog_format = '${format}'`,
      "SET @word = 'variable'",
      'INSERT INTO d.t (v) VALUES (@word), (RAND())',
      'BEGIN',
      "INSERT INTO d.t (v) VALUES ('kept')",
      'SAVEPOINT s',
      "INSERT INTO d.t (v) VALUES ('undone')",
      'ROLLBACK TO s',
      "UPDATE d.t SET v = 'COMMIT' WHERE id = 1",
      'DELETE FROM d.t WHERE id = 2',
      'COMMIT',
      ...(format === 'STATEMENT' ? [] : ['INSERT INTO d.t (v) VALUES (UUID())']),
      "SET SESSION binlog_format = 'ROW'",
    );

const ddl: Workload = (master) =>
  master.run(
    'DROP TABLE IF EXISTS d.copy, d.renamed',
    'CREATE TABLE d.copy (PRIMARY KEY (id)) SELECT id FROM d.t WHERE id < 20',
    'ALTER TABLE d.copy ADD COLUMN c INT DEFAULT 7',
    'RENAME TABLE d.copy TO d.renamed',
    'TRUNCATE d.renamed',
    'INSERT INTO d.renamed (id) VALUES (1)',
  );

const myisam: Workload = (master) =>
  master.run(
    'CREATE TABLE IF NOT EXISTS d.m (n INT) ENGINE = MyISAM',
    'INSERT INTO d.m VALUES (1), (2)',
    "SET SESSION binlog_format = 'STATEMENT'",
    'BEGIN',
    // MySQL with GTIDs forbids mixing engines in one transaction.
    ...(master.flavor === 'mariadb' ? ["INSERT INTO d.t (v) VALUES ('rolled back')"] : []),
    'INSERT INTO d.m VALUES (3)',
    'ROLLBACK',
    "SET SESSION binlog_format = 'ROW'",
  );

export const prepareXa = (name: string) => [
  `XA START '${name}'`,
  `INSERT INTO d.t (v) VALUES ('${name}')`,
  `XA END '${name}'`,
  `XA PREPARE '${name}'`,
];

const xa: Workload = (master) =>
  master.run(
    ...prepareXa('a'),
    "XA COMMIT 'a'",
    ...prepareXa('b'),
    "XA ROLLBACK 'b'",
    ...prepareXa('c').slice(0, -1),
    "XA COMMIT 'c' ONE PHASE",
  );

const loadData: Workload = async (master) => {
  const file = join(master.dataDir, 'rows.txt');
  writeFileSync(file, `${'y'.repeat(999)}\n`.repeat(300)); // Large enough to be logged in several blocks.
  for (const format of ['STATEMENT', 'ROW']) {
    await master.run(`SET SESSION binlog_format = '${format}'`, `LOAD DATA INFILE '${file}' INTO TABLE d.t (v)`);
  }
};

const compressed: Workload = async (master) => {
  const setting = master.flavor === 'mariadb' ? 'GLOBAL log_bin_compress' : 'SESSION binlog_transaction_compression';
  await master.query(`SET ${setting} = ON`);
  await insertRows(master, 3, 10_000);
  await master.run(`ALTER TABLE d.t COMMENT '${'long enough to be compressed '.repeat(20)}'`, `SET ${setting} = OFF`);
};

const checksumChanges: Workload = async (master) => {
  for (const algorithm of ['NONE', 'CRC32', 'NONE', 'CRC32']) {
    await master.query(`SET GLOBAL binlog_checksum = '${algorithm}'`);
    await insertRows(master, 2);
  }
};

const hugeGtidNumbers: Workload = async (master) => {
  repeat += 2n;
  for (const [index, number] of [2n ** 32n + repeat - 1n, 2n ** 53n + repeat - 1n].entries()) {
    const mariadb = `SET gtid_domain_id = ${8 + index}; SET gtid_seq_no = ${number}`;
    await master.query(master.flavor === 'mariadb' ? mariadb : `SET gtid_next = '${OTHER_UUID}:${number}'`);
    await insertRows(master);
  }
  await master.query(master.flavor === 'mariadb' ? 'SET gtid_domain_id = 0' : "SET gtid_next = 'AUTOMATIC'");
};

const severalDomains: Workload = async (master) => {
  for (const domain of [1, 2, 1, 0]) {
    await master.query(`SET gtid_domain_id = ${domain}`);
    await insertRows(master);
  }
};

const taggedGtids: Workload = async (master) => {
  for (const next of ['AUTOMATIC:ops', 'AUTOMATIC:batch_2', 'AUTOMATIC:ops', 'AUTOMATIC']) {
    await master.query(`SET gtid_next = '${next}'`);
    await insertRows(master);
  }
};

/** The workloads that a kind of server can run, by name. */
export function workloadsFor(kind: Server['kind'], { gtids = true } = {}): Record<string, Workload> {
  return {
    'row format': inFormat('ROW'),
    'statement format': inFormat('STATEMENT'),
    'mixed format': inFormat('MIXED'),
    DDL: ddl,
    MyISAM: myisam,
    XA: xa,
    'LOAD DATA': loadData,
    'compressed transactions': compressed,
    'changes of checksum': checksumChanges,
    ...(gtids && { 'GTID numbers past 2^53': hugeGtidNumbers }),
    ...(kind === 'mariadb' && { 'several GTID domains': severalDomains }),
    ...(gtids && (kind === 'mysql-8.4' || kind === 'mysql-9.6') && { 'tagged GTIDs': taggedGtids }),
  };
}
