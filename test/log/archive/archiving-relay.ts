import { pathToFileURL } from 'node:url';
import { checkedBytes } from '../../../src/log/archive/archive-file.ts';
import { Archiver } from '../../../src/log/archive/archiver.ts';
import { adoptArchivedLog, readArchivedLog } from '../../../src/log/archive/restore.ts';
import { openStore } from '../../../src/log/archive/stores/open-store.ts';
import { Keyring } from '../../../src/log/encryption/keyring.ts';
import type { Log } from '../../../src/log/log.ts';
import { Retention } from '../../../src/log/retention/retention.ts';
import { onCleanup, scratchDirectory } from '../../support/cleanup.ts';
import { surroundings } from '../retention/filled-log.ts';
import { openLog } from '../seek/made-up-log.ts';

export interface Place {
  url: string;
  variables?: Record<string, string>;
}

export const directoryPlace = (directory = scratchDirectory()): Place => ({ url: pathToFileURL(directory).href });

/** Archives a log, and drops every local copy that it may. Nothing runs until `work` is called. */
export async function relayOf(log: Log, { url, variables = {} }: Place, { policy = {}, keyring = new Keyring() } = {}) {
  const { clock, errors, ...around } = surroundings();
  const store = openStore(url, variables, { firstRetryMs: 1 });
  onCleanup(() => store.close());
  const access = { store, keyring };
  const readers = [];
  const archiver = new Archiver({ log, access, ...around, policy, oldestNeeded: () => retention.oldestNeeded() });
  const retention = await Retention.open({
    log,
    ...around,
    archive: archiver,
    readers: () => readers,
    policy: { maxSizeBytes: 1, readerGraceMs: 0 },
  });
  return {
    log,
    store,
    access,
    archiver,
    retention,
    clock,
    errors,
    readers,
    logger: around.logger,
    work: () => archiver.step().then(() => retention.enforce()),
    keys: async (folder) => (await store.list(folder)).map(({ key }) => key),
    local: () => log.files.filter(({ isLocal }) => isLocal).map(({ name }) => name),
  };
}

export async function newRelay(place: Place, options = {}) {
  const relay = await relayOf(await openLog(scratchDirectory()), place, options);
  await adoptArchivedLog(relay.log, await readArchivedLog(relay.access, relay.logger));
  return relay;
}

export async function contents(log: Log) {
  const closed = log.files.filter(({ sealed }) => sealed);
  return Promise.all(
    closed.map(async (file) => [
      file.timeline.number,
      file.name,
      (await checkedBytes(file).read(0, file.size)).toString('latin1'),
    ]),
  );
}
