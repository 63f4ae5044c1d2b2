import { createHash } from 'node:crypto';
import { z } from 'zod';
import { parseFileName } from '../../binlog/position.ts';
import type { LogFile } from '../log-file.ts';
import { encodeDocument, readDocument } from './documents.ts';
import { damaged } from './errors.ts';
import { packedFileSchema } from './packed-file.ts';
import type { ObjectStore } from './stores/object-store.ts';

export const fileNameSchema = z.string().refine(parseFileName);
export const fileIdSchema = z.string().regex(/^\d[\w.-]+$/);

const manifestSchema = z.object({
  id: fileIdSchema,
  summary: z.object({
    name: fileNameSchema,
    format: z.string(),
    size: z.number(),
    startState: z.string(),
    endState: z.string(),
    minTime: z.number().nullable(),
    maxTime: z.number().nullable(),
    sealedAt: z.number(),
    next: fileNameSchema.nullable(),
  }),
  packed: packedFileSchema,
});

/** Written once a file has been uploaded and read back: a file is in the archive when its manifest is. */
export type Manifest = z.infer<typeof manifestSchema>;

/** The same on every relay that holds this file at this length: identity, name, length. */
export function fileId({ format, name, size }: LogFile): string {
  const safeName = /^[\w.-]{1,120}$/.test(name) ? name : createHash('sha256').update(name).digest('hex');
  return `${format.identity}.${safeName}.${size}`;
}

/** An id without its length, which all prefixes of one file share. */
export const stemOf = (id: string): string => id.slice(0, id.lastIndexOf('.'));

export const lengthOf = (id: string): number => Number(id.slice(id.lastIndexOf('.') + 1));

export const manifestKey = (id: string): string => `files/${id}.json`;

export async function readManifest(store: ObjectStore, id: string): Promise<Manifest> {
  const manifest = await readDocument(store, manifestKey(id), manifestSchema);
  if (manifest.id === id && manifest.packed.name.startsWith(`data/${id}.`)) return manifest;
  throw damaged(manifestKey(id), 'it describes another file');
}

export function replaceManifest(store: ObjectStore, manifest: Manifest): Promise<void> {
  return store.replace(manifestKey(manifest.id), encodeDocument(manifest));
}

/** The id of each archived file, with the time at which its manifest was written. */
export async function listManifests(store: ObjectStore): Promise<Map<string, Date>> {
  const objects = (await store.list('files')).filter(({ key }) => key.endsWith('.json'));
  return new Map(objects.map(({ key, modified }) => [key.slice('files/'.length, -'.json'.length), modified]));
}
