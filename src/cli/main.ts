#!/usr/bin/env node
import { CommanderError } from 'commander';
import { Exit } from './exit-codes.ts';
import { printError } from './output.ts';
import { createProgram } from './program.ts';

const EXIT_BY_ERROR_CODE: Record<string, number> = {
  BAD_CONFIG: Exit.usage,
  BAD_REQUEST: Exit.usage,
  SEEK_INVALID: Exit.usage,
  SOURCE_URL_INVALID: Exit.usage,
  ADMIN_UNREACHABLE: Exit.unreachable,
};

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? Exit.ok : Exit.usage;
  const { code, message, stack } = error as NodeJS.ErrnoException;
  // Node's own ERR_ codes mark bugs. Any other code marks an error that was foreseen and explains itself.
  if (typeof code !== 'string' || code.startsWith('ERR_')) {
    printError(`unexpected error, please report it: ${stack ?? String(error)}`);
    return Exit.failed;
  }
  printError(message);
  return EXIT_BY_ERROR_CODE[code] ?? Exit.failed;
}

// `binrelay status | head` closes the pipe early, which is no fault.
process.stdout.on('error', (error: NodeJS.ErrnoException) =>
  process.exit(error.code === 'EPIPE' ? process.exitCode : report(error)),
);
// Everything that the relay writes is private to its user.
process.umask(0o077);

try {
  await createProgram().parseAsync();
} catch (error) {
  process.exitCode = report(error);
}
// Waits for piped output, but not for a socket that some peer keeps open.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
