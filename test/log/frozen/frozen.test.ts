/**
 * Each fixture is a data directory and an archive that a relay wrote while it followed real servers through a switch,
 * with most of the source's variables left out. Every later release must open them: add fixtures, and never edit one.
 */
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { openStorage, withStoredLog } from '../../../src/cli/storage.ts';
import { checkedBytes } from '../../../src/log/archive/archive-file.ts';
import { verifyArchive } from '../../../src/log/archive/upkeep.ts';
import { localDisk } from '../../../src/log/disk.ts';
import { AccountRules } from '../../../src/downstream/view/account-rules.ts';
import { onCleanup, scratchDirectory } from '../../support/cleanup.ts';
import { surroundings } from '../retention/filled-log.ts';

const KEY = '42'.repeat(32);
const FOR_EVER = Number.MAX_SAFE_INTEGER;
const { logger } = surroundings();

function thaw(name: string) {
  const { master, stored } = JSON.parse(readFileSync(new URL(`format-${name}.json`, import.meta.url), 'utf8'));
  const root = scratchDirectory();
  for (const [path, bytes] of Object.entries<string>(stored)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), bytes, 'base64');
  }
  writeFileSync(join(root, 'key'), KEY);
  const config = {
    data_dir: join(root, 'data'),
    source: { url: [] },
    retention: { reader_grace: FOR_EVER },
    archive: { url: pathToFileURL(join(root, 'archive')).href },
    encryption: { key_file: name.endsWith('encrypted') ? join(root, 'key') : undefined, previous_key_files: [] },
  };
  return { root, master, config };
}

const digests = (log) =>
  Promise.all(
    log.files.map(async (file) => {
      const bytes = await checkedBytes(file).read(0, file.size);
      return [file.timeline.number, file.name, createHash('sha256').update(bytes).digest('hex')];
    }),
  );

const filesIn = (root: string) =>
  (readdirSync(root, { recursive: true }) as string[]).filter((path) => statSync(join(root, path)).isFile());
const snapshot = (root: string) => filesIn(root).map((path) => [path, readFileSync(join(root, path), 'base64')]);

describe.each(['1-mariadb-plain', '1-mysql-encrypted'])('format %s', (name) => {
  test("the store opens with the masters' bytes, its handover and its readers", async () => {
    const { master, config } = thaw(name);
    const storage = await openStorage(config, logger);
    onCleanup(() => storage.close());
    const { log } = storage;
    expect(await digests(log)).toEqual(master.files);
    expect(log.files.map(({ isLocal }) => isLocal)).toEqual([false, true, true]);
    expect(log.gtidState.toReplicaPosition().split(',').sort()).toEqual(master.gtidState.split(/,\s*/).sort());
    expect(log.current.handover.from).toEqual(log.timelines[0].end);
    expect(storage.retentionStatus().readers).toMatchObject([{ serverId: 7 }]);
    expect((await AccountRules.open(localDisk, config.data_dir)).isHeld({ user: 'repl' })).toBe(false);
  });

  test('the archive alone gives every closed file', async () => {
    const { master, config } = thaw(name);
    rmSync(config.data_dir, { recursive: true });
    await withStoredLog(config, logger, async (log, archive) => {
      expect(await digests(log)).toEqual(master.files.slice(0, -1));
      expect(await verifyArchive(archive)).toMatchObject({ files: 2, problems: [] });
    });
  });
});

test.each([
  'data/relay.json',
  'data/readers.json',
  'data/views.json',
  'data/keys/',
  'data/timelines/2/bin.000003',
  'archive/archive.json',
  'archive/relays/',
  'archive/files/',
])('a later format in %s is refused, and nothing changes', async (prefix) => {
  const { root, config } = thaw('1-mysql-encrypted');
  if (prefix.startsWith('archive')) rmSync(config.data_dir, { recursive: true });
  else writeFileSync(join(config.data_dir, 'lock'), '');
  const path = join(root, filesIn(root).find((file) => file.startsWith(prefix))!);
  writeFileSync(path, readFileSync(path, 'latin1').replace(/("format": ?|BRCRYPT)1/, '$12'), 'latin1');
  const before = snapshot(root);
  await expect(openStorage(config, logger)).rejects.toThrow(/format 2, .*newer/);
  expect(snapshot(root)).toEqual(before);
});
