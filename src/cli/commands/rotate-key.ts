import { ConfigError } from '../../config/config-error.ts';
import type { Config } from '../../config/schema.ts';
import { rewrapArchive } from '../../log/archive/upkeep.ts';
import { lockDirectory } from '../../log/lock.ts';
import { Exit } from '../exit-codes.ts';
import { plural, print, printJson } from '../output.ts';
import { openPlaces } from '../storage.ts';

export async function run(config: Config, flags: { json?: boolean }): Promise<number> {
  if (config.encryption.key_file === undefined) {
    throw new ConfigError('Set encryption.key_file to the new key, and encryption.previous_key_files to the old one');
  }
  const { keyring, disk, archive } = await openPlaces(config);
  let local = 0;
  // A running relay has rewrapped its keys at its start, unless it was started with the old key.
  if ((await disk.keys.stale()).length > 0) {
    const unlock = await lockDirectory(config.data_dir).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'STORE_LOCKED') throw error;
      throw new ConfigError(
        'The running relay still uses the old key. Restart it with the new settings, then run this again',
      );
    });
    local = await disk.keys.rewrap().finally(unlock);
  }
  const { rewrapped = 0, plain = 0 } = archive ? await rewrapArchive(archive).finally(() => archive.store.close()) : {};
  if (flags.json) printJson({ key: keyring.currentId, local, archived: rewrapped, archivedInTheClear: plain });
  else {
    const places = archive ? `${config.data_dir} and ${archive.store.url}` : config.data_dir;
    print(`Rewrapped the keys of ${plural(local, 'local file')} and ${plural(rewrapped, 'archived file')}.`);
    print(`Key ${keyring.currentId} is now the only one needed for ${places}.`);
    if (plain > 0) print(`${plural(plain, 'archived file')} still in the clear; a running relay encrypts them.`);
  }
  return Exit.ok;
}
