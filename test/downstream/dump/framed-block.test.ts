import fc from 'fast-check';
import { expect, test } from 'vitest';
import { EventType } from '../../../src/binlog/event.ts';
import { FramedBlock, MAX_BLOCK_EVENTS, Omit, slabs } from '../../../src/downstream/dump/framed-block.ts';
import { MAX_BLOCK_LENGTH } from '../../../src/log/block.ts';
import { anyEvent, eventOf, packetsOf, SEEDED } from '../../binlog/samples.ts';

const onTheWire = (events: Buffer[], sequence: number) =>
  Buffer.concat(events.map((event, index) => packetsOf(Buffer.concat([Buffer.of(0), event]), sequence + index)));

test('any run of a block that grew in steps is the packets of the events that its reader wants', () => {
  const steps = fc.array(fc.array(anyEvent), { minLength: 1 });
  const property = fc.property(steps, fc.nat(3), fc.nat(), fc.nat(), fc.nat(255), (batches, omit, a, b, sequence) => {
    const start = 2 ** 32 + 500;
    const block = new FramedBlock(slabs.take(), MAX_BLOCK_EVENTS, start);
    for (const batch of batches) block.append(Buffer.concat(batch), omit);

    let end = start;
    const wanted = batches
      .flat()
      .map((event) => ({ event, begin: end, end: (end += event.length) }))
      .filter(({ event }) => !(omit & Omit.Annotations && event[4] === EventType.AnnotateRows))
      .filter(({ event }) => !(omit & Omit.SkipReplication && event[18] === 0x80));
    expect([block.count, block.end]).toEqual([wanted.length, end]);
    expect(wanted.map((unit, index) => [block.unitAfter(unit.begin), block.endOf(index)])).toEqual(
      wanted.map((unit, index) => [index, unit.end]),
    );

    const [from, to] = [a, b].map((pick) => pick % (wanted.length + 1)).sort((x, y) => x - y) as [number, number];
    const events = wanted.slice(from, to).map(({ event }) => event);
    const packets = block.packets(from, to);
    expect(block.number(packets, from, to, sequence)).toBe((sequence + events.length) % 256);
    expect(packets.toString('hex')).toBe(onTheWire(events, sequence).toString('hex'));
    expect(block.transactionsIn(from, to)).toBe(events.filter((event) => event[4] === EventType.MariadbGtid).length);
    block.release();
  });
  fc.assert(property, SEEDED);
});

test.each([19, 39, 40, 41, 64])(
  'a full block of %i-byte events is framed in the slab that it was read into',
  (size) => {
    const events = Array.from({ length: Math.floor(MAX_BLOCK_LENGTH / size) }, (_, index) => {
      const event = Buffer.alloc(size, index);
      event.writeUInt32LE(size, 9);
      return event;
    });
    const block = new FramedBlock(slabs.take(), events.length, 4);
    block.append(block.inbox.subarray(0, Buffer.concat(events).copy(block.inbox)), Omit.Nothing);
    const packets = block.packets(0, block.count);
    block.number(packets, 0, block.count, 1);
    expect(packets.equals(onTheWire(events, 1))).toBe(true);
  },
);

test.each([
  [0xfffffd, MAX_BLOCK_LENGTH],
  [0xfffffe, MAX_BLOCK_LENGTH],
  [0xffffff, MAX_BLOCK_LENGTH],
  [0xffffff, 0xfffffe],
  [2 * 0xffffff - 1, 2 * 0xffffff],
])('an event of %i bytes in pieces of %i is cut into the packets of a master', (length, pieceLength) => {
  const event = eventOf(EventType.WriteRows, Buffer.alloc(length - 23, 'abc'));
  const sent: Buffer[] = [];
  for (let [from, sequence] = [0, 255]; from < length; from += pieceLength) {
    const block = FramedBlock.ofPiece(event.subarray(from, from + pieceLength), from, length);
    expect([block.startsEvent, block.endsEvent]).toEqual([from === 0, from + pieceLength >= length]);
    sent.push(block.packets(0, 1));
    sequence = block.number(sent.at(-1)!, 0, 1, sequence);
  }
  expect(Buffer.concat(sent).equals(onTheWire([event], 255))).toBe(true);
});

test('a slab is reused only after its last holder has let go', () => {
  const block = new FramedBlock(slabs.take(), 1, 4);
  block.hold();
  block.release();
  expect(slabs.take().buffer === block.bytes.buffer).toBe(false);
  block.release();
  expect(slabs.take().buffer === block.bytes.buffer).toBe(true);
});
