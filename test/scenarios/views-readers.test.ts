import { beforeAll, describe, expect, test } from 'vitest';
import { EventType } from '../../src/binlog/event.ts';
import { bothFlavors, dump, isCommit, startRelay, until, urlOf } from '../support/index.ts';
import { configWith, EU, LOOP, SPARE, startViewSite, textOf, type ViewSite } from './view-site.ts';

describe.each(await bothFlavors())('readers of a view of %s', (kind) => {
  const isMariadb = kind === 'mariadb';
  let site: ViewSite;

  beforeAll(async () => {
    site = await startViewSite(kind);
  });

  test('concurrent writers, rotations and cuts inside transactions lose nothing', async () => {
    const { master, replica, link, expectFiltered } = site;
    await expectFiltered(async () => {
      const writers = await Promise.all([1, 2, 3].map(() => master.connect({ database: 'shop' })));
      for (const bytes of [150, 400, 9500, 20000]) {
        const { cuts } = link;
        link.cutAfter(bytes);
        await Promise.all(
          writers.map(async (writer) => {
            await writer.query(`BEGIN; INSERT INTO secret_audit (v) VALUES ('secret');
              INSERT INTO orders (v) VALUES (REPEAT('i', 9000)), ('j'); INSERT INTO secret_audit (v) VALUES ('secret'); COMMIT`);
          }),
        );
        await until(() => link.cuts > cuts);
        await replica.catchUpWith(master);
        if (bytes === 400) await master.query('FLUSH BINARY LOGS');
      }
    });
  });

  test('heartbeats are never behind a replica, although renaming makes events longer', async () => {
    const { replica, expectFiltered } = site;
    await expectFiltered([`SET ${site.logsText} = OFF`, ...Array(20).fill("INSERT INTO orders (v) VALUES ('k')")]);
    const beats = async () =>
      Number(
        isMariadb
          ? (await replica.query("SHOW STATUS LIKE 'Slave_received_heartbeats'"))[0]?.Value
          : await replica.value(
              'SELECT count_received_heartbeats FROM performance_schema.replication_connection_status',
            ),
      );
    const earlier = await beats();
    await until(async () => (await beats()) > earlier + 3);
    await expectFiltered([`SET ${site.logsText} = ON`, "INSERT INTO orders (v) VALUES ('l')"]);
  });

  test('a client may go by position, even from inside a transaction; a replica or a relay may not', async () => {
    const { master, replica, relay, link } = site;
    const from = await master.position();
    await master.run(
      "INSERT INTO orders (v) VALUES ('first')",
      "INSERT INTO secret_audit (v) VALUES ('secret')",
      "INSERT INTO orders (v) VALUES ('second')",
    );
    await relay.catchUpWith(master);
    const { events } = await dump(relay, { login: EU, from });
    const resumed = await dump(relay, { login: EU, from: { ...from, offset: events.find(isCommit)!.endOffset } });
    expect([textOf(resumed).includes('first'), textOf(resumed).includes('second')]).toEqual([false, true]);

    const stored = (await dump(master, { from })).events.filter(({ type }) => type === EventType.TableMap);
    const inside = async (index: number) =>
      textOf(await dump(relay, { login: EU, from: { ...from, offset: stored[index]!.endOffset } }));
    expect((await inside(0)).match(/first|second|secret/g)).toEqual(['first', 'second']);
    expect((await inside(1)).match(/first|second|secret/g)).toEqual(['second']);

    await replica.catchUpWith(master);
    await replica.follow(link, { login: EU, by: 'position', from: await master.position() });
    expect(await replica.replicaError()).toMatch(/view.*GTID/);
    await replica.follow(link, { login: EU });

    const below = await startRelay({ source: urlOf(relay.port, EU), waitFor: 'healthy' });
    await below.waitForLog(/is a view/);
  });

  test('what cannot be filtered stops the reader by name, and can be stepped over', async () => {
    const { master, replica, readFrom, expectFiltered } = site;
    const unsafe = [
      [
        "SET binlog_format = STATEMENT; UPDATE people SET email = 'secret6'; SET binlog_format = ROW",
        /binlog_format=ROW/,
      ],
      ['RENAME TABLE secret_hr.pay TO revealed', /treat differently/],
      ['ALTER TABLE people ADD shown VARCHAR(50) AS (email)', /derives a column/],
      [
        "SET GLOBAL binlog_row_metadata = MINIMAL; UPDATE people SET email = 'secret7'; SET GLOBAL binlog_row_metadata = FULL",
        /binlog_row_metadata=FULL/,
      ],
    ] as const;
    await expectFiltered(['CREATE TABLE secret_hr.pay (id INT)', 'INSERT INTO people (id) VALUES (1)']);
    for (const [sql, reason] of unsafe) {
      const before = await master.gtidState();
      await master.query(sql);
      const gtid = (await master.gtidState()).replace(/:\d+-/, ':');
      const sent = await readFrom(before);
      expect(sent.error).toMatchObject({ errno: 1236, message: expect.stringContaining(gtid) });
      expect(sent.error?.message).toMatch(reason);
      expect(textOf(sent)).not.toMatch(/secret/i);

      expect(await replica.replicaError()).toContain(gtid);
      await replica.stopReplica();
      if (isMariadb) await replica.query('SET GLOBAL gtid_slave_pos = ?', [gtid]);
      else await replica.run(`SET gtid_next = '${gtid}'`, 'BEGIN', 'COMMIT', 'SET gtid_next = AUTOMATIC');
      await replica.startReplica();
    }
    await expectFiltered(["INSERT INTO orders (v) VALUES ('after')"]);
  });

  test('a change logged as a statement stops the reader if a trigger or an SQL view may take part', async () => {
    const { master, readFrom } = site;
    /** The refusal, or else the text that arrived. */
    const outcome = async (sql: string) => {
      const before = await master.gtidState();
      await master.run('SET binlog_format = STATEMENT', sql, 'SET binlog_format = ROW');
      const sent = await readFrom(before);
      expect(textOf(sent)).not.toMatch(/secret/i);
      return sent.error?.message ?? textOf(sent);
    };
    const unlogged = (...sql: string[]) => master.run('SET sql_log_bin = 0', ...sql, 'SET sql_log_bin = 1');
    const start = await master.gtidState();
    for (const table of ['secret_hr.a', 'secret_hr.c', 'plain', 'other'])
      await master.run(`CREATE TABLE ${table} (n INT)`);
    expect(await outcome('INSERT INTO secret_hr.a VALUES (1)')).not.toContain('cannot filter');

    await master.run(
      'CREATE TRIGGER secret_hr.fill AFTER INSERT ON secret_hr.a FOR EACH ROW INSERT INTO shop.plain VALUES (1)',
      'CREATE VIEW window_on AS SELECT * FROM secret_audit',
      'FLUSH BINARY LOGS',
      'RENAME TABLE secret_hr.a TO secret_hr.b',
    );
    expect(await outcome("INSERT INTO window_on (v) VALUES ('secret')")).toContain('uses an SQL view');
    expect(await outcome('INSERT INTO plain SELECT id FROM window_on')).toContain('uses an SQL view');
    expect(await outcome('INSERT INTO secret_hr.b VALUES (1)')).toMatch(/trigger.*binlog_format=ROW/);
    await master.run('DROP TRIGGER secret_hr.fill', 'DROP VIEW window_on', 'CREATE TABLE window_on (n INT)');
    expect(await outcome('INSERT INTO secret_hr.b VALUES (1)')).not.toContain('cannot filter');
    expect(await outcome('SET @`My n` = 5; INSERT INTO window_on VALUES (@`my N`)')).toContain('VALUES (@`my N`)');
    // What came later does not change how the earlier part of the log is judged.
    expect((await readFrom(start)).error?.message).toContain('uses an SQL view');

    await unlogged(
      'CREATE TRIGGER stamp BEFORE INSERT ON other FOR EACH ROW SET NEW.n = LENGTH(@secret)',
      'CREATE TRIGGER secret_hr.fill AFTER INSERT ON secret_hr.b FOR EACH ROW INSERT INTO shop.plain VALUES (1)',
    );
    expect(await outcome("SET @secret = 'secret'; INSERT INTO other VALUES (1)")).toContain('a variable');
    if (!isMariadb) expect(await outcome('INSERT INTO secret_hr.b VALUES (1)')).toContain('reaches a database');
    const mixed = `USE secret_hr; BEGIN; INSERT INTO c VALUES (1); UPDATE shop.plain SET n = 2; DELETE FROM c; COMMIT`;
    expect(await outcome(`${mixed}; USE shop`)).toContain('SET n = 2');
  });

  test('check previews the rules, and warns of a pattern that matches nothing', async () => {
    const { master, relay } = site;
    relay.writeConfig(configWith({ exclude: ['shop.audti'], mask: ['shop.orders.id'] }));
    const { stdout, code } = await relay.cli('check', '--config', relay.configFile, '--source', master.url);
    expect(stdout).toMatch(/rules\.eu +keeps shop\.people as \w+\.people .*masks email, notes; leaves out secret_ssn/);
    expect(stdout).toMatch(/rules\.eu +drops shop\.secret_audit/);
    expect(stdout).toMatch(/FAIL +rules\.eu +stops a reader at .*treat differently/);
    expect(stdout).toMatch(/FAIL +rules\.spare +.*masked or excluded column in its primary key/);
    expect(stdout.match(/.*rules\.spare.*matches nothing/g)).toEqual([
      expect.stringMatching(/WARN +rules\.spare +exclude "shop\.audti"/),
    ]);
    expect(code).toBe(1);
  });

  test('markers are not skipped by guess, and check names the source settings that rules lack', async () => {
    const { master, relay, logsText, readFrom } = site;
    relay.writeConfig(configWith());
    const before = await master.gtidState();
    await master.run(
      `SET GLOBAL ${logsText} = OFF, SESSION ${logsText} = OFF`,
      'FLUSH BINARY LOGS',
      "/*ccw*/INSERT INTO orders (v) VALUES ('bounced')",
    );
    await until(async () => !(await relay.value(`SELECT @@GLOBAL.${logsText}`)));
    const sent = await readFrom(before, LOOP);
    expect(sent.error?.message).toContain(`${logsText}=ON`);
    expect(textOf(sent)).not.toContain('bounced');
    expect(textOf(await readFrom(before, SPARE))).toContain('bounced');

    await master.query('SET GLOBAL binlog_row_metadata = MINIMAL');
    const { stdout } = await relay.cli('check', '--config', relay.configFile, '--source', master.url);
    expect(stdout.match(/rules\.\w+ .* cannot be applied/g)?.map((line) => line.replace(/ +/g, ' '))).toEqual([
      'rules.eu column rules cannot be applied',
      'rules.eu skip_markers cannot be applied',
      'rules.loop skip_markers cannot be applied',
    ]);
  });
});
