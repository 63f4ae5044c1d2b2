import { inflateSync } from 'node:zlib';
import { expect } from 'vitest';
import {
  type DumpResult,
  dump,
  EVENT,
  type Login,
  REPL,
  type ServerKind,
  startForwarder,
  startRelay,
  startServer,
} from '../support/index.ts';

// Everything that the rules hide has "secret" in it, names included.
export const RULES = {
  include: ['shop.*'],
  exclude: ['shop.secret_audit', 'shop.people.secret_ssn', 'shop.odd_*.secret*'],
  mask: ['shop.people.email', 'shop.people.notes', 'shop.odd_*.masked*'],
  rename: { shop: 'shop_in_the_european_union', 'shop.people.nick': 'alias' },
};
export const TARGET = RULES.rename.shop;
export const EU = { user: 'eu', password: 'eu-password' };
export const LOOP = { user: 'loop', password: 'loop-password' };
export const SPARE = { user: 'spare', password: 'spare-password' };

export const configWith = (spare: object = { include: ['shop.*'] }) => ({
  account: [REPL, { ...EU, rules: 'eu' }, { ...LOOP, rules: 'loop' }, { ...SPARE, rules: 'spare' }],
  rules: { eu: { ...RULES, skip_markers: ['ccw'] }, loop: { skip_markers: ['ccw'] }, spare },
});

const MARIADB_COMPRESSED_TYPES = [165, 166, 167, 168, 169, 170, 171];
const ZLIB_HEADER = Buffer.of(0x78, 0x9c);

/** All that was sent, as text to search. What MariaDB compressed is inflated; a view must inflate MySQL's itself. */
export function textOf({ events, error }: DumpResult): string {
  const parts = events.flatMap(({ type, bytes }) => {
    expect(type).not.toBe(EVENT.payload);
    if (!MARIADB_COMPRESSED_TYPES.includes(type)) return [bytes];
    return [bytes, inflateSync(bytes.subarray(bytes.indexOf(ZLIB_HEADER, 27), -4))];
  });
  return Buffer.concat(parts).toString('latin1') + (error?.message ?? '');
}

export type ViewSite = Awaited<ReturnType<typeof startViewSite>>;

/** A master, a relay, and a parallel replica that reads the view `eu` over a link that can be cut. */
export async function startViewSite(kind: ServerKind) {
  const isMariadb = kind === 'mariadb';
  const logsText = isMariadb ? 'binlog_annotate_row_events' : 'binlog_rows_query_log_events';
  const parallel = isMariadb ? ['--slave-parallel-threads=4', '--gtid-strict-mode'] : ['--replica-parallel-workers=4'];
  const [master, replica] = await Promise.all([
    startServer(kind, { flags: ['--binlog-row-metadata=FULL', `--${logsText}`] }),
    startServer(kind, { flags: parallel }),
  ]);
  const relay = await startRelay({ source: master, config: configWith() });
  const link = await startForwarder(relay);
  await replica.follow(link, { login: EU, options: 'MASTER_HEARTBEAT_PERIOD=0.01' });
  await master.run(
    'CREATE DATABASE shop',
    'CREATE DATABASE secret_hr',
    'USE shop',
    'CREATE TABLE orders (id INT PRIMARY KEY AUTO_INCREMENT, v LONGTEXT)',
    'CREATE TABLE secret_audit (id INT PRIMARY KEY AUTO_INCREMENT, v LONGTEXT)',
    `CREATE TABLE people (secret_ssn VARCHAR(20), id INT PRIMARY KEY, email VARCHAR(50) NOT NULL DEFAULT 'secret',
         notes JSON, nick VARCHAR(20) CHARACTER SET latin1, age TINYINT UNSIGNED, tags JSON, KEY (secret_ssn), KEY (nick))`,
  );

  async function readFrom(gtids: string, login: Login = EU) {
    await relay.catchUpWith(master);
    return dump(relay, { login, gtids });
  }

  /** Runs the work, then demands that the replica has the master's GTIDs and visible rows, and that nothing leaked. */
  async function expectFiltered(work: string[] | (() => Promise<unknown>)) {
    const before = await master.gtidState();
    await (Array.isArray(work) ? master.run(...work) : work());
    await replica.catchUpWith(master).catch((error: Error) => {
      throw new Error(`${error.message}\n${replica.logs.match(/.*\[ERROR\].*/g)?.join('\n') ?? ''}`);
    });
    expect(await replica.gtidState()).toBe(await master.gtidState());
    for (const [ours, theirs] of [
      ['id, SHA2(v, 256) AS v FROM shop.orders', `id, SHA2(v, 256) AS v FROM ${TARGET}.orders`],
      [
        'id, NULL AS email, NULL AS notes, nick AS alias, age, tags FROM shop.people',
        `id, email, notes, alias, age, tags FROM ${TARGET}.people`,
      ],
    ]) {
      expect(await replica.query(`SELECT ${theirs} ORDER BY id`)).toEqual(
        await master.query(`SELECT ${ours} ORDER BY id`),
      );
    }
    const sent = await readFrom(before);
    expect(sent.error).toBeUndefined();
    expect(/.{0,40}secret.{0,40}/is.exec(textOf(sent))?.[0]).toBeUndefined();
    return sent;
  }

  return { master, replica, relay, link, logsText, readFrom, expectFiltered };
}
