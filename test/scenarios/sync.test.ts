import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parseSourceUrl } from '../../src/client/source-url.ts';
import { checkJobs } from '../../src/sync/check.ts';
import { compareJob } from '../../src/sync/compare.ts';
import {
  availableServers,
  bothFlavors,
  onCleanup,
  type Server,
  scratchDirectory,
  startForwarder,
  until,
  urlOf,
} from '../support/index.ts';
import { jobSection, markerSetting, prepareSync, settle, startSite, untilSilent } from '../support/sync.ts';
import { addressOf, fresh, startJob, startPair } from '../sync/in-process.ts';
import { Dice } from '../sync/random-tables.ts';

describe.each(await (process.env.TEST_SERVERS ? availableServers() : bothFlavors()))('%s', (kind) => {
  let a: Server;
  let b: Server;
  beforeAll(async () => {
    [a, b] = await Promise.all([startSite(kind), startSite(kind)]);
  });

  const onBoth = (...statements: string[]) => Promise.all([a.run(...statements), b.run(...statements)]);
  const rows = async (site: Server, table = 't') =>
    (await site.query(`SELECT * FROM ${table} ORDER BY 1, 2`)).map((row) => Object.values(row).join());

  const checksums = async (site: Server, d: string) =>
    Object.fromEntries(Object.entries(await site.checksums()).filter(([name]) => name.startsWith(`${d}.`)));

  /** Makes a database on both sites, and makes it the default one. */
  async function database(...statements: string[]): Promise<string> {
    const d = fresh();
    await onBoth(`CREATE DATABASE ${d}`, `USE ${d}`, ...statements);
    return d;
  }
  const simpleTable = () =>
    database('CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20))', "INSERT INTO t VALUES (1, 'one')");

  describe('loops', () => {
    test('only a leading marker counts, however long the statement', async () => {
      await database('CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)');
      const job = await startJob(a, b);
      const marker = `/*${job.options.marker}*/`;
      await a.run(
        `${marker}INSERT INTO t VALUES (1, '${'x'.repeat(1000)}')`,
        `${marker} INSERT INTO t VALUES (2, '${'x'.repeat(20e6)}')`,
        `INSERT INTO t VALUES (3, '${marker}')`,
        `INSERT ${marker} INTO t VALUES (4, 'inside')`,
        `/*other*/INSERT INTO t VALUES (5, 'another pair')`,
        'DELETE FROM t WHERE id = 0',
      );
      await job.catchUp();
      expect(await rows(b)).toEqual([`3,${marker}`, '4,inside', '5,another pair']);
    });

    test('DDL reaches the other side once, also where the server rewrites it', async () => {
      const [forward, back] = await startPair(a, b);
      const d = fresh();
      await a.run(
        `CREATE DATABASE ${d}`,
        `USE ${d}`,
        'CREATE TABLE t (id INT PRIMARY KEY) -- end',
        'INSERT INTO t VALUES (1)',
      );
      await a.run(
        'CREATE TABLE u SELECT id, 7 AS n FROM t',
        'DROP TABLE t',
        'CREATE TABLE t LIKE u',
        'INSERT INTO t VALUES (2, 2)',
      );
      await a.run(
        'SET time_zone = "+03:00"',
        'ALTER TABLE u ADD at DATETIME(6) DEFAULT NOW(6)',
        'SET time_zone = DEFAULT',
      );
      await a.run('SET sql_mode = ANSI_QUOTES', 'CREATE INDEX "i;" ON "t" (n)', 'SET sql_mode = DEFAULT');
      await a.run(
        'CREATE VIEW w AS SELECT 1',
        'CREATE TEMPORARY TABLE tmp (n INT)',
        'DROP TABLE tmp',
        'ANALYZE TABLE t',
      );
      await settle([forward, back]);
      await b.run(`USE ${d}`, 'RENAME TABLE t TO old, u TO t', 'TRUNCATE old', 'DROP TABLE IF EXISTS absent');
      await settle([forward, back]);
      expect([forward.status().ddlApplied, back.status().ddlApplied]).toEqual([7, 3]);
      expect(await rows(b)).toEqual(await rows(a));
      expect([await rows(a, 'old'), (await rows(a)).length]).toEqual([[], 1]);
      await a.query(`DROP DATABASE ${d}`);
      await settle([forward, back]);
      expect(await b.column('SHOW DATABASES')).not.toContain(d);
    });

    test('an idle direction moves its position into a new file, so the old one can be purged', async () => {
      await simpleTable();
      const [forward, back] = await startPair(a, b);
      await a.query("INSERT INTO t VALUES (2, 'two')");
      await forward.catchUp();
      await b.query('FLUSH BINARY LOGS');
      const { file } = await b.position();
      await until(() =>
        a.value('SELECT checkpoint LIKE ? FROM binrelay.binrelay_jobs WHERE marker = ?', [
          `%${file}%`,
          back.options.marker,
        ]),
      );
      await back.stop();
      await until(async () => (await b.query(`PURGE BINARY LOGS TO '${file}'`)) && (await b.binaryLogs()).length === 1);
      await b.query("INSERT INTO t VALUES (3, 'three')");
      await (await back.start()).catchUp();
      expect(await rows(a)).toEqual(['1,one', '2,two', '3,three']);
    });

    test('two directions with different markers stop instead of looping', async () => {
      await database('CREATE TABLE t (n INT, m INT)');
      const [forward] = [await startJob(a, b), await startJob(b, a)];
      await a.query('INSERT INTO t VALUES (1, 1)');
      expect(await forward.stopped()).toMatch(/must not form a cycle/);
    });
  });

  describe('settings', () => {
    test.each([
      ['source', 'binlog_format', 'STATEMENT'],
      ['source', 'binlog_row_image', 'MINIMAL'],
      ['source', 'binlog_row_metadata', 'MINIMAL'],
      ['source', 'marker', 'OFF'],
      ['target', 'binlog_format', 'MIXED'],
      ['target', 'marker', 'OFF'],
    ])('refuses to start if the %s has %s=%s', async (side, setting, value) => {
      const site = side === 'source' ? a : b;
      const name = setting === 'marker' ? markerSetting(site) : setting;
      const earlier = await site.value(`SELECT @@GLOBAL.${name}`);
      onCleanup(() => site.query(`SET GLOBAL ${name} = ?`, [earlier]));
      await site.query(`SET GLOBAL ${name} = ${value}`);
      await expect(startJob(a, b)).rejects.toThrow(new RegExp(`The ${side} .* has ${name}=${value}`));
    });

    test.each([
      ['binlog_format', 'STATEMENT'],
      ['binlog_row_image', 'MINIMAL'],
      ['marker', 'OFF'],
    ])('stops if a session sets %s=%s, and goes on when told to skip', async (setting, value) => {
      await simpleTable();
      const name = setting === 'marker' ? markerSetting(a) : setting;
      const job = await startJob(a, b);
      await a.run(
        `SET ${name} = ${value}`,
        "UPDATE t SET v = 'unsafe'",
        `SET ${name} = DEFAULT`,
        "INSERT INTO t VALUES (2, 'two')",
      );
      expect(await job.stopped()).toContain(name);
      await job.resolve('skip');
      await job.catchUp();
      expect(await rows(b)).toEqual(['1,one', '2,two']);
    });

    test('a second copy of a job stands by, and takes over', async () => {
      await database('CREATE TABLE t (n INT, m INT)');
      const first = await startJob(a, b);
      const second = await startJob(a, b, { marker: first.options.marker });
      await a.query('INSERT INTO t VALUES (1, 1)');
      await first.catchUp();
      expect(second.status().state).toBe('standby');
      await first.stop();
      await a.query('INSERT INTO t VALUES (2, 2)');
      await second.catchUp();
      expect(await rows(b)).toEqual(['1,1', '2,2']);
    });

    test('will not carry its position over to the file of another server', async () => {
      const job = await startJob(a, b);
      await job.stop();
      await b.query(`UPDATE binrelay.binrelay_jobs SET checkpoint = REPLACE(checkpoint, '"${a.serverId}-', '"1-')`);
      expect(await (await job.start()).stopped()).toMatch(/not the file that the job was reading/);
    });
  });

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

  describe('conflicts', () => {
    test.each([
      ['source', ['1,A', '2,before', '3,with', '4,after']],
      ['target', ['1,One', '2,before', '3,with', '4,after']],
      ['skip', ['1,One', '2,before', '4,after']],
    ] as const)(
      'stop the job at that transaction with both rows shown, until the answer %s',
      async (choice, expected) => {
        await simpleTable();
        const job = await startJob(a, b);
        await job.stop();
        await b.query("UPDATE t SET v = 'One'");
        await a.run(
          "INSERT INTO t VALUES (2, 'before')",
          'BEGIN',
          "INSERT INTO t VALUES (3, 'with')",
          "UPDATE t SET v = 'A' WHERE id = 1",
        );
        await a.run('COMMIT', "INSERT INTO t VALUES (4, 'after')");
        expect(await (await job.start()).stopped()).toMatch(
          /before: id=1, v="one"\n.*after: +id=1, v="A"\ntarget: +id=1, v="One"/,
        );
        expect(await rows(b)).toEqual(['1,One', '2,before']);
        await job.resolve(choice);
        await job.catchUp();
        expect(await rows(b)).toEqual(expected);
      },
    );

    test('are noticed where a batch inserts a row and deletes it again', async () => {
      await simpleTable();
      const job = await startJob(a, b);
      await job.stop();
      await b.query("INSERT INTO t VALUES (2, 'theirs')");
      await a.run("INSERT INTO t VALUES (2, 'ours')", 'DELETE FROM t WHERE id = 2');
      expect(await (await job.start()).stopped()).toContain('v="theirs"');
    });

    const policies = {
      'a winning site': [{ onConflict: 'source' }, { onConflict: 'target' }, ['1,A,1', '2,A,2', '5,same,1']],
      'the newest value': [
        { onConflict: 'newest', newestColumn: 'at' },
        { onConflict: 'newest', newestColumn: 'at' },
        ['1,B,2', '2,A,2', '3,B,1', '6,same,2'],
      ],
    } as const;

    test.each(Object.entries(policies))(
      'are settled by %s, recorded and counted',
      async (_, [there, back, expected]) => {
        await database(
          'CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9), at INT, u INT INVISIBLE UNIQUE)',
          "INSERT INTO t VALUES (1,'',0), (2,'',0), (3,'',0)",
        );
        const jobs = await startPair(a, b, there, back);
        for (const job of jobs) await job.stop();
        const set = (id: number, v: string, at: number) => `UPDATE t SET v = '${v}', at = ${at} WHERE id = ${id}`;
        await a.run(
          set(1, 'A', 1),
          set(2, 'A', 2),
          'DELETE FROM t WHERE id = 3',
          "INSERT INTO t (id, v, at, u) VALUES (5, 'same', 1, 7)",
        );
        await b.run(
          set(1, 'B', 2),
          set(2, 'B', 1),
          set(3, 'B', 1),
          "INSERT INTO t (id, v, at, u) VALUES (6, 'same', 2, 7)",
        );
        await Promise.all(jobs.map((job) => job.start()));
        await settle(jobs);
        expect([await rows(a), await rows(b)]).toEqual([expected, expected]);
        const recorded = await b.value('SELECT COUNT(*) FROM binrelay.binrelay_conflicts WHERE marker = ?', [
          jobs[0].options.marker,
        ]);
        expect(recorded).toBeGreaterThanOrEqual(4);
        expect(jobs[0].status().conflicts).toBe(recorded);
      },
    );

    test.each(Object.entries(policies))(
      'converge by %s after random writes to the same few rows',
      async (_, [there, back]) => {
        await database('CREATE TABLE t (id INT PRIMARY KEY, v INT, at INT, u INT UNIQUE)');
        const jobs = await startPair(a, b, there, back);
        const dice = new Dice(Number(process.env.SYNC_SEED ?? 1));
        let serial = 0;
        const write = () => {
          const [id, values] = [dice.below(12), `v = ${++serial}, at = ${(serial >> 3) + dice.below(3)}`];
          return dice.pick([
            `INSERT IGNORE INTO t SET id = ${id}, ${values}, u = ${dice.pick(['NULL', dice.below(12)])}`,
            `UPDATE t SET ${values} WHERE id = ${id}`,
            `UPDATE IGNORE t SET ${values}, ${dice.pick(['id', 'u'])} = ${dice.below(12)} WHERE id = ${id}`,
            `DELETE FROM t WHERE id = ${id}`,
          ]);
        };
        for (let round = 0; round < 3; round++) {
          for (const job of jobs) await job.stop();
          for (const site of [a, b]) await site.run(...Array.from({ length: 40 }, write));
          await Promise.all(jobs.map((job) => job.start()));
          await settle(jobs);
          expect(await rows(b)).toEqual(await rows(a));
        }
        expect(jobs[0].status().conflicts).toBeGreaterThan(0);
      },
    );
  });

  describe('rules and the first copy', () => {
    test('filter, rename, mask and transform alike in the copy, the stream, DDL and a comparison', async () => {
      const [d, eu] = [fresh(), fresh()];
      const transform = join(scratchDirectory(), 'rows.mjs');
      writeFileSync(
        transform,
        "export default (row) => (row.region === 'eu' ? { ...row, name: row.name.toUpperCase() } : null);",
      );
      await a.run(`CREATE DATABASE ${d}`, `USE ${d}`, 'CREATE TABLE audit (n INT)');
      await a.query(
        'CREATE TABLE people (id INT PRIMARY KEY, name VARCHAR(9), email VARCHAR(9) NOT NULL, region CHAR(2))',
      );
      await a.query(
        "INSERT INTO people VALUES (1, 'é', 'secret', 'eu'), (2, 'b', 'secret', 'us'), (3, 'c', 'secret', 'eu')",
      );
      const rename = { [d]: eu, [`${d}.people`]: 'customers', [`${d}.people.name`]: 'label' };
      const rules = { include: [d], exclude: ['*.aud*', `${d}.people.region`], mask: [`${d}.*.email`], rename };
      const job = await startJob(a, b, { copy: true, rules, transform });
      await a.run(
        "UPDATE people SET region = IF(region = 'eu', 'us', 'eu') WHERE id > 1",
        'INSERT INTO audit VALUES (1)',
      );
      await a.run('ALTER TABLE people ADD age INT', "UPDATE people SET age = 30, email = 'secret2'");
      await job.catchUp();
      expect(await b.column(`SHOW TABLES FROM ${eu}`)).toEqual(['customers']);
      expect(await b.query(`SELECT * FROM ${eu}.customers`)).toEqual([
        { id: 1, label: 'É', email: null, age: 30 },
        { id: 2, label: 'B', email: null, age: 30 },
      ]);
      await b.run(
        `UPDATE ${eu}.customers SET label = 'é' WHERE id = 1`,
        `UPDATE ${eu}.customers SET id = 9 WHERE id = 2`,
      );
      const { value } = await compareJob(job.options, job.options.from, 10).next();
      expect(value.differences).toEqual([
        { source: 'id=1, label="É", age=30', target: 'id=1, label="é", age=30' },
        { source: 'id=2, label="B", age=30', target: null },
        { source: null, target: 'id=9, label="B", age=30' },
      ]);
      await a.query('RENAME TABLE audit TO visible');
      expect(await job.stopped()).toMatch(/cannot be translated safely.*\nRENAME TABLE audit TO visible/);
    });

    test('a copy that is interrupted under writes joins the stream with no gap and no repeat', async () => {
      const d = fresh();
      await a.run(
        `CREATE DATABASE ${d}`,
        `USE ${d}`,
        'CREATE TABLE a_keyless (n INT, m INT)',
        'CREATE TABLE m_large (id INT PRIMARY KEY, v TEXT)',
        'CREATE TABLE z_parent (id INT PRIMARY KEY, v INT)',
        'CREATE TABLE b_child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES z_parent (id) ON DELETE CASCADE)',
        `INSERT INTO m_large SELECT n, REPEAT('x', 4000) FROM JSON_TABLE('[${Array(2000).fill(0).join()}]', '$[*]' COLUMNS (n FOR ORDINALITY)) j`,
      );
      const writer = await a.connect({ database: d, multipleStatements: true });
      let copying = true;
      const writing = (async () => {
        for (let n = 1; copying; n++) {
          await writer
            .query(`BEGIN; INSERT INTO a_keyless VALUES (${n}, 0); INSERT INTO z_parent VALUES (${n}, 0); INSERT INTO b_child VALUES (${n}, ${n});
              DELETE FROM z_parent WHERE id = ${n - 3}; UPDATE m_large SET v = ${n} WHERE id = ${n}; COMMIT`)
            .catch(() => writer.query('ROLLBACK'));
          if (n % 50 === 0)
            await writer.query(`CREATE TABLE new${n} (id INT PRIMARY KEY); INSERT INTO new${n} VALUES (1)`);
        }
      })();
      const link = await startForwarder(a);
      link.cutAfter(3e6);
      const job = await startJob(a, b, { copyFrom: addressOf(link), rules: { include: [d] } });
      copying = false;
      await writing;
      await job.catchUp();
      expect(await checksums(b, d)).toEqual(await checksums(a, d));
      expect(job.status().reconnects).toBeGreaterThan(0);
      expect(job.logs.match(/Copied \w+\.a_keyless/g)).toHaveLength(1);
    });

    test('a copy leaves a table that already has rows alone', async () => {
      const d = await simpleTable();
      await b.query("UPDATE t SET v = 'theirs'");
      const job = await startJob(a, b, { copy: true, rules: { include: [d] } });
      expect(await job.stopped()).toContain(`${d}.t already has rows`);
      expect(await rows(b)).toEqual(['1,theirs']);
    });
  });

  test('both sides under writes and DDL, killed at random, end equal and silent', async () => {
    const d = await database(
      'CREATE TABLE t (id INT PRIMARY KEY, n INT, v TEXT)',
      'CREATE TABLE keyless (site INT, n INT)',
    );
    const common = { marker: fresh('m'), rules: 'ours' };
    const sync = await prepareSync({
      rules: { ours: { include: [d] } },
      sync: [jobSection('a-to-b', a, b, common), jobSection('b-to-a', b, a, common)],
    });
    await sync.start();
    let writing = true;
    const writers = [a, b].map(async (site, side) => {
      const dice = new Dice(side);
      const session = await site.connect({ database: d, multipleStatements: true });
      const own = `own${side}`;
      const ddl = [
        `CREATE TABLE ${own} (n INT); INSERT INTO ${own} VALUES (1)`,
        `ALTER TABLE ${own} ADD m INT; INSERT INTO ${own} VALUES (2, 2)`,
        `ALTER TABLE ${own} ADD INDEX (n)`,
        `RENAME TABLE ${own} TO was_${own}; INSERT INTO was_${own} VALUES (3, 3)`,
        `DROP TABLE was_${own}`,
      ];
      for (let n = 0; writing; n++) {
        const id = () => 2 * dice.below(100) + side;
        const transaction = `BEGIN; INSERT INTO t (id, n) VALUES (${id()}, 0) ON DUPLICATE KEY UPDATE n = n + 1, v = 'é${n}';
          DELETE FROM t WHERE id = ${id()}; INSERT INTO keyless VALUES (${side}, ${n}); COMMIT`;
        await session.query(transaction).catch(() => session.query('ROLLBACK'));
        if (n % 40 === 0) await session.query(ddl[(n / 40) % ddl.length]!);
      }
    });
    const dice = new Dice(7);
    for (let kills = Number(process.env.SYNC_KILLS ?? 3); kills > 0; kills--) {
      const goal = 1 + dice.below(200);
      await until(async () =>
        (await sync.jobs()).every((job) => job.state === 'stopped' || job.transactionsApplied >= goal),
      );
      await sync.crash();
      await sync.start();
    }
    writing = false;
    await Promise.all(writers);
    const jobs = [
      { source: a, status: sync.job('a-to-b') },
      { source: b, status: sync.job('b-to-a') },
    ];
    await settle(jobs);
    expect(await checksums(b, d)).toEqual(await checksums(a, d));
    await untilSilent(a, b);
  }, 300_000);
});
