import fc from 'fast-check';
import type { ChecksumLength } from '../../src/binlog/checksum.ts';
import { encodeEvent } from '../../src/binlog/control-events.ts';
import { BINLOG_MAGIC, EventType } from '../../src/binlog/event.ts';
import { BinlogState } from '../../src/binlog/mariadb/gtid.ts';
import { MAX_BLOCK_LENGTH } from '../../src/log/block.ts';

export interface BinlogPlan {
  checksumLength: ChecksumLength;
  /** One with no event lengths stands for an event between transactions. */
  transactions: { seconds: number; eventLengths: number[] }[];
}

export interface Point {
  offset: number;
  state: string;
}

export interface MadeBinlog {
  bytes: Buffer;
  eventStarts: number[];
  /** Every point between transactions. */
  boundaries: Point[];
  /** The end of the opening events. */
  headEnd: number;
}

const eventLength = fc.oneof(
  { weight: 12, arbitrary: fc.integer({ min: 24, max: 400 }) },
  { weight: 3, arbitrary: fc.integer({ min: 50_000, max: 150_000 }) },
  {
    weight: 1,
    arbitrary: fc
      .tuple(fc.integer({ min: 1, max: 2 }), fc.constantFrom(-43, -42, -20, -19, -1, 0, 1, 3, 19, 20, 5000))
      .map(([blocks, extra]) => blocks * MAX_BLOCK_LENGTH + extra),
  },
);

/** Files whose transactions and events are small, or end at or around the edge of a block. */
export const binlogPlans: fc.Arbitrary<BinlogPlan> = fc.record({
  checksumLength: fc.constantFrom<ChecksumLength>(4, 0),
  transactions: fc.array(
    fc.record({ seconds: fc.integer({ min: 1, max: 1e9 }), eventLengths: fc.array(eventLength, { maxLength: 4 }) }),
    { minLength: 1, maxLength: 8 },
  ),
});

/** The bytes of a MariaDB binlog file, and the plain facts about them. */
export function makeBinlog({ checksumLength, transactions }: BinlogPlan): MadeBinlog {
  const parts = [BINLOG_MAGIC];
  const eventStarts: number[] = [];
  let [offset, sequence] = [BINLOG_MAGIC.length, 0];
  const boundaries = [{ offset, state: '' }];
  const add = (type: number, body: Buffer, timestamp = 1): void => {
    const event = encodeEvent({ type, serverId: 1, timestamp }, body, parts.length === 1 ? 4 : checksumLength);
    eventStarts.push(offset);
    offset += event.length;
    parts.push(event);
  };
  const endGroup = () => boundaries.push({ offset, state: sequence > 0 ? `0-1-${sequence}` : '' });

  add(EventType.FormatDescription, Buffer.concat([Buffer.alloc(59, 'v'), Buffer.of(checksumLength ? 1 : 0)]));
  endGroup();
  add(EventType.GtidList, new BinlogState().encode(0));
  endGroup();
  const headEnd = offset;
  for (const { seconds, eventLengths } of transactions) {
    if (eventLengths.length === 0) {
      add(EventType.BinlogCheckpoint, Buffer.alloc(14, 'c'));
    } else {
      add(EventType.MariadbGtid, Buffer.concat([Buffer.of(++sequence)], 19), seconds);
      for (const length of eventLengths)
        add(EventType.WriteRowsV1, Buffer.alloc(length - 19 - checksumLength, `row ${offset}`));
      add(EventType.Xid, Buffer.alloc(8, 1));
    }
    endGroup();
  }
  return { bytes: Buffer.concat(parts), eventStarts, boundaries, headEnd };
}

export function lastBoundary({ boundaries }: MadeBinlog, limit: number): Point {
  return boundaries.findLast(({ offset }) => offset <= limit) ?? boundaries[0]!;
}

/** Ways to pick an offset of a file: anywhere, or near the start of an event. */
export const places: fc.Arbitrary<(binlog: MadeBinlog) => number> = fc
  .tuple(fc.nat(), fc.option(fc.integer({ min: -5, max: 24 }), { freq: 3 }))
  .map(([pick, nearby]) => ({ bytes, eventStarts }) => {
    const offset = nearby === null ? pick % bytes.length : eventStarts[pick % eventStarts.length]! + nearby;
    return Math.max(BINLOG_MAGIC.length, Math.min(offset, bytes.length - 1));
  });
