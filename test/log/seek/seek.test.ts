import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_BLOCK_LENGTH } from '../../../src/log/block.ts';
import type { Log } from '../../../src/log/log.ts';
import { MAX_STRAGGLERS } from '../../../src/log/seek/points.ts';
import { seek } from '../../../src/log/seek/seek.ts';
import type { SeekRequest } from '../../../src/log/seek/types.ts';
import { onCleanup } from '../../support/cleanup.ts';
import { countingDisk, MadeUpLog, openLog, type Written } from './made-up-log.ts';

const BASE = 1_800_000_000;
const ask = (log: Log, request: SeekRequest) => seek(log, { zone: 'UTC', ...request }, { host: 'relay', port: 3307 });
const placeOf = ({ timeline, file, position }: Pick<Written, 'timeline' | 'file' | 'position'>) => ({
  timeline,
  file,
  position,
});

async function madeUpLog() {
  const made = await MadeUpLog.create();
  onCleanup(() => made.log.close());
  return made;
}

// The larger sizes give transactions of several blocks, and events of several pieces.
const eventSize = fc.oneof({ weight: 6, arbitrary: fc.constant(100) }, fc.constantFrom(90_000, 90_000, 300_000));
const step = fc.oneof(
  { weight: 12, arbitrary: fc.record({ seconds: fc.nat(30), sizes: fc.array(eventSize, { maxLength: 4 }) }) },
  { weight: 2, arbitrary: fc.constant('rotate' as const) },
  fc.record({ repeated: fc.nat(6) }),
);

test('every answer equals a scan of the whole log, whatever the order of its times', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 40 }), fc.boolean(), async (steps, reopen) => {
      const made = await MadeUpLog.create();
      for (const [index, each] of steps.entries()) {
        if (each === 'rotate') await made.rotate();
        else if ('repeated' in each) await made.failOver(each.repeated);
        else made.commit(BASE + index + each.seconds, each.sizes);
      }
      if (reopen) await made.log.close();
      else onCleanup(() => made.log.close());
      const log = reopen ? await openLog(made.log.dataDir) : made.log;
      const { written } = made;

      for (let seconds = BASE; seconds <= BASE + steps.length + 32; seconds += 3) {
        const cut = written.findIndex((transaction) => transaction.seconds >= seconds);
        const { file, offset } = log.served!;
        const expected = written[cut]
          ? { ...placeOf(written[cut]), gtidState: written[cut].before, next: { gtid: written[cut].gtid } }
          : { file, position: offset, gtidState: written.at(-1)?.gtid ?? '', next: null };
        expect(await ask(log, { time: String(seconds) })).toMatchObject(expected);
        const until = await ask(log, { until: String(seconds) });
        expect(until).toMatchObject(expected);
        const late = cut < 0 ? [] : written.slice(cut).filter((transaction) => transaction.seconds < seconds);
        expect(until.stragglers.map(placeOf)).toEqual(late.map(placeOf));
      }
      for (const transaction of written) {
        const { gtid, file, timeline, end, before } = transaction;
        const expected = { ...placeOf(transaction), gtidState: before, next: { gtid } };
        expect(await ask(log, { gtid })).toMatchObject(expected);
        expect(await ask(log, { position: `${file}:${end - 1}`, timeline })).toMatchObject(expected);
        expect(await ask(log, { position: `${file}:${end}`, timeline })).toMatchObject({
          position: end,
          gtidState: gtid,
        });
      }
    }),
    { seed: 20270102, numRuns: 20 },
  );
});

test('a seek reads a few blocks, however long the log', async () => {
  const made = await MadeUpLog.create();
  for (let index = 0; index < 2000; index++) {
    made.commit(BASE + (index === 1900 ? 0 : index), [20_000]);
    if (index % 500 === 499) await made.rotate();
  }
  await made.log.close();
  const disk = countingDisk();
  const log = await openLog(made.log.dataDir, { disk });
  const { gtid, file, position } = made.written[1400]!;
  for (const request of [{ until: String(BASE + 1400) }, { gtid }, { position: `${file}:${position}` }]) {
    disk.bytesRead = 0;
    expect(await ask(log, request)).toMatchObject({ file, position });
    expect(disk.bytesRead).toBeGreaterThan(0);
    expect(disk.bytesRead).toBeLessThanOrEqual(5 * MAX_BLOCK_LENGTH);
  }
});

test('it warns when the time may lie in purged files', async () => {
  const made = await madeUpLog();
  made.commit(BASE);
  await made.rotate();
  for (const seconds of [1, 2]) made.commit(BASE + seconds);
  const warnings = async (seconds: number) => (await ask(made.log, { time: String(BASE + seconds) })).warnings;
  expect(await warnings(0)).toEqual([]);
  await made.log.purgeThrough(made.log.files[0]!);
  expect([await warnings(0), await warnings(2)]).toEqual([[expect.stringContaining('oldest')], []]);
});

test('a long list of stragglers is cut short, and says so', async () => {
  const made = await madeUpLog();
  made.commit(BASE + 1000);
  for (let index = 0; index <= MAX_STRAGGLERS; index++) made.commit(BASE + index);
  const { stragglers, moreStragglers } = await ask(made.log, { until: String(BASE + 500) });
  expect([stragglers.length, moreStragglers]).toEqual([MAX_STRAGGLERS, true]);
});

test('a fraction of a second does not skip what is stamped with that second', async () => {
  const made = await madeUpLog();
  const [, second] = [made.commit(BASE), made.commit(BASE + 1)];
  expect(await ask(made.log, { time: `${BASE + 1}.5` })).toMatchObject({
    time: '2027-01-15T08:00:01Z',
    ...placeOf(second),
  });
});

test("a point in an earlier master's file gets a statement by GTID, until that file is purged", async () => {
  const made = await madeUpLog();
  for (const seconds of [0, 1, 2]) made.commit(BASE + seconds);
  await made.failOver(2);
  expect(await ask(made.log, { gtid: '0-1-3' })).toMatchObject({
    timeline: 1,
    statement: expect.stringMatching(/^SET GLOBAL gtid_slave_pos='0-1-2';/),
    warnings: [expect.stringContaining('earlier master')],
  });
  await made.log.purgeThrough(made.log.files[0]!);
  expect(await ask(made.log, { gtid: '0-1-3' })).toMatchObject({
    timeline: 2,
    gtidState: '0-1-2',
    gtidStatement: null,
    warnings: [expect.stringContaining('only by position')],
  });
  await expect(ask(made.log, { gtid: '0-1-1' })).rejects.toThrow(/older than the oldest file/);
});

test('what a master got from a backup does not hide its own later GTIDs', async () => {
  const made = await madeUpLog();
  for (const seconds of [0, 1]) made.commit(BASE + seconds);
  await made.log.current!.record.update(() => ({ unlogged: '0-9-0,1-9-7' }));
  expect(await ask(made.log, { gtid: '0-1-2' })).toMatchObject({ gtidState: '0-1-1,1-9-7' });
});

test('a timeline that a forced switch gave up is passed over', async () => {
  const made = await madeUpLog();
  made.commit(BASE);
  await made.failOver(0);
  await made.log.current!.record.update(({ handover }) => ({ handover: { ...handover!, from: null } }));
  const kept = made.commit(BASE + 1);
  expect(await ask(made.log, { time: String(BASE) })).toMatchObject(placeOf(kept));
});

test.each([
  [{}, 'SEEK_INVALID', /exactly one/],
  [{ time: 'now', gtid: '0-1-1' }, 'SEEK_INVALID', /exactly one/],
  [{ time: 'now', zone: 'Mars/Olympus' }, 'SEEK_INVALID', /time zone/],
  [{ gtid: '0-1-1,1-1-1' }, 'SEEK_INVALID', /not one GTID/],
  [{ gtid: 'rubbish' }, 'SEEK_INVALID', /domain-server-sequence/],
  [{ gtid: '0-1-99' }, 'SEEK_NOT_FOUND', /not in the log; the log ends at "0-1-1"/],
  [{ position: 'bin.000001:x' }, 'SEEK_INVALID', /not a position/],
  [{ position: '../relay.json:4' }, 'SEEK_NOT_FOUND', /no file/],
  [{ position: 'bin.000001:99999' }, 'SEEK_NOT_FOUND', /ends at/],
])('%j is refused with its cause', async (request, code, cause) => {
  const made = await madeUpLog();
  made.commit(BASE);
  await expect(ask(made.log, request)).rejects.toMatchObject({ code, message: expect.stringMatching(cause) });
});

test('names stay text in a statement', async () => {
  const made = await madeUpLog();
  const { gtid, position } = made.commit(BASE);
  expect((await seek(made.log, { gtid }, { host: "a'b\\", port: 1 })).statement).toBe(
    `CHANGE MASTER TO MASTER_HOST='a''b\\\\', MASTER_PORT=1, MASTER_LOG_FILE='bin.000001', MASTER_LOG_POS=${position}, MASTER_USE_GTID=no;`,
  );
});
