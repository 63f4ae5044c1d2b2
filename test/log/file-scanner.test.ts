import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FIRST_EVENT_OFFSET } from '../../src/binlog/event.ts';
import { mariadb } from '../../src/binlog/mariadb/flavor.ts';
import { blockEnd, MAX_BLOCK_LENGTH } from '../../src/log/block.ts';
import { BadEvent } from '../../src/log/errors.ts';
import { FileScanner } from '../../src/log/file-scanner.ts';
import { timeRange } from '../../src/log/index-file.ts';
import { scannerFrom } from '../../src/log/scan-file.ts';
import { binlogPlans, lastBoundary, type MadeBinlog, makeBinlog, places } from './random-binlog.ts';

const newScanner = () => new FileScanner(scannerFrom(mariadb, mariadb.parseState('')));
const pointOf = ({ boundary, state }: FileScanner) => ({ offset: boundary, state: state.toString() });

function feed(scanner: FileScanner, bytes: Buffer, end = bytes.length): FileScanner {
  scanner.push(bytes.subarray(scanner.received, end));
  return scanner;
}

/** The blocks, without what depends on the clock. */
const blocksOf = (scanner: FileScanner) => scanner.finishedBlocks().map((block) => ({ ...block, storedAt: 0 }));

function expectTrueBlocks(binlog: MadeBinlog, scanner: FileScanner): void {
  const { bytes, eventStarts, boundaries } = binlog;
  let end = FIRST_EVENT_OFFSET;
  for (const block of scanner.finishedBlocks()) {
    expect(block.offset).toBe(end);
    end = blockEnd(block);
    const boundary = boundaries.find(({ offset }) => offset === block.offset);
    expect(block.length).toBeLessThanOrEqual(MAX_BLOCK_LENGTH);
    expect(block.crc).toBe(crc32(bytes.subarray(block.offset, end)));
    expect(block.inside).toBe(boundary ? undefined : true);
    expect([undefined, boundary?.state]).toContain(block.state);
    expect(eventStarts).toContain(block.event?.offset ?? block.offset);
    expect(block.events).toBe(block.event ? 0 : eventStarts.filter((at) => at >= block.offset && at < end).length);
  }
  expect(end).toBe(bytes.length);
}

test('however a file is split, it has the same blocks, and the boundary is the last whole transaction so far', () => {
  const check = fc.property(binlogPlans, fc.array(places, { maxLength: 30 }), (plan, splits) => {
    const binlog = makeBinlog(plan);
    const scanner = newScanner();
    for (const end of [...splits.map((place) => place(binlog)).sort((a, b) => a - b), binlog.bytes.length]) {
      expect(pointOf(feed(scanner, binlog.bytes, end))).toEqual(lastBoundary(binlog, end));
    }
    expectTrueBlocks(binlog, scanner);
    expect(blocksOf(scanner)).toEqual(blocksOf(feed(newScanner(), binlog.bytes)));
    const times = plan.transactions.flatMap(({ seconds, eventLengths }) => (eventLengths[0] ? [seconds * 1000] : []));
    expect(timeRange(scanner.blocks)).toEqual(timeRange(times.map((time) => ({ minTime: time, maxTime: time }))));
  });
  fc.assert(check, { seed: 1, numRuns: 200 });
});

test('cut anywhere, rewound and fed again, it counts each transaction once', () => {
  const check = fc.property(binlogPlans, fc.array(places, { minLength: 1, maxLength: 5 }), (plan, cuts) => {
    const binlog = makeBinlog(plan);
    const scanner = newScanner();
    for (const cut of cuts.map((place) => place(binlog)).sort((a, b) => a - b)) {
      feed(scanner, binlog.bytes, cut).rewind();
      expect(scanner.received).toBe(lastBoundary(binlog, cut).offset);
    }
    expect(pointOf(feed(scanner, binlog.bytes))).toEqual(binlog.boundaries.at(-1));
    expect(scanner.transactions).toBe(plan.transactions.filter(({ eventLengths }) => eventLengths.length > 0).length);
    expectTrueBlocks(binlog, scanner);
  });
  fc.assert(check, { seed: 2, numRuns: 200 });
});

/** Feeds bytes that may be refused, but only with BadEvent. */
function feedDamaged(bytes: Buffer): { scanner: FileScanner; isRefused: boolean } {
  const scanner = newScanner();
  try {
    return { scanner: feed(scanner, bytes), isRefused: false };
  } catch (error) {
    if (!(error instanceof BadEvent)) throw error;
    return { scanner, isRefused: true };
  }
}

test('with checksums, nothing from a changed bit on is taken, and everything before it is', () => {
  const check = fc.property(binlogPlans, places, fc.nat(7), (plan, place, bit) => {
    const binlog = makeBinlog({ ...plan, checksumLength: 4 });
    const at = place(binlog);
    // The format description says whether there are checksums, and its in-use flag is not covered.
    fc.pre(at >= binlog.eventStarts[1]!);
    binlog.bytes[at]! ^= 1 << bit;
    expect(pointOf(feedDamaged(binlog.bytes).scanner)).toEqual(lastBoundary(binlog, at));
  });
  fc.assert(check, { seed: 3, numRuns: 300 });
});

test('garbage is refused cleanly or taken as events, and the blocks stay in order', () => {
  let refusals = 0;
  const edits = fc.array(fc.tuple(places, fc.uint8Array({ minLength: 1, maxLength: 24 })), { minLength: 1 });
  const check = fc.property(binlogPlans, edits, (plan, changes) => {
    const binlog = makeBinlog({ ...plan, transactions: plan.transactions.slice(0, 3) });
    for (const [place, garbage] of changes) Buffer.from(garbage).copy(binlog.bytes, place(binlog));
    const { scanner, isRefused } = feedDamaged(binlog.bytes);
    refusals += Number(isRefused);
    const blocks = scanner.finishedBlocks();
    expect([FIRST_EVENT_OFFSET, ...blocks.map(blockEnd)]).toEqual([
      ...blocks.map(({ offset }) => offset),
      scanner.boundary,
    ]);
  });
  fc.assert(check, { seed: 4, numRuns: 1000 });
  expect(refusals).toBeGreaterThan(300);
});

test('a time forged in the future does not become the newest, nor make later transactions look late', () => {
  const now = Math.floor(Date.now() / 1000);
  const transactions = [now - 9, now + 86_400, now - 5, now - 7].map((seconds) => ({ seconds, eventLengths: [50] }));
  expect(feed(newScanner(), makeBinlog({ checksumLength: 4, transactions }).bytes)).toMatchObject({
    newestTime: (now - 5) * 1000,
    outOfOrder: 1,
    maxDisorder: 2000,
  });
});
