/** Puts the log together with encryption, the archive and retention. */
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Logger } from 'pino';
import type { Config } from '../config/schema.ts';
import type { ArchiveAccess } from '../log/archive/archive-file.ts';
import { ArchivedCopies } from '../log/archive/archived-copies.ts';
import { Archiver } from '../log/archive/archiver.ts';
import { FirstStart } from '../log/archive/first-start.ts';
import { adoptArchivedLog, discardPartialAdoption, isBlank, readArchivedLog } from '../log/archive/restore.ts';
import type { ArchiveStatus } from '../log/archive/types.ts';
import { localDisk } from '../log/disk.ts';
import { encryptExisting, loadKeyring, refuseIfSourceEncrypts } from '../log/encryption/at-rest.ts';
import { EncryptedDisk } from '../log/encryption/encrypted-disk.ts';
import type { Keyring } from '../log/encryption/keyring.ts';
import { StoreError } from '../log/errors.ts';
import { checkFormats } from '../log/formats.ts';
import { Log } from '../log/log.ts';
import type { ReaderPlace } from '../log/retention/known-readers.ts';
import { Retention } from '../log/retention/retention.ts';
import type { Purge, RetentionStatus } from '../log/retention/types.ts';
import { vouchForArchive } from './archive-source.ts';

export interface Storage {
  log: Log;
  /** Begins retention and archiving. */
  start(readers: () => readonly ReaderPlace[]): void;
  /** For a reader that has just left. */
  noteReader: (reader: ReaderPlace) => void;
  /** Must pass before anything from a source with these global variables is stored. */
  checkSource: (variables: Readonly<Record<string, string>>) => Promise<void>;
  purge: Purge;
  retentionStatus: () => RetentionStatus;
  archiveStatus: () => ArchiveStatus | undefined;
  /** Closes the log too. */
  close(): Promise<void>;
}

export interface Places {
  keyring: Keyring;
  disk: EncryptedDisk;
  archive: ArchiveAccess | undefined;
}

/** Checks the stored formats, the keys and the archive's settings. Writes nothing. */
export async function openPlaces({ data_dir, encryption, archive }: Config): Promise<Places> {
  const keyring = await loadKeyring(encryption.key_file, encryption.previous_key_files);
  const disk = new EncryptedDisk(localDisk, data_dir, keyring);
  await checkFormats(disk, data_dir);
  await disk.keys.check();
  if (archive.url === undefined) return { keyring, disk, archive: undefined };
  const { openStore } = await import('../log/archive/stores/open-store.ts');
  return { keyring, disk, archive: { store: openStore(archive.url, process.env), keyring } };
}

/** For commands that read the log, whether or not a relay is running. Without a data directory, the archive's log. */
export async function withStoredLog<T>(
  config: Config,
  logger: Logger,
  use: (log: Log, archive?: ArchiveAccess) => Promise<T>,
): Promise<T> {
  const { disk, archive } = await openPlaces(config);
  let scratch: string | undefined;
  let log: Log | undefined;
  try {
    if (archive && (await isBlank(disk, config.data_dir))) {
      const archived = await readArchivedLog(archive, logger);
      if (!archived)
        throw new StoreError('STORE_MISSING', `Neither ${config.data_dir} nor ${archive.store.url} holds a log.`);
      scratch = await mkdtemp(join(tmpdir(), 'binrelay-'));
      log = await Log.open({ dataDir: scratch, logger });
      await adoptArchivedLog(log, archived);
    }
    log ??= await Log.open({ dataDir: config.data_dir, logger, disk, readOnly: true });
    if (archive) log.hooks.remoteCopy = new ArchivedCopies(log, archive).of;
    return await use(log, archive);
  } finally {
    archive?.store.close();
    await log?.close();
    if (scratch) await rm(scratch, { recursive: true });
  }
}

export async function openStorage(config: Config, logger: Logger): Promise<Storage> {
  const { data_dir: dataDir, retention: limits } = config;
  const { keyring, disk, archive } = await openPlaces(config);
  const firstStart =
    archive && (await isBlank(disk, dataDir))
      ? new FirstStart(archive, logger, (archived) => vouchForArchive(archive.store.url, config.source.url, archived))
      : undefined;
  await firstStart?.look();
  const onLocked = async (): Promise<void> => {
    await discardPartialAdoption(disk, dataDir);
    const rewrapped = keyring.encrypts ? await disk.keys.rewrap() : 0;
    if (rewrapped > 0) logger.info({ files: rewrapped }, 'wrapped the keys of local files with the new master key');
  };
  const log = await Log.open({ dataDir, logger, disk, serverId: config.server_id, onLocked });
  const archiver: Archiver | undefined =
    archive &&
    new Archiver({
      log,
      logger,
      access: archive,
      policy: { url: archive.store.url, maxAgeMs: config.archive.max_age, maxSizeBytes: config.archive.max_size },
      oldestNeeded: () => retention.oldestNeeded(),
    });
  await firstStart?.fill(log);

  let readers = (): readonly ReaderPlace[] => [];
  const retention = await Retention.open({
    log,
    logger,
    archive: archiver,
    readers: () => readers(),
    policy: {
      maxAgeMs: limits.max_age,
      maxSizeBytes: limits.max_size,
      minFreeBytes: limits.min_free,
      hardMaxSizeBytes: limits.hard_max_size,
      readerGraceMs: limits.reader_grace,
    },
  });
  const closing = new AbortController();
  let encrypting: Promise<void> | undefined;
  return {
    log,
    start(connected) {
      readers = connected;
      retention.start();
      archiver?.start();
      if (keyring.encrypts) encrypting = encryptExisting(log, disk, logger, closing.signal);
    },
    noteReader: (reader) => retention.noteReader(reader),
    async checkSource(variables) {
      if (!keyring.encrypts && !config.encryption.allow_plaintext) refuseIfSourceEncrypts(variables);
      await firstStart?.finish();
    },
    purge: (request) => retention.purge(request),
    retentionStatus: () => retention.status(),
    archiveStatus: () => archiver?.status(),
    async close() {
      closing.abort();
      await Promise.allSettled([firstStart?.stop(), archiver?.stop(), retention.stop(), encrypting]);
      await log.close();
    },
  };
}
