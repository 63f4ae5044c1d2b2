import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchDirectory } from './cleanup.ts';
import { type DiskOperation, discardUnsynced } from './disk-journal.ts';

const began = 1e9;
const write = (position: number, text: string): DiskOperation => ({
  op: 'write',
  handle: 'h',
  position,
  base64: btoa(text),
});
const sync = (failed = false): DiskOperation => ({ op: 'sync', handle: 'h', began, failed });

function afterPowerLoss(steps: DiskOperation[], { nameSynced = true } = {}): string | undefined {
  const directory = scratchDirectory();
  const [path, journal] = [join(directory, 'file'), join(directory, 'journal')];
  const all = [
    { op: 'open', handle: 'h', path, create: true },
    ...steps,
    nameSynced && { op: 'syncDirectory', path: directory, began },
  ];
  writeFileSync(path, 'everything');
  writeFileSync(journal, all.map((step) => JSON.stringify(step)).join('\n'));
  discardUnsynced(journal);
  discardUnsynced(journal);
  return existsSync(path) ? readFileSync(path, 'latin1') : undefined;
}

test('a simulated power loss keeps synced bytes only', () => {
  expect(afterPowerLoss([write(0, 'ab'), sync(), write(2, 'cd')])).toBe('ab');
});

test('it loses a synced file whose directory was not synced', () => {
  expect(afterPowerLoss([write(0, 'ab'), sync()], { nameSynced: false })).toBeUndefined();
});

test('it loses what a failed fsync covered, even after one that succeeds', () => {
  expect(afterPowerLoss([write(0, 'ab'), sync(true), write(2, 'cd'), sync()])).toBe('\0\0cd');
});

test('it loses what was written while an fsync was under way', () => {
  expect(afterPowerLoss([write(0, 'ab'), { op: 'sync', handle: 'h', began: 1, failed: false }])).toBe('');
});
