import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FieldReader, lenenc } from '../../src/wire/fields.ts';
import {
  encodePacket,
  encodePackets,
  MAX_PAYLOAD_LENGTH,
  type Packet,
  PacketReader,
  PacketTooLarge,
} from '../../src/wire/packets.ts';
import { decodeError, decodeOk, encodeError, encodeOk } from '../../src/wire/replies.ts';

const bytes = (maxLength: number) => fc.uint8Array({ maxLength }).map((array) => Buffer.from(array));

function readInChunks(wire: Buffer, size: number, limit = Infinity) {
  const reader = new PacketReader(limit);
  const packets: Packet[] = [];
  for (let at = 0; at < wire.length; at += size) {
    reader.push(wire.subarray(at, at + size));
    for (let packet = reader.next(); packet; packet = reader.next()) packets.push(packet);
  }
  return { packets, rest: reader.takeRest() };
}

test('payloads come out the same wherever TCP splits them', () => {
  const check = fc.property(
    fc.array(bytes(300)),
    fc.nat(255),
    fc.integer({ min: 1, max: 99 }),
    (payloads, first, size) => {
      const { packets } = readInChunks(encodePackets(payloads, first), size);
      expect(packets).toEqual(payloads.map((payload, index) => ({ payload, sequence: (first + index) % 256 })));
    },
  );
  fc.assert(check, { seed: 1 });
});

test.each([
  [-1, 1],
  [0, 2],
  [1, 2],
])('a payload %i bytes from the packet size takes %i packets', (extra, count) => {
  const payload = Buffer.alloc(MAX_PAYLOAD_LENGTH + extra, 'abc');
  const wire = encodePacket(payload, 1);
  expect(wire.length).toBe(payload.length + 4 * count);
  const { packets } = readInChunks(wire, 65_536);
  expect(packets.map((packet) => [packet.sequence, packet.payload.equals(payload)])).toEqual([[count, true]]);
});

test('an oversized packet is refused on its header, and pieces add up', () => {
  expect(() => readInChunks(Buffer.of(101, 0, 0, 0), 4, 100)).toThrow(PacketTooLarge);
  const twoPieces = encodePacket(Buffer.alloc(MAX_PAYLOAD_LENGTH + 2), 0);
  expect(() => readInChunks(twoPieces, 1 << 20, MAX_PAYLOAD_LENGTH + 1)).toThrow(PacketTooLarge);
});

test('every byte of random input is in a packet or left over', () => {
  const smallBytes = fc.uint8Array({ max: 1, maxLength: 400, size: 'max' }).map((array) => Buffer.from(array));
  const check = fc.property(smallBytes, fc.integer({ min: 1, max: 9 }), (wire, size) => {
    const { packets, rest } = readInChunks(wire, size);
    expect(Buffer.concat([...packets.map(({ payload, sequence }) => encodePacket(payload, sequence)), rest])).toEqual(
      wire,
    );
  });
  fc.assert(check, { seed: 1 });
});

test.each([
  [250, 'fa'],
  [251, 'fcfb00'],
  [65_536, 'fd000001'],
  [2 ** 24, 'fe0000000100000000'],
])('the length %i is written %s', (value, hex) => {
  expect(lenenc(value).toString('hex')).toBe(hex);
  expect(new FieldReader(Buffer.from(hex, 'hex'), 'test').lenenc()).toBe(value);
});

test("OK and ERR have a real server's bytes", () => {
  expect(encodeOk().toString('hex')).toBe('00000002000000');
  expect(decodeOk(encodeOk({ affectedRows: 300, info: 'é' }))).toEqual({
    affectedRows: 300,
    status: 2,
    warnings: 0,
    info: 'é',
  });
  const error = { errno: 1047, sqlState: '08S01', message: 'Unknown command' };
  expect(encodeError(error).toString('latin1')).toBe('\xff\x17\x04#08S01Unknown command');
  expect(decodeError(encodeError(error))).toMatchObject(error);
});
