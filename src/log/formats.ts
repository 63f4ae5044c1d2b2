/** Keeps this release away from what a later one has written. */
import { join } from 'node:path';
import { z } from 'zod';
import { type Disk, readWhole } from './disk.ts';
import { StoreError } from './errors.ts';
import { decodeJson } from './json-file.ts';
import { STORE_FORMAT } from './metadata.ts';

const RECORDS = ['relay.json', 'readers.json', 'views.json'];
const versionSchema = z.object({ format: z.number() });

export function refuseNewerFormat(path: string, format: number): void {
  if (format <= STORE_FORMAT) return;
  throw new StoreError(
    'STORE_FORMAT',
    `${path} has store format ${format}, and this binrelay reads format ${STORE_FORMAT}. ` +
      'Use the release that wrote it, or a newer one.',
  );
}

/** A small JSON file's bytes, unless it is of a later format. */
export async function readVersioned(disk: Disk, path: string): Promise<Buffer | undefined> {
  const bytes = await readWhole(disk, path);
  refuseNewerFormat(path, decodeJson(versionSchema, bytes)?.format ?? STORE_FORMAT);
  return bytes;
}

/** Call it before anything in the data directory is changed. */
export async function checkFormats(disk: Disk, dataDir: string): Promise<void> {
  for (const name of RECORDS) {
    await readVersioned(disk, join(dataDir, name)).catch((error: unknown) => {
      // Opening the log explains a directory that cannot be read.
      if (error instanceof StoreError) throw error;
    });
  }
}
