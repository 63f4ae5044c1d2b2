import { BINLOG_MAGIC } from '../../binlog/event.ts';
import { blockAt, MAX_BLOCK_LENGTH } from '../block.ts';
import type { Keyring } from '../encryption/keyring.ts';
import { DamagedBlock } from '../errors.ts';
import type { LogFile } from '../log-file.ts';
import { encodeDocument } from './documents.ts';
import { ArchiveError, isArchiveError, isLost, unlessLost } from './errors.ts';
import type { Receipt } from './history.ts';
import { fileId, type Manifest, manifestKey, readManifest, replaceManifest } from './manifest.ts';
import {
  type Bytes,
  dataKey,
  deletePacked,
  framesOf,
  indexKey,
  type PackedFile,
  PackedReader,
  sha256Of,
  uploadPacked,
} from './packed-file.ts';
import type { ObjectStore } from './stores/object-store.ts';

export interface ArchiveAccess {
  store: ObjectStore;
  keyring: Keyring;
}

/** A file's bytes through its checked blocks, so that damage on the disk is repaired or reported, never copied. */
export function checkedBytes(file: LogFile, signal?: AbortSignal, size: number = file.size): Bytes {
  const buffer = Buffer.allocUnsafe(MAX_BLOCK_LENGTH);
  // The first block begins after the magic.
  let held = { offset: 0, bytes: BINLOG_MAGIC as Buffer };
  return {
    size,
    async read(offset, length) {
      signal?.throwIfAborted();
      const bytes = Buffer.allocUnsafe(length);
      for (let at = offset; at < offset + length; ) {
        if (at < held.offset || at >= held.offset + held.bytes.length) {
          const blocks = await file.blocks();
          const block = blockAt(blocks, at);
          held = block
            ? { offset: block.offset, bytes: await file.readBlock(block, buffer) }
            : { offset: 0, bytes: BINLOG_MAGIC };
          if (at >= held.offset + held.bytes.length) throw new DamagedBlock({ file: file.name, offset: at }, size - at);
        }
        at += held.bytes.copy(bytes, at - offset, at - held.offset);
      }
      return bytes;
    },
  };
}

export async function receiptFor(store: ObjectStore, packed: PackedFile): Promise<Receipt> {
  const versions = await Promise.all([store.version(dataKey(packed)), store.version(indexKey(packed))]);
  const version = versions.includes(undefined) ? null : versions.join(' ');
  return { storedBytes: packed.storedBytes, encrypted: packed.key !== undefined, version };
}

/**
 * Makes sure that the archive holds this file, by reading it back. A sibling's copy counts if its bytes are the same;
 * a damaged or needlessly plain copy is replaced. `variants` are the ids of the same file at other lengths.
 */
export async function archiveFile(
  access: ArchiveAccess,
  file: LogFile,
  variants: string[],
  signal: AbortSignal,
): Promise<Receipt> {
  const { store, keyring } = access;
  const id = fileId(file);
  let isTaken = true;
  const existing = await readManifest(store, id).catch((error: unknown) => {
    if (!isLost(error)) throw error;
    isTaken = !isArchiveError(error, 'ARCHIVE_OBJECT_MISSING');
  });
  if (existing) {
    if (file.isLocal && existing.packed.sha256 !== (await sha256Of(framesOf(checkedBytes(file, signal))))) {
      throw conflict(store, file, id);
    }
    const isPlain = keyring.encrypts && !existing.packed.key;
    const receipt = await receiptFor(store, existing.packed);
    if (!isPlain && (!file.isLocal || (await unlessLost(verify(access, existing.packed))))) return receipt;
  }
  for (const variant of variants) await comparePrefix(access, file, variant, signal);

  const packed = await uploadPacked(store, keyring, id, checkedBytes(file, signal), await file.indexBytes());
  const receipt = await receiptFor(store, packed);
  await verify(access, packed).catch(async (error: unknown) => {
    await deletePacked(store, packed);
    throw error;
  });
  const { archived: _, ...summary } = file.summary;
  const manifest: Manifest = { id, summary: { ...summary, sealedAt: summary.sealedAt! }, packed };
  if (isTaken) {
    await replaceManifest(store, manifest);
    if (existing) await deletePacked(store, existing.packed);
    return receipt;
  }
  if (await store.create(manifestKey(id), encodeDocument(manifest))) return receipt;
  // The winner may be this very request, if its first answer was lost.
  if ((await readManifest(store, id)).packed.name === packed.name) return receipt;
  await deletePacked(store, packed);
  return archiveFile(access, file, [], signal);
}

export async function verify({ store, keyring }: ArchiveAccess, packed: PackedFile): Promise<true> {
  await (await PackedReader.open(store, keyring, packed)).verify();
  return true;
}

/** A relay that left a failing master earlier holds a shorter file. That is no conflict if it is a prefix. */
async function comparePrefix(
  { store, keyring }: ArchiveAccess,
  file: LogFile,
  id: string,
  signal: AbortSignal,
): Promise<void> {
  const digest = async (): Promise<{ size: number; sha256: string }> => {
    const { packed } = await readManifest(store, id);
    if (packed.size <= file.size) return packed;
    const reader = await PackedReader.open(store, keyring, packed);
    return { size: file.size, sha256: await sha256Of(reader.chunks(file.size)) };
  };
  const other = await unlessLost(digest());
  if (other && other.sha256 !== (await sha256Of(framesOf(checkedBytes(file, signal, other.size))))) {
    throw conflict(store, file, id);
  }
}

function conflict(store: ObjectStore, file: LogFile, id: string): ArchiveError {
  return new ArchiveError(
    'ARCHIVE_CONFLICT',
    `The archive holds other bytes for ${file.name} than this relay (${store.url}/${manifestKey(id)}). ` +
      "Both copies are kept: compare them with the master's, and remove the wrong one.",
  );
}
