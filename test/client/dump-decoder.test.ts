import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { encodeFakeRotate } from '../../src/binlog/control-events.ts';
import { EventType, MalformedEvent } from '../../src/binlog/event.ts';
import { DumpDecoder } from '../../src/client/dump-decoder.ts';
import { SqlError } from '../../src/wire/replies.ts';
import { anyEvent, eventOf, formatDescription, packetsOf, SEEDED, split } from '../binlog/samples.ts';
import { expectOnlyCleanRefusals } from '../wire/fuzz.ts';

const FORMAT = formatDescription();
const HEARTBEAT = eventOf(EventType.Heartbeat, Buffer.from('bin.000001'));
const END = packetsOf(Buffer.of(0xfe, 0, 0, 2, 0));
const isCommit = (event: Buffer) => event[4] === EventType.Xid;

function decode(chunks: Buffer[], semiSync: boolean) {
  const decoder = new DumpDecoder(semiSync);
  const files: Array<{ file: string; offset: number; pieces: Buffer[] }> = [];
  let [heartbeats, ended] = [0, false];
  for (const chunk of chunks) {
    decoder.push(chunk);
    for (let item = decoder.next(); item && !ended; item = decoder.next()) {
      if (item.kind === 'file') files.push({ ...item.position, pieces: [] });
      else if (item.kind === 'bytes') files.at(-1)!.pieces.push(item.bytes);
      else if (item.kind === 'heartbeat') heartbeats++;
      else ended = true;
    }
  }
  return {
    decoder,
    heartbeats,
    ended,
    files: files.map(({ pieces, ...start }) => ({ ...start, bytes: Buffer.concat(pieces) })),
  };
}

describe.each([false, true])('with semi-sync %s, the dump decoder', (semiSync) => {
  const wire = (...events: Buffer[]) =>
    Buffer.concat(
      events.map((event) =>
        packetsOf(Buffer.concat([semiSync ? Buffer.of(0, 0xef, Number(isCommit(event))) : Buffer.of(0), event])),
      ),
    );
  const opening = (offset: number) => wire(encodeFakeRotate({ file: 'bin.000001', offset }, 7, 0), FORMAT);

  test('gives back the stored bytes of each file, wherever the stream is split', () => {
    const anySent = fc.array(
      fc.oneof({ arbitrary: anyEvent, weight: 4 }, { arbitrary: fc.constant(HEARTBEAT), weight: 1 }),
    );
    const anyCuts = fc.oneof(fc.array(fc.nat(), { maxLength: 60, size: 'max' }), fc.constant('everywhere'));
    const property = fc.property(anySent, anySent, anyCuts, (first, second, cuts) => {
      const rotate = eventOf(EventType.Rotate, Buffer.from('\x04\0\0\0\0\0\0\0bin.000002'));
      const stream = Buffer.concat([
        opening(500),
        wire(eventOf(EventType.StartEncryption, Buffer.alloc(17), { logPos: 0 }), ...first, rotate),
        wire(encodeFakeRotate({ file: 'bin.000002', offset: 4 }, 7, 4), FORMAT, ...second),
        END,
      ]);
      const { decoder, files, heartbeats, ended } = decode(
        split(stream, cuts === 'everywhere' ? [...stream.keys()] : cuts),
        semiSync,
      );

      const stored = (events: Buffer[]) => events.filter((event) => event !== HEARTBEAT);
      const expected = [
        { file: 'bin.000001', offset: 500, events: [...stored(first), rotate] },
        { file: 'bin.000002', offset: 4, events: [FORMAT, ...stored(second)] },
      ];
      expect(files.map(({ file, offset, bytes }) => [file, offset, bytes.toString('hex')])).toEqual(
        expected.map(({ file, offset, events }) => [file, offset, Buffer.concat(events).toString('hex')]),
      );
      expect([heartbeats, ended]).toEqual([[...first, ...second].filter((event) => event === HEARTBEAT).length, true]);
      const commitEnds = expected.flatMap(({ offset, events }) =>
        events.flatMap((event, index) =>
          isCommit(event) ? offset + Buffer.concat(events.slice(0, index + 1)).length : [],
        ),
      );
      expect(decoder.wantedAcknowledgements).toEqual(semiSync ? commitEnds : []);
    });
    fc.assert(property, { ...SEEDED, numRuns: 150 });
  });

  test.each([-1, 0, 1])('joins a payload of 16 MiB %i, split inside its second packet header', (extra) => {
    const large = eventOf(EventType.WriteRows, Buffer.alloc(0xffffff + extra - 23 - (semiSync ? 3 : 1), 'abc'));
    const events = [large, eventOf(EventType.Xid)];
    const stream = Buffer.concat([opening(500), wire(...events), END]);
    const secondHeader = opening(500).length + 4 + 0xffffff;
    const { files, ended } = decode(split(stream, [1000, secondHeader - 1, secondHeader + 1]), semiSync);
    expect([files[0]!.bytes.equals(Buffer.concat(events)), ended]).toEqual([true, true]);
  });

  test("throws the server's error", () => {
    const error = packetsOf(Buffer.from('\xff\xd4\x04#HY000purged', 'latin1'));
    expect(() => decode([opening(4), error], semiSync)).toThrow(
      expect.objectContaining({ errno: 1236, message: 'purged' }),
    );
  });

  test('refuses a packet too short for an event, whatever follows it', () => {
    const stub = packetsOf(semiSync ? Buffer.of(0, 0xef, 0) : Buffer.of(0));
    expect(() => decode([opening(4), Buffer.concat([stub, Buffer.alloc(40)])], semiSync)).toThrow(MalformedEvent);
  });

  test('refuses a damaged stream cleanly', () => {
    const stream = Buffer.concat([opening(4), wire(eventOf(EventType.Xid), HEARTBEAT, eventOf(120)), END]);
    const decodeUpToError = (bytes: Buffer) => {
      try {
        decode([bytes], semiSync);
      } catch (error) {
        if (!(error instanceof SqlError)) throw error;
      }
    };
    expectOnlyCleanRefusals([stream], decodeUpToError, MalformedEvent);
  });
});
