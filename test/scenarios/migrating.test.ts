import { describe, expect, test } from 'vitest';
import { projectFile } from '../deploy/files.ts';
import { bothFlavors, converge, HOST, type Server, startLoad, startRelay, startServers } from '../support/index.ts';

const HEADINGS = { mysql: 'MySQL', mariadb: 'MariaDB', gtid: 'GTID', position: 'position' };

/** Types the guide's statements, with the blanks filled in as it says. */
async function followGuide(replica: Server, by: 'gtid' | 'position', port: number) {
  const section = projectFile('docs/migrating.md').split(`### ${HEADINGS[replica.flavor]}, by ${HEADINGS[by]}\n`)[1];
  const statements = /```sql\n(.*?)```/s.exec(section ?? '')?.[1]?.split(/;\n|\\G\n/) ?? [];
  const blanks: Record<string, unknown> = { relay1: HOST, 3307: port };
  for (const statement of statements.filter(Boolean)) {
    const sql = statement.replace(/relay1|3307|binlog\.000042|1234/g, (blank) => String(blanks[blank]));
    const rows = await replica.query(sql);
    if (!sql.startsWith('SHOW')) continue;
    const [file = '', offset = ''] = section?.match(/(?<=`)(Relay|Exec)_\w+/g) ?? [];
    Object.assign(blanks, { 'binlog.000042': rows[0]?.[file], 1234: rows[0]?.[offset] });
  }
}

describe.each(await bothFlavors())('the migration guide on %s', (kind) => {
  test('moves a live replica behind the relay and back, by position and by GTID', async () => {
    const [master, replica] = await startServers(kind, 2, { flags: ['--max-binlog-size=16384'] });
    const relay = await startRelay({ source: master });
    await replica.follow(master, { by: 'position' });
    const load = await startLoad(master, { pauseMs: 20 });
    for (const by of ['position', 'gtid'] as const) {
      if (by === 'gtid') await replica.follow(master, { by });
      for (const { port } of [relay, master]) {
        await load.commits(20);
        await followGuide(replica, by, port);
        await load.commits(20);
        await replica.catchUpWith(master);
        expect(await replica.replicaStatus()).toMatchObject({ Master_Port: port });
      }
    }
    await load.stop();
    await converge(master, replica);
  });
});
