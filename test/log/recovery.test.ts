import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { BINLOG_MAGIC, FIRST_EVENT_OFFSET } from '../../src/binlog/event.ts';
import { type Disk, localDisk } from '../../src/log/disk.ts';
import { DamagedBlock } from '../../src/log/errors.ts';
import { indexPath } from '../../src/log/index-file.ts';
import { Log } from '../../src/log/log.ts';
import type { LogFile } from '../../src/log/log-file.ts';
import { scoped, scratchDirectory } from '../support/cleanup.ts';
import { binlogPlans, lastBoundary, type MadeBinlog, makeBinlog, places } from './random-binlog.ts';

const NAME = 'bin.000001';
const logger = pino({ level: 'silent' });

/** The tests make up what a crash leaves, so they need not wait for the real disk. */
const disk: Disk = {
  ...localDisk,
  open: async (...args) => ({ ...(await localDisk.open(...args)), sync: async () => {} }),
  syncDirectory: async () => {},
};

/** A store that has been stopped cleanly at `indexedTo`, and then has `content` as its only file. */
async function storeWith({ bytes }: MadeBinlog, indexedTo: number, content: Buffer) {
  const dataDir = scratchDirectory('log');
  const open = (readOnly = false) => Log.open({ dataDir, logger, disk, readOnly });
  const log = await open();
  const origin = { serverId: 1, uuid: null };
  const timeline = await log.beginTimeline({ origin, flavor: 'mariadb', firstFile: NAME, handover: null });
  (await timeline.beginFile(NAME)).append(bytes.subarray(FIRST_EVENT_OFFSET, indexedTo));
  await log.close();
  const { directory } = timeline;
  const path = join(directory, NAME);
  writeFileSync(path, content);
  return { open, path, directory, index: indexPath(directory, NAME) };
}

async function servedBytes(file: LogFile): Promise<Buffer> {
  const blocks = (await file.blocks()).filter(({ offset }) => offset < file.size);
  return Buffer.concat([BINLOG_MAGIC, ...(await Promise.all(blocks.map((block) => file.readBlock(block))))]);
}

const TAILS = {
  missing: () => Buffer.alloc(0),
  zeros: () => Buffer.alloc(4096),
  garbage: () => Buffer.alloc(700, 'not an event'),
};

test('after any torn tail, with any index, it serves the whole transactions and ends in the same file', async () => {
  const tails = fc.constantFrom('missing', 'zeros', 'garbage');
  const check = fc.asyncProperty(
    binlogPlans,
    places,
    places,
    tails,
    fc.nat(3),
    (plan, indexed, torn, tail, indexFate) =>
      scoped(async () => {
        // Only a checksum tells the rest of an event from other bytes.
        const binlog = makeBinlog(tail === 'missing' ? plan : { ...plan, checksumLength: 4 });
        const { bytes } = binlog;
        const content = Buffer.concat([bytes.subarray(0, torn(binlog)), TAILS[tail]()]);
        const differsAt = content.findIndex((byte, at) => byte !== bytes[at]);
        const whole = lastBoundary(binlog, differsAt < 0 ? content.length : differsAt);
        // Garbage replaces only what was not yet synced.
        const store = await storeWith(
          binlog,
          Math.min(indexed(binlog), tail === 'garbage' ? whole.offset : Infinity),
          content,
        );
        if (indexFate === 0) rmSync(store.index, { force: true });

        const log = await store.open();
        const timeline = log.current!;
        const isServed = whole.offset >= binlog.headEnd;
        expect(log.served?.offset).toBe(isServed ? whole.offset : undefined);
        expect(log.gtidState!.toString()).toBe(whole.state);

        await timeline.writer!.settle();
        const writer = isServed ? timeline.writer! : await timeline.beginFile(NAME);
        writer.append(bytes.subarray(writer.scanner.received));
        await timeline.seal('bin.000002');
        await log.close();
        expect(readFileSync(store.path).equals(bytes)).toBe(true);

        const reopened = await store.open();
        expect((await servedBytes(reopened.files[0]!)).equals(bytes)).toBe(true);
        expect(reopened.gtidState!.toString()).toBe(binlog.boundaries.at(-1)!.state);
        await reopened.close();
      }),
  );
  await fc.assert(check, { seed: 1, numRuns: 80 });
});

const transactions = Array.from({ length: 8 }, () => ({ seconds: 1, eventLengths: [100_000] }));
const binlog = makeBinlog({ checksumLength: 4, transactions });
const size = binlog.bytes.length;

test('what follows damage in the newest file is kept aside, as it may be the only copy', async () => {
  const damaged = Buffer.from(binlog.bytes).fill('?', 450_000, 450_001);
  const { offset } = lastBoundary(binlog, 450_000);
  const store = await storeWith(binlog, binlog.headEnd, damaged);
  const log = await store.open();
  await log.close();
  expect(log.served!.offset).toBe(offset);
  expect(readFileSync(join(store.directory, `.${NAME}.cut-at-${offset}`)).equals(damaged.subarray(offset))).toBe(true);
});

test('without checksums, zeros that complete the last event are not served', async () => {
  const plain = makeBinlog({ checksumLength: 0, transactions: [...transactions, { seconds: 1, eventLengths: [] }] });
  const content = Buffer.concat([plain.bytes.subarray(0, -5), Buffer.alloc(4096)]);
  const log = await (await storeWith(plain, plain.headEnd, content)).open();
  await log.close();
  expect(log.served!.offset).toBe(plain.boundaries.at(-2)!.offset);
});

test('a reader beside the relay changes nothing', async () => {
  const store = await storeWith(binlog, binlog.headEnd, binlog.bytes.subarray(0, -10));
  const contents = () => readdirSync(store.directory).map((name) => readFileSync(join(store.directory, name), 'hex'));
  const before = contents();
  await (await store.open(true)).close();
  expect(contents().map((content, i) => content === before[i])).toEqual([true, true, true]);
});

test('a closed file that has lost its index and then its end is refused there, until it is fetched again', async () => {
  const store = await storeWith(binlog, size, binlog.bytes);
  const log = await store.open();
  await log.current!.beginFile('bin.000002');
  const file = log.files[0]!;
  file.release();
  rmSync(store.index);
  const { offset } = binlog.boundaries.at(-3)!;
  truncateSync(store.path, offset);

  const lost = (await file.blocks()).at(-1)!;
  expect([lost.offset, lost.length, lost.state]).toEqual([offset, size - offset, undefined]);
  await expect(file.readBlock(lost)).rejects.toThrow(DamagedBlock);
  log.hooks.refetch = async function* (_file, { from, to }) {
    yield binlog.bytes.subarray(from, to);
  };
  await file.tryReadBlock(lost);
  expect((await servedBytes(file)).equals(binlog.bytes)).toBe(true);
  await log.close();
});
