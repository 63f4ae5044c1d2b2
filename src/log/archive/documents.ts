import { createHash } from 'node:crypto';
import { z } from 'zod';
import { decodeJson, encodeJson } from '../json-file.ts';
import { ArchiveError, damaged } from './errors.ts';
import type { ObjectStore } from './stores/object-store.ts';

export const CLAIM_KEY = 'archive.json';
const ARCHIVE_FORMAT = 1;
const envelopeSchema = z.object({ format: z.number(), sha256: z.string().optional(), content: z.unknown().optional() });

const digestOf = (content: unknown): string =>
  createHash('sha256')
    .update(JSON.stringify(content ?? null))
    .digest('hex');

/** The archive's small objects are JSON with a version and a digest, so that damage cannot pass for content. */
export function encodeDocument(content: unknown): Buffer {
  return encodeJson({ format: ARCHIVE_FORMAT, sha256: digestOf(content), content });
}

export async function readDocument<T>(store: ObjectStore, key: string, schema: z.ZodType<T>): Promise<T> {
  const envelope = decodeJson(envelopeSchema, await store.get(key));
  if (envelope && envelope.format > ARCHIVE_FORMAT) {
    const formats = `has archive format ${envelope.format}, and this binrelay reads format ${ARCHIVE_FORMAT}`;
    throw new ArchiveError('ARCHIVE_FOREIGN', `${store.url}/${key} ${formats}. Use a newer release.`);
  }
  const parsed = schema.safeParse(envelope?.content);
  if (parsed.success && envelope?.sha256 === digestOf(envelope?.content)) return parsed.data;
  throw damaged(key, 'it fails its check');
}
