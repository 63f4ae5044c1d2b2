import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parseSourceUrl } from '../../src/client/source-url.ts';
import { quoteIdentifier } from '../../src/sql/quote.ts';
import { compareJob } from '../../src/sync/compare.ts';
import { type Row, scratchDirectory, startForwarder, startRelay, until } from '../support/index.ts';
import { settle } from '../support/sync.ts';
import { addressOf, fresh, Job, startJob } from '../sync/in-process.ts';
import { a, b, checksums, database, rows, SITE_KINDS, simpleTable, useTwoSites } from '../sync/two-sites.ts';

describe.each(SITE_KINDS)('%s', (kind) => {
  useTwoSites(kind);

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

    /** A job whose copy has finished `a_done`, and has stopped at `m_blocked`, before `x` and `y`. */
    async function interruptedCopy(): Promise<{ d: string; job: Job }> {
      const d = await database('CREATE TABLE m_blocked (n INT, m INT)');
      await b.query('INSERT INTO m_blocked VALUES (0, 0)');
      for (const table of ['a_done', 'x', 'y']) await a.query(`CREATE TABLE ${table} (n INT PRIMARY KEY, m INT)`);
      const job = await startJob(a, b, { copy: true, rules: { include: [d] } });
      expect(await job.stopped()).toContain('already has rows');
      await b.query('DELETE FROM m_blocked');
      return { d, job };
    }

    test('tables may be dropped or renamed before an interrupted copy reaches them', async () => {
      const { d, job } = await interruptedCopy();
      await a.run('INSERT INTO x VALUES (1, 1)', 'DROP TABLE x', 'INSERT INTO y VALUES (2, 2)', 'RENAME TABLE y TO z');
      await job.resolve('retry');
      await job.catchUp();
      await a.run('CREATE TABLE x (n INT)', 'INSERT INTO x VALUES (3)', 'INSERT INTO z VALUES (4, 4)');
      await job.catchUp();
      expect(await checksums(b, d)).toEqual(await checksums(a, d));
    });

    test('a database that was dropped and made again during the copy does not wipe the copied tables', async () => {
      const { d, job } = await interruptedCopy();
      await a.run(`DROP DATABASE ${d}`, `CREATE DATABASE ${d}`, `CREATE TABLE ${d}.t AS SELECT 1 AS n, 2 AS m`);
      await job.resolve('retry');
      expect(await job.stopped()).toMatch(/during the first copy.*\nDROP DATABASE/);
      expect(await rows(b)).toEqual(['1,2']);
    });

    test('a foreign key added during the copy does not cascade into rows that were copied later', async () => {
      const { d, job } = await interruptedCopy();
      await a.run('ALTER TABLE x ADD FOREIGN KEY (m) REFERENCES a_done (n) ON DELETE CASCADE');
      const parent = 'INSERT INTO a_done VALUES (1, 1)';
      await a.run(parent, 'DELETE FROM a_done', parent, 'INSERT INTO x VALUES (5, 1)');
      await job.resolve('retry');
      await job.catchUp();
      expect(await rows(b, 'x')).toEqual(['5,1']);
      expect(await checksums(b, d)).toEqual(await checksums(a, d));
    });

    test('an interrupted copy does not carry on from another server', async () => {
      const { d, job } = await interruptedCopy();
      await job.stop();
      const { marker } = job.options;
      const moved = await startJob(a, b, { marker, copyFrom: addressOf(b), rules: { include: [d] } });
      expect(await moved.stopped()).toContain('copy_from must be the server that writes it');
    });

    test('a job waits for a relay that is behind, skips marked writes through it, and outlives its crash', async () => {
      const d = fresh();
      await a.run(`CREATE DATABASE ${d}`, `USE ${d}`, 'CREATE TABLE t (n INT, m INT)', 'INSERT INTO t VALUES (1, 1)');
      await a.query('FLUSH BINARY LOGS');
      const link = await startForwarder(a);
      const relay = await startRelay({ source: link });
      await relay.catchUpWith(a);
      link.freeze();
      await a.run('FLUSH BINARY LOGS', 'INSERT INTO t VALUES (2, 2)');
      const settings = { marker: fresh('m'), rules: { include: [d] } };
      const forward = new Job(a, b, { ...settings, from: parseSourceUrl(relay.url), copy: true });
      await forward.start(['connecting']);
      await until(async () => (await relay.status()).dumps.readers.some(({ state }: Row) => state === 'waiting'));
      link.thaw();
      await forward.catchUp();
      const back = await startJob(b, a, settings);
      await b.query(`INSERT INTO ${d}.t VALUES (3, 3)`);
      await relay.crash();
      await a.query('INSERT INTO t VALUES (4, 4)');
      await relay.start();
      await settle([forward, back]);
      for (const site of [a, b]) expect(await rows(site, `${d}.t`)).toEqual(['1,1', '2,2', '3,3', '4,4']);
    });

    test('a copy leaves a table that already has rows alone', async () => {
      const d = await simpleTable();
      await b.query("UPDATE t SET v = 'theirs'");
      const job = await startJob(a, b, { copy: true, rules: { include: [d] } });
      expect(await job.stopped()).toContain(`${d}.t already has rows`);
      expect(await rows(b)).toEqual(['1,theirs']);
    });

    test('names and values full of SQL stay data in the copy, the stream, DDL, conflicts and a comparison', async () => {
      const odd = '`\'"\\ ?:n;*/ $& -- é';
      const d = fresh() + odd;
      const [db, t, key, v] = [d, `t${odd}`, `k${odd}`, `v${odd}`].map(quoteIdentifier);
      const value = (n: number) => `_utf8mb4 X'${Buffer.from(`${n}${odd}\0\n'); DROP TABLE t; #\\`).toString('hex')}'`;
      const table = `${db}.${t}`;
      const insert = (n: number) => `INSERT INTO ${table} (${key}, ${v}) VALUES (${value(n)}, ${value(n)})`;
      await a.run(
        `CREATE DATABASE ${db} CHARSET utf8mb4`,
        `CREATE TABLE ${table} (${key} VARCHAR(99) PRIMARY KEY, ${v} TEXT)`,
        insert(1),
      );
      const settings = { rules: { include: [`${d.split('`')[0]}?*`] }, marker: fresh('m') };
      const forward = await startJob(a, b, { ...settings, copy: true, onConflict: 'source' });
      const back = await startJob(b, a, { ...settings, onConflict: 'target' });
      await forward.stop();
      await a.run(insert(2), `UPDATE ${table} SET ${v} = ${value(3)}`, `ALTER TABLE ${table} ADD INDEX ${v} (${v}(9))`);
      await b.query(`UPDATE ${table} SET ${v} = ${value(4)}`);
      await settle([await forward.start(), back]);
      expect(await rows(b, table)).toEqual(await rows(a, table));
      expect(forward.status()).toMatchObject({ conflicts: 1, ddlApplied: 1 });
      const { value: comparison } = await compareJob(forward.options, forward.options.from, 10).next();
      expect(comparison).toMatchObject({ targetRows: 2, differences: [] });
    });
  });
});
