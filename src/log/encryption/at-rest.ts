import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { unlessMissing } from '../disk.ts';
import type { Log } from '../log.ts';
import type { EncryptedDisk } from './encrypted-disk.ts';
import { EncryptionError, Keyring, parseMasterKey } from './keyring.ts';

const RETRY_MS = 60_000;

export async function loadKeyring(keyFile: string | undefined, previousKeyFiles: readonly string[]): Promise<Keyring> {
  const load = async (path: string): Promise<Buffer> => {
    const text = await readFile(path, 'utf8').catch((error: Error) => {
      throw new EncryptionError('KEY_MISSING', `Cannot read the encryption key: ${error.message}`);
    });
    return parseMasterKey(text, `The key file ${path}`);
  };
  return new Keyring(
    keyFile === undefined ? undefined : await load(keyFile),
    await Promise.all(previousKeyFiles.map(load)),
  );
}

/** Throws if a source with these global variables encrypts its binlog. */
export function refuseIfSourceEncrypts(variables: Readonly<Record<string, string>>): void {
  const name = ['binlog_encryption', 'encrypt_binlog'].find((variable) => /^(on|1)$/i.test(variables[variable] ?? ''));
  if (!name) return;
  throw new EncryptionError(
    'PLAINTEXT_REFUSED',
    `The source encrypts its binlog (${name} is ON), and this relay would store it in the clear. ` +
      'Set [encryption] key_file, or [encryption] allow_plaintext = true to accept that.',
  );
}

/** Encrypts the files from before encryption was switched on, one at a time, while the relay serves them. */
export async function encryptExisting(
  log: Log,
  disk: EncryptedDisk,
  logger: Logger,
  signal: AbortSignal,
): Promise<void> {
  for (let count = 0; !signal.aborted; ) {
    try {
      for (const path of await closedFiles(log)) if (await unlessMissing(disk.encrypt(path, signal))) count++;
      if (count > 0) logger.info({ files: count }, 'encrypted the files from before encryption was switched on');
      return;
    } catch (error) {
      if (signal.aborted) return;
      logger.error(`Older files are still in the clear, and encrypting them failed: ${(error as Error).message}`);
      await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
    }
  }
}

/** An open file is encrypted when it is opened. Tails that recovery set aside hold rows too. */
async function closedFiles(log: Log): Promise<string[]> {
  const paths = log.files.filter(({ isLocal, sealed }) => isLocal && sealed).map(({ path }) => path);
  for (const { directory } of log.timelines) {
    const tails = (await log.disk.list(directory)).filter((name) => name.includes('.cut-at-'));
    paths.push(...tails.map((name) => join(directory, name)));
  }
  return paths;
}
