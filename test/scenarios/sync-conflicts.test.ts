import { describe, expect, test } from 'vitest';
import { encodeReport } from '../../src/sync/bookkeeping.ts';
import { settle } from '../support/sync.ts';
import { startJob, startPair } from '../sync/in-process.ts';
import { Dice } from '../sync/random-tables.ts';
import { a, b, database, rows, SITE_KINDS, simpleTable, useTwoSites } from '../sync/two-sites.ts';

describe.each(SITE_KINDS)('%s', (kind) => {
  useTwoSites(kind);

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

    test('a table that only has the name of the record of conflicts cannot write to others', async () => {
      const d = await simpleTable();
      await database('CREATE TABLE binrelay_conflicts (report BLOB)');
      const job = await startJob(a, b, { onConflict: 'source' });
      const fields = [{ name: 'id', kind: 'number', charset: 'binary', scale: 0 } as const];
      const report = encodeReport({
        witness: { job: 'other', policy: 'target', round: 1 },
        rows: [{ shape: { database: d, table: 't', fields }, row: [1], present: false }],
      });
      await a.query(`/*${job.options.marker}*/INSERT INTO binrelay_conflicts VALUES (?)`, [report]);
      expect(await job.stopped()).toContain("not this pair's state database");
      expect(await rows(b, `${d}.t`)).toEqual(['1,one']);
    });
  });
});
