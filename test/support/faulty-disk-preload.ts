// Loaded into a relay process with --import. It journals what the store does to the disk, and fails it on request.
import { randomUUID } from 'node:crypto';
import { appendFileSync, existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isMainThread } from 'node:worker_threads';
import type { Disk, DiskFile } from '../../src/log/disk.ts';
import type { DiskOperation } from './disk-journal.ts';

const control = process.env.TEST_DISK_CONTROL!;
const journal = join(control, 'journal');
const record = (step: DiskOperation) => appendFileSync(journal, `\n${JSON.stringify(step)}`);
const journalLength = () => statSync(journal).size;

function faultFor(operation: 'write' | 'sync'): Error | undefined {
  const [failing, code] = readFileSync(join(control, 'fault'), 'latin1').split(' ');
  return failing === operation
    ? Object.assign(new Error(`${code}: injected fault, ${operation}`), { code })
    : undefined;
}

function journalled(file: DiskFile, handle: string): DiskFile {
  return {
    ...file,
    async write(chunks, position) {
      const fault = faultFor('write');
      const all = Buffer.concat(chunks);
      const bytes = fault ? all.subarray(0, all.length >> 1) : all;
      record({ op: 'write', handle, position, base64: bytes.toString('base64') });
      await file.write([bytes], position);
      if (fault) throw fault;
    },
    truncate(length) {
      record({ op: 'truncate', handle, length });
      return file.truncate(length);
    },
    async sync() {
      const began = journalLength();
      await file.sync();
      const fault = faultFor('sync');
      record({ op: 'sync', handle, began, failed: fault !== undefined });
      if (fault) throw fault;
    },
  };
}

const missingDirectories = (path: string): string[] =>
  existsSync(path) ? [] : [...missingDirectories(dirname(path)), path];

function wrap(real: Disk): Partial<Disk> {
  return {
    async open(path, mode, kind) {
      const handle = randomUUID();
      record({ op: 'open', handle, path, create: mode === 'create' });
      return journalled(await real.open(path, mode, kind), handle);
    },
    makeDirectory(path) {
      for (const missing of missingDirectories(path)) record({ op: 'mkdir', path: missing });
      return real.makeDirectory(path);
    },
    rename(from, to) {
      record({ op: 'rename', from, to });
      return real.rename(from, to);
    },
    remove(path) {
      record({ op: 'remove', path });
      return real.remove(path);
    },
    async syncDirectory(path) {
      const began = journalLength();
      await real.syncDirectory(path);
      record({ op: 'syncDirectory', path, began });
    },
  };
}

if (isMainThread) {
  const { localDisk } = (await import(join(process.env.TEST_BUILD_DIR!, 'log/disk.js'))) as { localDisk: Disk };
  Object.assign(localDisk, wrap({ ...localDisk }));
}
