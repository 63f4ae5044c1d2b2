import { readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  bothFlavors,
  createTable,
  insertRows,
  type Relay,
  type Server,
  startCli,
  startRelay,
  startServer,
  until,
  urlOf,
} from '../support/index.ts';

const kinds = await bothFlavors();

async function json(relay: Relay, command: string, ...args: string[]) {
  const { code, stdout, stderr } = await relay.cli(command, ...args, '--json');
  if (!stdout) throw new Error(stderr);
  return { exit: code, ...JSON.parse(stdout) };
}

const findingsWith = (report: { findings: { status: string }[] }, status: string) =>
  report.findings.filter((finding) => finding.status === status);

/** A relay that holds three files, each with rows. */
async function filledRelay(master: Server) {
  await createTable(master);
  for (const last of [false, false, true]) {
    await insertRows(master, 3);
    if (!last) await master.query('FLUSH BINARY LOGS');
  }
  const relay = await startRelay({ source: master });
  await relay.catchUpWith(master);
  return relay;
}

describe.each(kinds)('check and verify on %s', (kind) => {
  let master: Server;
  let relay: Relay;
  beforeAll(async () => {
    master = await startServer(kind);
    relay = await filledRelay(master);
  });

  test('check passes beside a running relay', async () => {
    const report = await json(relay, 'check', '--source', master.url);
    expect(report).toMatchObject({ exit: 0, ok: true });
    expect(findingsWith(report, 'ok')).toContainEqual(expect.objectContaining({ name: 'history' }));
  });

  test('check names a missing privilege, and the fix that it prints for semi-sync works', async () => {
    await master.run(`SET sql_log_bin = 0; CREATE USER weak@'%' IDENTIFIED BY 'pw'; SET sql_log_bin = 1`);
    const report = await json(
      relay,
      'check',
      '--semi-sync',
      '--source',
      urlOf(master.port, { user: 'weak', password: 'pw' }),
    );
    expect(report.exit).toBe(1);
    expect(findingsWith(report, 'fail')).toMatchObject([
      { name: 'semi-sync' },
      { name: 'privileges', detail: expect.stringContaining('GRANT REPLICATION SLAVE') },
    ]);

    const { fix } = report.findings.find(({ name }: { name: string }) => name === 'semi-sync');
    await master.run(fix.replace('On the source: ', ''));
    expect((await relay.cli('check', '--semi-sync', '--source', master.url)).code).toBe(0);
  });

  test('verify compares what the source still has, and finds a changed byte on either side', async () => {
    const verify = () => json(relay, 'verify', '--against-source', '--source', master.url);
    await until(async () => {
      await master.query(`PURGE BINARY LOGS TO 'bin.000002'`);
      return (await master.binaryLogs()).length === 2;
    });
    expect(await verify()).toMatchObject({ exit: 0, log: { files: 3 }, source: { files: 2, notOnSource: 1 } });

    const flipByte = (path: string) => {
      const bytes = readFileSync(path);
      bytes[bytes.length - 100] ^= 1;
      writeFileSync(path, bytes);
      return bytes.length - 100;
    };
    const offset = flipByte(`${master.dataDir}/bin.000002`);
    expect(await verify()).toMatchObject({
      exit: 1,
      log: { problems: [] },
      source: { differences: [{ file: 'bin.000002', offset }] },
    });

    flipByte(relay.pathOf('bin.000001'));
    expect(await relay.cli('verify')).toMatchObject({ code: 1, stdout: expect.stringMatching(/^bin\.000001:\d+ /m) });
  });
});

describe.each(kinds.slice(0, 1))('commands for a running relay on %s', (kind) => {
  let master: Server;
  let relay: Relay;
  beforeAll(async () => {
    master = await startServer(kind);
    relay = await filledRelay(master);
  });

  test('the statement that seek prints starts a replica there, and status lists the replica', async () => {
    const { file, offset } = await master.position();
    await master.query('CREATE DATABASE later');
    await relay.catchUpWith(master);
    const { stdout } = await relay.cli('seek', '--position', `${file}:${offset}`);
    const replica = await startServer(kind, { flags: ['--report-host=red\u001b[31m'] });
    await replica.follow(relay);
    await replica.catchUpWith(master);
    await replica.stopReplica();
    await replica.query('DROP DATABASE later');
    await replica.run(/-- By file and position\n(.*)/.exec(stdout)?.[1] ?? '');
    await replica.startReplica();
    await until(async () => (await replica.column('SHOW DATABASES')).includes('later'));

    const status = await relay.cli('status');
    expect(status.code).toBe(0);
    expect(status.stdout).toMatch(/^State +streaming/m);
    expect(status.stdout).toMatch(/^\d+ +repl +127\.0\.0\.1 +position .* red\\u\{1b\}\[31m$/m);
  });

  test('seek takes both spellings of until, and tells a wrong question from a missing answer', async () => {
    const [one, other] = await Promise.all([
      json(relay, 'seek', '--until', '2020-01-01 12:00', '--zone', '+02:00'),
      json(relay, 'seek', '--time', '2020-01-01T12:00+02:00', '--until'),
    ]);
    expect(one).toMatchObject({ exit: 0, mode: 'until', time: '2020-01-01T12:00:00+02:00', file: 'bin.000001' });
    expect(other).toEqual(one);
    expect((await relay.cli('seek', '--time', '01/02/2027')).code).toBe(2);
    expect((await relay.cli('seek', '--position', 'bin.000099:4')).code).toBe(1);
  });

  test('purge needs the token, and deletes what it is asked to', async () => {
    const stranger = await startCli(['purge', '--to', 'bin.000002', '--admin', relay.adminUrl], {
      cwd: relay.directory,
    }).finished;
    expect(stranger).toMatchObject({ code: 1, stderr: expect.stringContaining('token') });
    expect(await json(relay, 'purge', '--before', '1h ago')).toMatchObject({ exit: 0, purged: [] });
    expect(await json(relay, 'purge', '--to', 'bin.000002')).toMatchObject({ exit: 0, purged: ['bin.000001'] });
    expect((await relay.binaryLogs())[0]?.name).toBe('bin.000002');
  });

  test('switch-source refuses a stranger, and takes a password from a file', async () => {
    const stranger = await startServer(kind);
    expect(await json(relay, 'switch-source', stranger.url)).toMatchObject({
      exit: 1,
      verdict: 'refused',
      applied: false,
    });

    const password = 'p@ss/%41#';
    await master.run(`CREATE USER odd@'%' IDENTIFIED BY '${password}'; GRANT REPLICATION SLAVE ON *.* TO odd@'%'`);
    writeFileSync(`${relay.directory}/password`, `${password}\n`);
    const url = `mysql://odd@127.0.0.1:${master.port}`;
    const report = await json(
      relay,
      'switch-source',
      url,
      '--dry-run',
      '--password-file',
      `${relay.directory}/password`,
    );
    expect(report).toMatchObject({ exit: 0, verdict: 'same-history', applied: false });
  });

  test('status --watch outlives the relay, and status tells a lost source from a stopped relay', async () => {
    const watch = startCli(['status', '--watch', '--admin', relay.adminUrl]);
    await until(() => watch.output().includes('streaming'));
    await master.stop();
    await until(async () => (await relay.status()).source.state !== 'streaming');
    expect(await relay.cli('status')).toMatchObject({ code: 1, stdout: expect.stringMatching(/^Error /m) });

    expect(await relay.stop()).toBe(0);
    expect((await relay.cli('status')).code).toBe(3);
    await until(() => watch.output().includes('No answer'));
    watch.child.kill('SIGINT');
    expect((await watch.finished).code).toBe(0);
  });
});
