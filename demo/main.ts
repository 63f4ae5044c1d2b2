import { parseArgs } from 'node:util';
import { cleanUpEverything } from '../test/support/cleanup.ts';
import { runReplicationDemo } from './replication.ts';

const USAGE = 'Usage: npm run demo -- [two-way] [--once] [--server mariadb|mysql-8.0|mysql-8.4|mysql-9.6]';

async function main(): Promise<void> {
  if (process.argv.includes('two-way')) {
    await import('./two-way.ts');
    return;
  }
  const { values } = parseArgs({
    options: { once: { type: 'boolean' }, server: { type: 'string' }, help: { type: 'boolean' } },
  });
  if (values.help) console.log(USAGE);
  else await runReplicationDemo(values);
}

try {
  await main();
} catch (error) {
  const { code, message } = error as NodeJS.ErrnoException;
  console.error(code?.startsWith('ERR_PARSE_ARGS') ? `${message}\n${USAGE}` : `The demo failed: ${message}`);
  process.exitCode = 1;
} finally {
  await cleanUpEverything();
}
