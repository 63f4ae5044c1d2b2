import { parseArgs } from 'node:util';
import { firstAvailableServer, type Server, untilInterrupted } from '../test/support/index.ts';
import { jobSection, settle, startSite, startSync, syncUrl, untilSilent } from '../test/support/sync.ts';

const { values } = parseArgs({
  allowPositionals: true,
  options: { once: { type: 'boolean' }, server: { type: 'string' } },
});
const step = (text: string) => console.log(`\n> ${text}`);

const kind = await firstAvailableServer(values.server);
step(`Starting two throw-away ${kind} servers, A and B; A has a table with 1,000 rows`);
const [a, b] = await Promise.all([startSite(kind), startSite(kind)]);
await a.run(
  'CREATE DATABASE shop',
  'CREATE TABLE shop.orders (id INT PRIMARY KEY, site CHAR(1), note VARCHAR(40), changed DATETIME(6) DEFAULT NOW(6) ON UPDATE NOW(6))',
  `INSERT INTO shop.orders (id, site) VALUES ${Array.from({ length: 1000 }, (_, id) => `(${id}, 'A')`).join()}`,
);

step('binrelay sync --config sync.toml: copy A to B, then keep both up to date');
const newest = { on_conflict: 'newest', newest_column: 'changed' };
const sync = await startSync({
  sync: [jobSection('a-to-b', a, b, { ...newest, copy_from: syncUrl(a) }), jobSection('b-to-a', b, a, newest)],
});
const jobs = [
  { source: a, status: sync.job('a-to-b') },
  { source: b, status: sync.job('b-to-a') },
];

let nextId = 1000;
async function write(site: Server, name: string): Promise<void> {
  for (let i = 0; i < 500; i++) await site.query('INSERT INTO shop.orders (id, site) VALUES (?, ?)', [nextId++, name]);
}

async function show(sql: string): Promise<void> {
  await settle(jobs);
  for (const [name, site] of Object.entries({ A: a, B: b })) console.log(`  ${name}: ${await site.value(sql)}`);
}
const COUNTS = "SELECT CONCAT(SUM(site = 'A'), ' rows from A, ', SUM(site = 'B'), ' from B') FROM shop.orders";

step('Writing to both at once, and adding a column on B');
await Promise.all([write(a, 'A'), write(b, 'B')]);
await b.query('ALTER TABLE shop.orders ADD COLUMN paid BOOL');
await show(COUNTS);

step('Killing the jobs with SIGKILL under writes, changing one row on A and then on B, and starting them again');
await Promise.all([write(a, 'A'), write(b, 'B'), sync.crash()]);
await a.query("UPDATE shop.orders SET note = 'changed on A' WHERE id = 1");
await b.query("UPDATE shop.orders SET note = 'changed later on B' WHERE id = 1");
await sync.start();
await show(COUNTS);
await show('SELECT note FROM shop.orders WHERE id = 1');

step('binrelay sync --config sync.toml --compare');
const comparison = await sync.cli('sync', '--compare');
console.log(comparison.stdout.trimEnd().replace(/^/gm, '  '));
if (comparison.code !== 0) throw new Error(`The sides differ. ${comparison.stderr}`);
await untilSilent(a, b);
console.log('  Both binlogs have stopped growing: nothing bounces back.');

console.log(`\nStatus page  ${sync.adminUrl}/\nA            ${syncUrl(a)}\nB            ${syncUrl(b)}`);
if (!values.once) {
  console.log('\nWrite to either server. Press Ctrl-C to stop everything.');
  await untilInterrupted();
}
