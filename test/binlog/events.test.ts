import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { endOfSoundEvents } from '../../src/binlog/checksum.ts';
import {
  decodeFormatDescription,
  decodeQuery,
  decodeRotate,
  encodeFakeRotate,
  resentFormatDescription,
} from '../../src/binlog/control-events.ts';
import { EventType, MalformedEvent } from '../../src/binlog/event.ts';
import { flavors } from '../../src/binlog/flavors.ts';
import { GroupTracker, Step } from '../../src/binlog/groups.ts';
import { comparePositions, parseFileName } from '../../src/binlog/position.ts';
import { expectOnlyCleanRefusals } from '../wire/fuzz.ts';
import { anyEvent, eventOf, formatDescription, queryEvent, SEEDED } from './samples.ts';

describe('checksums', () => {
  const anyRun = fc.array(anyEvent, { minLength: 1, maxLength: 20 });

  test('pass a sound run of events, and leave its bytes as they were', () => {
    const property = fc.property(anyRun, fc.nat(9), (events, from) => {
      const original = Buffer.concat([Buffer.alloc(from), ...events]);
      const bytes = Buffer.from(original);
      expect(endOfSoundEvents(bytes, from, bytes.length)).toBe(bytes.length);
      expect(bytes.equals(original)).toBe(true);
    });
    fc.assert(property, SEEDED);
  });

  test('find the first event with a flipped bit', () => {
    const flips = fc.uniqueArray(fc.tuple(fc.nat(), fc.nat(), fc.nat(7)), {
      minLength: 1,
      maxLength: 3,
      selector: (flip) => flip[2],
    });
    const property = fc.property(anyRun, flips, (sound, flipped) => {
      const events = sound.map((event) => Buffer.from(event));
      for (const [which, where, bit] of flipped) {
        const event = events[which % events.length]!;
        // Callers have checked the length field before.
        const at = where % (event.length - 4);
        event[at < 9 ? at : at + 4]! ^= 1 << bit;
      }
      const before = events.slice(0, Math.min(...flipped.map(([which]) => which % events.length)));
      const bytes = Buffer.concat(events);
      expect(endOfSoundEvents(bytes, 0, bytes.length)).toBe(Buffer.concat(before).length);
    });
    fc.assert(property, SEEDED);
  });
});

describe('control events', () => {
  test('a Rotate keeps any name and an offset past 4 GiB', () => {
    const anyPosition = fc.record({ file: fc.string({ unit: 'grapheme', minLength: 1 }), offset: fc.maxSafeNat() });
    const property = fc.property(anyPosition, fc.constantFrom(0, 4), (position, checksumLength) => {
      expect(decodeRotate(encodeFakeRotate(position, 1, checksumLength), checksumLength)).toEqual(position);
    });
    fc.assert(property, SEEDED);
  });

  test('a format description names the same file while in use and when resent', () => {
    const stored = formatDescription({ created: 5 });
    const format = decodeFormatDescription(stored);
    const inUse = Buffer.from(stored).fill(1, 17, 18);
    const resent = resentFormatDescription(format, { keepLogPos: false });
    expect(format).toMatchObject({ serverId: 7, serverVersion: '8.4.2', checksumLength: 4 });
    expect(decodeFormatDescription(inUse).event).toEqual(stored);
    expect([resent.readUInt32LE(13), resent.readUInt32LE(71)]).toEqual([0, 0]);
    expect(decodeFormatDescription(resent).identity).toBe(format.identity);
  });

  test('damaged ones are refused cleanly', () => {
    expectOnlyCleanRefusals([formatDescription()], decodeFormatDescription, MalformedEvent);
    expectOnlyCleanRefusals([queryEvent('DROP TABLE t')], (event) => decodeQuery(event, 4), MalformedEvent);
    const rotate = encodeFakeRotate({ file: 'bin.000001', offset: 4 }, 1, 4);
    expectOnlyCleanRefusals([rotate], (event) => decodeRotate(event, 4), MalformedEvent);
  });
});

describe('transaction boundaries', () => {
  const { Xid, XaPrepare, WriteRows, UserVar, TransactionPayload, CompressedQuery, Incident } = EventType;
  const eventsOf = (...parts: Array<number | string>) =>
    parts.map((part) => (typeof part === 'string' ? queryEvent(part) : eventOf(part)));
  const mysqlGroup = (...parts: Array<number | string>) => [
    eventOf(EventType.Gtid, Buffer.alloc(42)),
    ...eventsOf(...parts),
  ];
  const mariadbGroup = (flags: number, ...parts: Array<number | string>) => [
    eventOf(EventType.MariadbGtid, Buffer.alloc(19).fill(flags, 12, 13)),
    ...eventsOf(...parts),
  ];
  const groups = {
    mysql: [
      mysqlGroup('BEGIN', WriteRows, 120, Xid),
      mysqlGroup('BEGIN', 'SAVEPOINT `a`', 'ROLLBACK TO `a`', 'COMMIT'),
      mysqlGroup('BEGIN', 'INSERT INTO m VALUES (1)', 'ROLLBACK'),
      mysqlGroup('BEGIN', 'CREATE TABLE t (n INT) START TRANSACTION', WriteRows, Xid),
      mysqlGroup(UserVar, 'CREATE TABLE t SELECT @n'),
      mysqlGroup("XA START X'78',X'',1", WriteRows, "XA END X'78',X'',1", XaPrepare),
      mysqlGroup("XA COMMIT X'78',X'',1"),
      mysqlGroup(TransactionPayload),
      mysqlGroup(Incident),
    ],
    mariadb: [
      mariadbGroup(0x0c, WriteRows, 120, Xid),
      mariadbGroup(0x08, CompressedQuery, 'ROLLBACK TO `a`', 'COMMIT'),
      mariadbGroup(0x28, 'CREATE TABLE t (n INT)', WriteRows, Xid),
      mariadbGroup(0x29, UserVar, 'CREATE TABLE t SELECT @n'),
      mariadbGroup(0x29, CompressedQuery),
      mariadbGroup(0x4c, WriteRows, "XA END X'78',X'',1", XaPrepare),
      mariadbGroup(0x8d, "XA ROLLBACK X'78',X'',1"),
    ],
  };

  test.each(['mysql', 'mariadb'] as const)('are found for each shape of %s group, in any order', (name) => {
    const between = [eventsOf(120), eventsOf(Incident), eventsOf(EventType.BinlogCheckpoint)];
    const property = fc.property(fc.array(fc.constantFrom(...groups[name], ...between)), (log) => {
      const tracker = new GroupTracker(flavors[name], 4);
      for (const events of log) {
        const expected =
          events.length === 1 ? [Step.Outside] : [Step.Opens, ...events.slice(2).map(() => Step.Inside), Step.Closes];
        expect(events.map((event) => tracker.step(event, 0))).toEqual(expected);
      }
    });
    fc.assert(property, SEEDED);
  });
});

test('file names are ordered by number, and one that could leave its directory is no file name', () => {
  expect(comparePositions({ file: 'bin.999999', offset: 9 }, { file: 'bin.1000000', offset: 4 })).toBeLessThan(0);
  expect(comparePositions({ file: 'bin.000001', offset: 4 }, { file: 'other.000002', offset: 4 })).toBeNaN();
  expect(['../bin.000001', 'a/bin.000001', 'bin\n.000001', 'bin.index'].filter(parseFileName)).toEqual([]);
});
