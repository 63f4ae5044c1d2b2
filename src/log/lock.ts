import { open } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { StoreError } from './errors.ts';

const { tryLock } = createRequire(import.meta.url)('fs-native-extensions') as { tryLock: (fd: number) => boolean };

/** Takes the data directory for this process and gives the way to release it. The kernel releases it on a crash. */
export async function lockDirectory(dataDir: string): Promise<() => Promise<void>> {
  const file = await open(join(dataDir, 'lock'), 'a', 0o600);
  if (tryLock(file.fd)) return () => file.close();
  await file.close();
  throw new StoreError(
    'STORE_LOCKED',
    `${dataDir} is in use by another binrelay. Stop that one, or give this one its own --data-dir.`,
  );
}
