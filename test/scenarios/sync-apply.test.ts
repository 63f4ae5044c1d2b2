import { describe, expect, test } from 'vitest';
import { parseSourceUrl } from '../../src/client/source-url.ts';
import { checkJobs } from '../../src/sync/check.ts';
import { onCleanup, type Server, startForwarder, until, urlOf } from '../support/index.ts';
import { addressOf, fresh, startJob } from '../sync/in-process.ts';
import { a, b, database, rows, SITE_KINDS, simpleTable, useTwoSites } from '../sync/two-sites.ts';

describe.each(SITE_KINDS)('%s', (kind) => {
  useTwoSites(kind);

  describe('tables', () => {
    test('refuses a table without transactions by name, and check finds it first', async () => {
      const d = await simpleTable();
      await b.query('ALTER TABLE t ENGINE=MyISAM');
      const job = await startJob(a, b, { rules: { include: [d] } });
      const failed = (await checkJobs([job.options])).filter(({ ok }) => !ok);
      expect(failed.map(({ message }) => message)).toEqual([expect.stringContaining(`${d}.t uses MyISAM`)]);
      await a.query("INSERT INTO t VALUES (2, 'two')");
      expect(await job.stopped()).toContain(`${d}.t uses MyISAM`);
      await b.query('ALTER TABLE t ENGINE=InnoDB');
      await job.resolve('retry');
      await job.catchUp();
      expect(await rows(b)).toEqual(['1,one', '2,two']);
    });

    test('a trigger is refused by name, even one added meanwhile, unless it stands aside for sync', async () => {
      await database('CREATE TABLE t (id INT PRIMARY KEY, v INT)', 'CREATE TABLE audit (id INT, v INT)');
      const job = await startJob(a, b);
      await a.query('INSERT INTO t VALUES (1, 1)');
      await job.catchUp();
      const trigger = 'CREATE TRIGGER echo AFTER INSERT ON t FOR EACH ROW';
      await a.query(`${trigger} INSERT INTO audit VALUES (NEW.id, 0)`);
      await a.query('INSERT INTO audit VALUES (0, 0)');
      await a.query('UPDATE t SET v = 2');
      await job.catchUp();
      await b.query(`${trigger} INSERT INTO audit VALUES (NEW.id, 0)`);
      await a.query('INSERT INTO t VALUES (2, 2)');
      expect(await job.stopped()).toContain('has the trigger echo');
      await b.run(
        'DROP TRIGGER echo',
        `${trigger} IF @binrelay_sync IS NULL THEN INSERT INTO audit VALUES (NEW.id, 0); END IF`,
      );
      await job.resolve('retry');
      await job.catchUp();
      expect(await rows(b, 'audit')).toEqual(['0,0', '2,0']);
    });

    test('an account that could not see triggers is refused', async () => {
      const d = await simpleTable();
      const login = { user: fresh('blind'), password: 'x' };
      await b.run(
        `CREATE USER ${login.user} IDENTIFIED BY 'x'`,
        `GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON ${d}.* TO ${login.user}`,
      );
      const job = await startJob(a, b, { to: parseSourceUrl(urlOf(b.port, login)), stateDatabase: d });
      await a.query("INSERT INTO t VALUES (2, 'two')");
      expect(await job.stopped()).toContain('Grant it TRIGGER');
      await b.query(`GRANT TRIGGER ON ${d}.* TO ${login.user}`);
      await job.resolve('retry');
      await job.catchUp();
      expect(await rows(b)).toEqual(['1,one', '2,two']);
    });

    test('a backlog keeps its order where foreign and unique keys meet, and cascades once', async () => {
      await database(
        'CREATE TABLE parent (id INT PRIMARY KEY, v INT)',
        'CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE)',
        'CREATE TABLE t (id VARCHAR(5) PRIMARY KEY, v INT UNIQUE)',
        "INSERT INTO t VALUES ('a', 1), ('b', 2)",
      );
      const job = await startJob(a, b);
      await job.stop();
      await a.run(
        'INSERT INTO parent VALUES (1, 0), (2, 0)',
        'INSERT INTO child VALUES (10, 1), (20, 2)',
        'DELETE FROM parent WHERE id = 1',
        'INSERT INTO parent VALUES (1, 1)',
        'UPDATE parent SET id = 3 WHERE id = 2',
        'SET foreign_key_checks = 0',
        'INSERT INTO child VALUES (30, 99)',
        'SET foreign_key_checks = 1',
      );
      await (await job.start()).catchUp();
      await job.stop();
      await a.run(
        "UPDATE t SET v = 9 WHERE id = 'a'",
        "UPDATE t SET v = 1 WHERE id = 'b'",
        "UPDATE t SET v = 2, id = 'A' WHERE id = 'a'",
      );
      await (await job.start()).catchUp();
      expect(await rows(b, 'child')).toEqual(['20,3', '30,99']);
      expect(await rows(b)).toEqual(['A,2', 'b,1']);
    });

    test("ALTER fills and converts rows by the source's clock and SQL mode", async () => {
      await database('CREATE TABLE t (id INT PRIMARY KEY, v TIME(1))', "INSERT INTO t VALUES (1, '00:00:00.7')");
      const job = await startJob(a, b);
      await a.run(
        `SET timestamp = 1500000000.25, sql_mode = TIME_${kind === 'mariadb' ? 'ROUND' : 'TRUNCATE'}_FRACTIONAL`,
        'ALTER TABLE t ADD added TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3)',
        'ALTER TABLE t MODIFY v TIME',
        'SET timestamp = DEFAULT, sql_mode = DEFAULT',
      );
      await job.catchUp();
      expect(await rows(b)).toEqual(await rows(a));
    });

    test('a batch tells rows apart by keys that no double can', async () => {
      const keys = ['18446744073709551614', '18446744073709551615'];
      await database(
        'CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, v INT)',
        `INSERT INTO t VALUES (${keys[0]}, 1), (${keys[1]}, 1)`,
      );
      const job = await startJob(a, b);
      await a.query(`UPDATE t SET v = 2 WHERE id = ${keys[1]}`);
      await job.catchUp();
      await b.query('UPDATE t SET v = 1');
      await a.query('UPDATE t SET v = v + 10');
      expect(await job.stopped()).toContain(`target:        id=${keys[1]}, v=1`);
    });

    test('a narrower column on the target stops the job rather than round or cut', async () => {
      await database('CREATE TABLE t (id INT PRIMARY KEY, v DECIMAL(6,3), w VARCHAR(9))');
      await b.query('ALTER TABLE t MODIFY v DECIMAL(6,1), MODIFY w VARCHAR(2)');
      const job = await startJob(a, b);
      await a.query("INSERT INTO t VALUES (1, 1.234, 'too long')");
      expect(await job.stopped()).toContain('would round');
      await b.query('ALTER TABLE t MODIFY v DECIMAL(9,4)');
      await job.resolve('retry');
      expect(await job.stopped()).toContain('Data too long');
    });
  });

  describe('transactions', () => {
    const manyRows = (count: number, from = 0) =>
      `INSERT INTO t SELECT ${from} + n, REPEAT('x', 10000) FROM JSON_TABLE('[${Array(count).fill(0).join()}]', '$[*]' COLUMNS (n FOR ORDINALITY)) j`;
    const summary = (site: Server) => site.query('SELECT COUNT(*) AS count, SUM(id) AS sum FROM t');

    test('XA applies on commit only, across restarts, whenever it was prepared', async () => {
      await database('CREATE TABLE t (id INT PRIMARY KEY, v TEXT)');
      const prepare = async (id: string, sql: string) => {
        const session = await a.connect({ database: await a.value('SELECT DATABASE()'), multipleStatements: true });
        await session.query(`XA START '${id}'; ${sql}; XA END '${id}'; XA PREPARE '${id}'`);
        return (verb: string) => session.query(`XA ${verb} '${id}'`);
      };
      const early = await prepare('early', "INSERT INTO t VALUES (1, 'early')");
      await a.query('FLUSH BINARY LOGS');
      const job = await startJob(a, b);
      const kept = await prepare('kept', "INSERT INTO t VALUES (2, 'kept')");
      const dropped = await prepare('dropped', "INSERT INTO t VALUES (3, 'dropped')");
      await a.run(
        "XA START 'one'",
        "INSERT INTO t VALUES (4, 'one phase')",
        "XA END 'one'",
        "XA COMMIT 'one' ONE PHASE",
      );
      await job.catchUp();
      expect([await rows(b), job.status().pendingXa]).toEqual([['4,one phase'], 2]);
      await job.stop();
      await Promise.all([kept('COMMIT'), dropped('ROLLBACK'), early('COMMIT')]);
      await (await job.start()).catchUp();
      expect([await rows(b), job.status().pendingXa]).toEqual([['1,early', '2,kept', '4,one phase'], 0]);
      await (await prepare('large', manyRows(1000, 10)))('COMMIT');
      await job.catchUp();
      expect(await summary(b)).toEqual(await summary(a));
    });

    test('a large transaction is never visible in part, even when its link is cut', async () => {
      await database('CREATE TABLE t (id INT PRIMARY KEY, v TEXT)');
      const link = await startForwarder(a);
      const job = await startJob(a, b, { from: addressOf(link) });
      link.cutAfter(9e6);
      await a.query(manyRows(1500));
      const seen = new Set<number>();
      await until(async () => seen.add(await b.value('SELECT COUNT(*) FROM t')).has(1500));
      expect([...seen].filter((count) => count % 1500)).toEqual([]);
      expect(job.status().reconnects).toBe(1);
    });

    test.each([5, 600])('a rollback to a savepoint that the source logs undoes %i rows', async (count) => {
      await database('CREATE TABLE t (id INT PRIMARY KEY, v TEXT)', 'CREATE TABLE notes (n INT) ENGINE=MyISAM');
      const job = await startJob(a, b, { rules: { exclude: ['*.notes'] } });
      await a.run(
        'BEGIN',
        manyRows(2),
        'SAVEPOINT s',
        manyRows(count, 1000),
        'INSERT INTO notes VALUES (1)',
        'SAVEPOINT later',
      );
      await a.run(manyRows(2, 5000), 'ROLLBACK TO s', manyRows(2, 1000), 'COMMIT');
      await job.catchUp();
      expect(await b.column('SELECT id FROM t')).toEqual([1, 2, 1001, 1002]);
    });

    test('DDL is not run again if the target ran it but lost the record of that', async () => {
      await simpleTable();
      const job = await startJob(a, b);
      // The target's next write of a position fails, as if it had crashed right after the DDL.
      await b.query(`CREATE TRIGGER binrelay.fail BEFORE UPDATE ON binrelay.binrelay_jobs FOR EACH ROW
        IF OLD.journal IS NOT NULL AND NEW.journal IS NULL THEN SIGNAL SQLSTATE '70100' SET MYSQL_ERRNO = 1053; END IF`);
      onCleanup(() => b.query('DROP TRIGGER IF EXISTS binrelay.fail'));
      await a.run('ALTER TABLE t ADD INDEX (v)', "INSERT INTO t VALUES (2, 'two')");
      await until(() => job.status().reconnects > 0);
      await b.query('DROP TRIGGER binrelay.fail');
      await job.catchUp();
      expect(await b.query('SHOW CREATE TABLE t')).toEqual(await a.query('SHOW CREATE TABLE t'));
      expect(await rows(b)).toEqual(['1,one', '2,two']);
    });
  });
});
