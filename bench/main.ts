import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import {
  bothFlavors,
  cleanUpEverything,
  parseServerKind,
  positiveNumber,
  type ServerKind,
  scoped,
} from '../test/support/index.ts';
import { chart, type Measured, markdownTable } from './report.ts';
import type { BenchRow, Context, Settings } from './row.ts';
import { ROWS } from './rows.ts';
import { CACHE_BYTES, type Site, startSite } from './site.ts';

const program = new Command('npm run bench --')
  .description('Measures the relay and its peer side by side. Linux only.')
  .argument(
    '[rows...]',
    `rows to run; "live" stands for every "live-..." (default: all): ${ROWS.map(({ name }) => name).join(', ')}`,
  )
  .option('--server <kinds...>', 'mariadb, mysql-8.0, mysql-8.4 or mysql-9.6 (default: mariadb and mysql-8.4)')
  .option('--rounds <n>', 'rounds of which the median is taken', positiveNumber, 5)
  .option('--scale <factor>', 'multiplies every amount of data', positiveNumber, 1)
  .option('--crowd <factor>', 'multiplies every number of readers above 32', positiveNumber, 1)
  .option('--seconds <n>', 'length of a timed run under live load', positiveNumber, 1.5)
  .option('--out <directory>', 'where results.json and chart.svg go', 'bench/results')
  .parse();
const { server, out, ...settings } = program.opts<Settings & { server?: string[]; out: string }>();

function chosenRows(words: string[]): BenchRow[] {
  const matches = (word: string, { name }: BenchRow) => name === word || name.startsWith(`${word}-`);
  const unknown = words.find((word) => !ROWS.some((row) => matches(word, row)));
  if (unknown) throw new Error(`There is no row "${unknown}"; --help lists them`);
  return ROWS.filter((row) => words.length === 0 || words.some((word) => matches(word, row)));
}

/** A row that fails is reported and costs the exit code, but not the other rows' results. */
async function runRows(kind: ServerKind, rows: BenchRow[], site?: Site): Promise<Measured[]> {
  const measured: Measured[] = [];
  for (const row of rows) {
    const started = performance.now();
    try {
      const results = await scoped(() => row.run({ ...settings, kind, site } as Context));
      measured.push(...results.map((result) => ({ server: kind, row: row.name, ...result })));
      console.error(`${kind} ${row.name}: ${((performance.now() - started) / 1000).toFixed(1)} s`);
    } catch (error) {
      console.error(`${kind} ${row.name} FAILED:`, error);
      process.exitCode = 1;
    }
  }
  return measured;
}

async function main(): Promise<void> {
  const rows = chosenRows(program.args);
  const kinds = server?.map(parseServerKind) ?? (await bothFlavors());
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`;
  console.log(
    `${machine}; ${Object.entries(settings)
      .map((entry) => entry.join(' '))
      .join(', ')}`,
  );

  const results: Measured[] = [];
  for (const kind of kinds) {
    const onSite = rows.filter(({ usesSite }) => usesSite);
    if (onSite.length > 0) {
      const bytes = 10 * CACHE_BYTES * settings.scale;
      results.push(...(await scoped(async () => runRows(kind, onSite, await startSite(kind, 'oltp', { bytes })))));
    }
    results.push(
      ...(await runRows(
        kind,
        rows.filter(({ usesSite }) => !usesSite),
      )),
    );

    console.log(`\n### ${kind}\n\n${markdownTable(results.filter(({ server }) => server === kind))}`);
    mkdirSync(out, { recursive: true });
    writeFileSync(
      join(out, 'results.json'),
      `${JSON.stringify({ version: 1, date: new Date(), machine, settings, results }, null, 2)}\n`,
    );
    writeFileSync(join(out, 'chart.svg'), chart(results));
  }
}

try {
  await main();
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  await cleanUpEverything();
}
