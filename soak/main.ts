import { randomInt } from 'node:crypto';
import { Command } from 'commander';
import {
  bothFlavors,
  cleanUpEverything,
  parseServerKind,
  positiveNumber,
  printDiagnostics,
} from '../test/support/index.ts';
import { runFaults, type SoakOptions } from './faults.ts';
import { runLargeCases } from './large.ts';
import { runSemiSync } from './semi-sync.ts';

const { server, large, semiSync, ...options } = new Command('npm run soak --')
  .description(
    'Runs real replicas through the relay under random faults, and ends in equal checksums and identical files.',
  )
  .option('--server <kinds...>', 'mariadb, mysql-8.0, mysql-8.4 or mysql-9.6 (default: mariadb and mysql-8.4)')
  .option('--minutes <n>', 'the least time for each server', positiveNumber, 3)
  .option('--kills <n>', 'the least number of times that the relay is killed, for each server', positiveNumber, 100)
  .option('--seed <n>', 'repeats the order of faults of an earlier run', positiveNumber, randomInt(1, 1e9))
  .option('--large', 'instead of faults: a 2 GB transaction, a 500 MB event and a file past 4 GiB')
  .option(
    '--semi-sync',
    'instead of faults: 10,000 commits on each kind of link, and kills of master and relay together',
  )
  .parse()
  .opts<SoakOptions & { server?: string[]; large?: boolean; semiSync?: boolean }>();

try {
  if (!large && !semiSync) console.log(`Seed ${options.seed}`);
  const kinds = server?.map(parseServerKind) ?? (await bothFlavors());
  if (kinds.length === 0) throw new Error('No server could be installed');
  for (const kind of kinds) {
    if (large) await runLargeCases(kind);
    else if (semiSync) await runSemiSync(kind, options.kills);
    else await runFaults(kind, options);
    await cleanUpEverything();
  }
} catch (error) {
  printDiagnostics();
  console.error('The soak run failed:', error);
  process.exitCode = 1;
} finally {
  await cleanUpEverything();
}
