import { describe, expect, test } from 'vitest';
import { onCleanup, until } from '../support/index.ts';
import { jobSection, markerSetting, prepareSync, settle, untilSilent } from '../support/sync.ts';
import { fresh, startJob, startPair } from '../sync/in-process.ts';
import { Dice } from '../sync/random-tables.ts';
import { a, b, checksums, database, rows, SITE_KINDS, simpleTable, useTwoSites } from '../sync/two-sites.ts';

describe.each(SITE_KINDS)('%s', (kind) => {
  useTwoSites(kind);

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
      expect([forward.status().ddlApplied, back.status().ddlApplied]).toEqual([7, 2]);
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
      await database('CREATE TABLE t (n INT, m INT)', 'CREATE TABLE gone (n INT)');
      const [forward, back] = [await startJob(a, b), await startJob(b, a)];
      await a.query('DROP TABLE IF EXISTS gone');
      await settle([forward, back]);
      expect([forward.status().ddlApplied, back.status().ddlApplied]).toEqual([1, 0]);
      await a.query('INSERT INTO t VALUES (1, 1)');
      expect(await forward.stopped()).toMatch(/must not form a cycle/);
    });

    test("an application's leading comments are not passed on as markers", async () => {
      await simpleTable();
      const job = await startJob(a, b);
      const start = await b.position();
      await a.query("/*request-7*/INSERT INTO t VALUES (2, 'two')");
      await job.catchUp();
      const logged = JSON.stringify(await b.query('SHOW BINLOG EVENTS IN ? FROM ?', [start.file, start.offset]));
      expect(logged).toContain(`/*${job.options.marker}*/`);
      expect(logged).not.toContain('request-7');
    });

    test.runIf(kind !== 'mariadb')('a table to which the target adds a key is not created back', async () => {
      await database();
      onCleanup(() => b.query('SET GLOBAL sql_generate_invisible_primary_key = OFF'));
      await b.query('SET GLOBAL sql_generate_invisible_primary_key = ON');
      const jobs = await startPair(a, b);
      await a.query('CREATE TABLE t (n INT)');
      await settle(jobs);
      expect(jobs.map((job) => job.status().ddlApplied)).toEqual([1, 0]);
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

    test('stops where the source admits that changes are missing from its binlog', async () => {
      await database('CREATE TABLE t (id INT PRIMARY KEY, v TEXT)', 'CREATE TABLE notes (v TEXT) ENGINE=MyISAM');
      const job = await startJob(a, b, { rules: { exclude: ['*.notes'] } });
      onCleanup(() =>
        a.query('SET GLOBAL max_binlog_stmt_cache_size = DEFAULT, GLOBAL binlog_stmt_cache_size = DEFAULT'),
      );
      await a.query('SET GLOBAL binlog_stmt_cache_size = 4096, GLOBAL max_binlog_stmt_cache_size = 4096');
      const session = await a.connect({ database: await a.value('SELECT DATABASE()') });
      await expect(session.query("INSERT INTO notes VALUES (REPEAT('x', 60000))")).rejects.toThrow(/stmt_cache/);
      await a.query("INSERT INTO t VALUES (1, 'later')");
      expect(await job.stopped()).toContain('changes are missing');
      await job.resolve('skip');
      await job.catchUp();
      expect(await rows(b)).toEqual(['1,later']);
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
    // Bounds the backlog, which would otherwise grow with the time that a restart takes.
    let allowed = 0;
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
        await until(() => n < allowed || !writing);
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
      allowed += 300;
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
