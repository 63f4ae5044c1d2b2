import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

/** One line of the journal. `began` is the journal's length when a sync was called: later changes may miss that sync. */
export type DiskOperation =
  | { op: 'open'; handle: string; path: string; create: boolean }
  | { op: 'write'; handle: string; position: number; base64: string }
  | { op: 'truncate'; handle: string; length: number }
  | { op: 'sync'; handle: string; began: number; failed: boolean }
  | { op: 'mkdir' | 'remove'; path: string }
  | { op: 'rename'; from: string; to: string }
  | { op: 'syncDirectory'; path: string; began: number };

interface Inode {
  durable: Buffer;
  pending: Array<{ at: number; position: number; bytes?: Buffer }>;
}

type Entry = Inode | 'directory' | undefined;

function withChanges(content: Buffer, changes: Inode['pending']): Buffer {
  let result = content;
  for (const { position, bytes } of changes) {
    const length = bytes ? Math.max(result.length, position + bytes.length) : position;
    if (length !== result.length) result = Buffer.concat([result], length);
    bytes?.copy(result, position);
  }
  return result;
}

/** What each path that the journal mentions is guaranteed to hold. */
function durableEntries(journal: string): Map<string, Entry> {
  const visible = new Map<string, Entry>();
  const durable = new Map<string, Entry>();
  const handles = new Map<string, Inode>();
  let pendingNames: Array<{ at: number; path: string; entry: Entry }> = [];
  let at = 0;
  const name = (path: string, entry: Entry) => {
    visible.set(path, entry);
    if (!durable.has(path)) durable.set(path, undefined);
    pendingNames.push({ at, path, entry });
  };

  for (const line of journal.split('\n')) {
    const step = line.endsWith('}') ? (JSON.parse(line) as DiskOperation) : undefined; // A kill can tear a line.
    const inode = step && 'handle' in step ? handles.get(step.handle) : undefined;
    switch (step?.op) {
      case 'open':
        if (step.create) name(step.path, { durable: Buffer.alloc(0), pending: [] });
        handles.set(step.handle, visible.get(step.path) as Inode);
        break;
      case 'write':
        inode?.pending.push({ at, position: step.position, bytes: Buffer.from(step.base64, 'base64') });
        break;
      case 'truncate':
        inode?.pending.push({ at, position: step.length });
        break;
      case 'sync': {
        if (!inode) break;
        // As on Linux, a failed fsync drops its pages: a second one succeeds without writing them.
        const covered = inode.pending.filter((change) => change.at < step.began && !(step.failed && change.bytes));
        inode.durable = withChanges(inode.durable, covered);
        inode.pending = inode.pending.filter((change) => change.at >= step.began);
        break;
      }
      case 'mkdir':
        name(step.path, 'directory');
        break;
      case 'remove':
        name(step.path, undefined);
        break;
      case 'rename':
        name(step.to, visible.get(step.from));
        name(step.from, undefined);
        break;
      case 'syncDirectory':
        pendingNames = pendingNames.filter((change) => {
          const covered = change.at < step.began && dirname(change.path) === step.path;
          if (covered) durable.set(change.path, change.entry);
          return !covered;
        });
        break;
    }
    at += line.length + 1;
  }
  return durable;
}

/** Discards every byte and directory entry that the journal does not show to have been synced. */
export function discardUnsynced(journalPath: string): void {
  const parentsFirst = [...durableEntries(readFileSync(journalPath, 'latin1'))].sort(([a], [b]) => a.length - b.length);
  const lost = new Set<string>();
  const survivors: DiskOperation[] = [];
  const began = Number.MAX_SAFE_INTEGER;
  for (const [path, entry] of parentsFirst) {
    if (!entry || lost.has(dirname(path))) {
      lost.add(path);
      rmSync(path, { recursive: true, force: true });
      continue;
    }
    if (entry === 'directory') {
      mkdirSync(path, { recursive: true });
      survivors.push({ op: 'mkdir', path });
    } else {
      writeFileSync(path, entry.durable, { mode: 0o600 });
      survivors.push(
        { op: 'open', handle: path, path, create: true },
        { op: 'write', handle: path, position: 0, base64: entry.durable.toString('base64') },
        { op: 'sync', handle: path, began, failed: false },
      );
    }
    survivors.push({ op: 'syncDirectory', path: dirname(path), began });
  }
  writeFileSync(journalPath, survivors.map((step) => `\n${JSON.stringify(step)}`).join(''));
}
