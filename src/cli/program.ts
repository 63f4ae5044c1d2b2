/** The commands with their flags and help. Their code is in commands/, and is loaded only when they run. */
import { Command, Option } from 'commander';
import { declare } from './declare.ts';
import { version } from './version.ts';

/** What a command needs to reach a running process. */
const REMOTE = { settings: ['data_dir', 'admin'], listed: ['data_dir', 'admin.listen'] } as const;
const LOGGING = ['log_level', 'log_format'] as const;
/** What a command needs to read the log itself. */
const STORED = {
  settings: ['data_dir', 'archive', 'encryption', ...LOGGING],
  listed: ['data_dir', 'archive.url', 'encryption.key_file'],
} as const;
const SOURCE = ['source.url', 'source.password_file'];
const JSON_FLAG = ['--json', 'Print the result as JSON'] as const;
const ZONE_FLAG = ['--zone <zone>', 'Time zone for a time that names none (default: the local one)'] as const;

const EXIT_CODES = `
Exit codes: 0 success, 1 failure or a problem found, 2 wrong flags or settings, 3 no relay answers.`;

const ALL_SETTINGS = `
Every key of the file is also a flag and a variable: retention.max_age is --retention-max-age and
BINRELAY_RETENTION_MAX_AGE. Flags beat variables, which beat the file. docs/configuration.md lists them all.`;

const examples = (...lines: string[]): string => `\nExamples:\n${lines.map((line) => `  binrelay ${line}`).join('\n')}`;

function addServe(program: Command): void {
  const command = program
    .command('serve')
    .summary('Run the relay')
    .description("Mirror the source's binlog and serve it to replicas. SIGHUP reloads accounts and certificates.")
    .addHelpText('after', ALL_SETTINGS)
    .addHelpText('after', examples('serve --source mysql://repl:secret@db1:3306', 'serve --config binrelay.toml'));
  declare(command, {
    listed: [
      ...SOURCE,
      'data_dir',
      'listen',
      'admin.listen',
      'server_id',
      'start',
      'semi_sync',
      'compress',
      'rate_limit',
      'cache_size',
      'retention.max_age',
      'retention.max_size',
      'log_level',
    ],
    load: () => import('./commands/serve.ts'),
  });
}

function addStatus(program: Command): void {
  const command = program
    .command('status')
    .summary('Show the source, the log and the readers')
    .description(
      'Show a running relay or sync process. Exits with 1 if the source is not streaming or a job has failed.',
    )
    .option('-w, --watch', 'Refresh every second; with --json, one line each time')
    .option(...JSON_FLAG);
  declare(command, { ...REMOTE, load: () => import('./commands/status.ts') });
}

function addSeek(program: Command): void {
  const command = program
    .command('seek')
    .summary('Find a time, a GTID or a position in the log')
    .description('Find a point between two transactions, and print the statement that takes a replica there.')
    .option('--time <time>', 'Start here to miss nothing from this time on')
    .option('--until [time]', 'Stop here to apply nothing from this time on')
    .option('--gtid <gtid>', 'Where this transaction starts')
    .option('--position <file:offset>', 'The GTID state at this position')
    .option('--timeline <number>', 'For --position, where several timelines have the file')
    .option(...ZONE_FLAG)
    .option(...JSON_FLAG)
    .addHelpText(
      'after',
      examples('seek --time "10m ago"', 'seek --until "2027-01-31 14:05:00" --zone UTC', 'seek --gtid 0-1-4242'),
    );
  declare(command, { ...REMOTE, load: () => import('./commands/seek.ts') });
}

function addPurge(program: Command): void {
  const command = program
    .command('purge')
    .summary('Delete old binlog files')
    .description('Delete old files of a running relay. Exits with 1 if it kept one that a reader or the archive needs.')
    .option('--to <file>', 'Delete the files before this one')
    .option('--before <time>', 'Delete the files that the relay closed before this time')
    .option(...ZONE_FLAG)
    .option(...JSON_FLAG)
    .addHelpText('after', examples('purge --to binlog.000042', 'purge --before "3d ago"'));
  declare(command, { ...REMOTE, load: () => import('./commands/purge.ts') });
}

function addCheck(program: Command): void {
  const command = program
    .command('check')
    .summary('Test the settings, the source and this machine')
    .description(
      'Test what serve and sync will need, and print the fix for each failure. Previews rule sets on the stored log. ' +
        'Changes nothing. Exits with 1 on a failure, but not on a warning.',
    )
    .option(...JSON_FLAG)
    .addHelpText('after', examples('check --source mysql://repl:secret@db1:3306', 'check --config binrelay.toml'));
  declare(command, {
    listed: [...SOURCE, 'data_dir', 'listen', 'admin.listen', 'semi_sync'],
    load: () => import('./commands/check.ts'),
  });
}

function addVerify(program: Command): void {
  const command = program
    .command('verify')
    .summary('Check the stored log for damage')
    .description(
      'Check the checksums, continuity and index of the stored log and the archive. The relay may be running.',
    )
    .option('--against-source', "Also compare every byte with the source's")
    .option(...JSON_FLAG);
  declare(command, {
    settings: [...STORED.settings, 'source', 'compress'],
    listed: [...STORED.listed, ...SOURCE],
    load: () => import('./commands/verify.ts'),
  });
}

function addSwitchSource(program: Command): void {
  const command = program
    .command('switch-source')
    .summary('Move the relay to a new master')
    .description(
      'Prove that a server continues what the relay has served, then mirror it. Exits with 1 if that is refused.',
    )
    .argument('[url]', 'The new source; without a password, that of the present source is used')
    .option('--password-file <path>', 'File with the password for the new source')
    .option('--dry-run', 'Only say what would happen')
    .option('--force', 'Accept the loss of transactions that the new master lacks or has replaced')
    .option('--position <file:offset>', 'Where the new master continues, when there are no GTIDs to find that by')
    .option('--admit <ids>', 'In place of a URL, after a forced switch: let these server ids, or all, read again')
    .option(...JSON_FLAG)
    .addHelpText(
      'after',
      examples(
        'switch-source mysql://repl@db2 --dry-run',
        'switch-source mysql://repl@db2',
        'switch-source --admit 21,22',
      ),
    );
  declare(command, { ...REMOTE, load: () => import('./commands/switch-source.ts') });
}

function addConfirmRules(program: Command): void {
  const command = program
    .command('confirm-rules')
    .summary('Let an account read again after its rules changed')
    .description('Let an account read again after its rules changed, once its replicas have been stopped and started.')
    .argument('<account>', 'The user name of the account');
  declare(command, { ...REMOTE, load: () => import('./commands/confirm-rules.ts') });
}

function addExport(program: Command): void {
  const command = program
    .command('export')
    .summary('Write plain binlog files')
    .description("Write binlog files, byte for byte the master's, from the store or the archive.")
    .argument('<directory>', 'Where the files go')
    .option('--from <file|time>', 'The first file, or the file that holds this time')
    .option('--to <file|time>', 'The last file, or the file that holds this time')
    .option('--timeline <number>', 'Only the files of this timeline')
    .option(...JSON_FLAG)
    .addHelpText('after', examples('export ./binlogs --from binlog.000040 --to "10m ago"'));
  declare(command, { ...STORED, load: () => import('./commands/export.ts') });
}

function addRotateKey(program: Command): void {
  const command = program
    .command('rotate-key')
    .summary('Move stored files to a new master key')
    .description("Wrap every file's key with encryption.key_file. The old key goes in encryption.previous_key_files.")
    .option(...JSON_FLAG);
  const listed = [...STORED.listed, 'encryption.previous_key_files'];
  declare(command, { ...STORED, listed, load: () => import('./commands/rotate-key.ts') });
}

function addSync(program: Command): void {
  const command = program
    .command('sync')
    .summary('Keep servers in sync, one way or both')
    .description('Run the [[sync]] jobs of --config, compare their two sides, or answer a job that has stopped.')
    .option('--compare [job]', 'List the rows that differ between the sides; exits with 1 if any do')
    .option('--limit <rows>', 'With --compare: the most rows listed per table (default: 100)')
    .option('--resolve <job>', 'Show why a job has stopped')
    .addOption(
      new Option('--keep <side>', 'With --resolve: whose rows stay where they conflict').choices(['source', 'target']),
    )
    .option('--skip', 'With --resolve: leave out the whole transaction')
    .option('--retry', 'With --resolve: try again')
    .option(...JSON_FLAG)
    .addHelpText(
      'after',
      examples(
        'sync --config sync.toml',
        'sync --config sync.toml --compare',
        'sync --config sync.toml --resolve a-to-b --keep source',
      ),
    );
  declare(command, {
    settings: [...REMOTE.settings, ...LOGGING, 'sync', 'rules'],
    listed: [...REMOTE.listed, 'log_level'],
    load: () => import('./commands/sync.ts'),
  });
}

export function createProgram(): Command {
  const program = new Command('binrelay')
    .description('A binlog server for MySQL and MariaDB: one replica to the master, the master to hundreds.')
    .version(version)
    .exitOverride()
    .configureOutput({ outputError: (message, write) => write(oneLine(message)) })
    .addHelpText('afterAll', EXIT_CODES);
  for (const add of [addServe, addCheck, addStatus, addVerify, addSeek, addPurge, addSwitchSource]) add(program);
  for (const add of [addConfirmRules, addExport, addRotateKey, addSync]) add(program);
  return program;
}

/** Commander quotes the argument that it did not understand, which may be a URL with a password. */
function oneLine(message: string): string {
  const withoutSecrets = message.replace(/\w+:\/\/\S+@/g, '...@').replace(/('--[\w-]+)=[^\n]*'/, "$1'");
  return `binrelay: ${withoutSecrets
    .replace(/^error: /, '')
    .trim()
    .replaceAll('\n', ' ')}\n`;
}
