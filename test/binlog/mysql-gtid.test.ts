import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { EventType, MalformedEvent } from '../../src/binlog/event.ts';
import { Gtid, MalformedGtid } from '../../src/binlog/gtid.ts';
import { mysql } from '../../src/binlog/mysql/flavor.ts';
import { decodeGtidSet } from '../../src/binlog/mysql/gtid-encoding.ts';
import { GtidSet } from '../../src/binlog/mysql/gtid-set.ts';
import { encodeGtidSet } from '../support/dump-client.ts';
import { littleEndian } from '../support/raw-connection.ts';
import { expectOnlyCleanRefusals } from '../wire/fuzz.ts';
import { eventOf, gtidOf, SEEDED } from './samples.ts';

const U = '11111111-2222-3333-8899-aabbccddeeff';
const V = 'ffffffff-0000-0000-0000-00000000000a';

type Member = [source: string, number: bigint];

/** Close together, so that they touch and overlap, and around the limits of 32 bits, doubles and the server. */
const anyNumber = fc
  .tuple(fc.constantFrom(1n, 2n ** 32n - 4n, 2n ** 53n - 4n, 2n ** 63n - 9n), fc.bigInt(0n, 7n))
  .map(([base, step]) => base + step);
const anyMembers = fc.array(fc.tuple(fc.constantFrom(U, `${U}:ops`, V), anyNumber), { maxLength: 80, size: 'max' });

const namesOf = (members: Member[]) => new Set(members.map(([source, number]) => `${source}:${number}`));
const setOf = (names: Iterable<string>) => GtidSet.parse([...names].join(','));

function listed(set: GtidSet): Set<string> {
  const members: Member[] = [];
  for (const [source, intervals] of set.sources) {
    for (const [first, last] of intervals) for (let n = first; n <= last; n++) members.push([source, n]);
  }
  return namesOf(members);
}

describe('a GTID set', () => {
  test('behaves as the plain set of its members', () => {
    const property = fc.property(anyMembers, anyMembers, (first, second) => {
      const [a, b] = [namesOf(first), namesOf(second)];
      const [setA, setB] = [setOf(a), setOf(b)];
      const common = [...a].filter((name) => b.has(name));
      expect(listed(setA.union(setB))).toEqual(new Set([...a, ...b]));
      expect(listed(setA.subtract(setB))).toEqual(new Set([...a].filter((name) => !b.has(name))));
      expect(setA.overlaps(setB)).toBe(common.length > 0);
      expect(setA.contains(setB)).toBe(common.length === b.size);
      expect(setA.contains(setOf(common))).toBe(true);
      expect(second.map((member) => setA.has(gtidOf(...member)))).toEqual(
        second.map((member) => a.has(member.join(':'))),
      );
    });
    fc.assert(property, SEEDED);
  });

  test('grows one transaction at a time without changing its earlier copies', () => {
    const property = fc.property(anyMembers, anyMembers, (first, second) => {
      const set = GtidSet.parse('');
      for (const member of first) set.add(gtidOf(...member));
      const copy = set.clone();
      for (const member of second) set.add(gtidOf(...member));
      expect(set.toString()).toBe(setOf(namesOf([...first, ...second])).toString());
      expect(listed(copy)).toEqual(namesOf(first));
    });
    fc.assert(property, SEEDED);
  });

  test('comes back from its text and from its binary form', () => {
    const property = fc.property(anyMembers, (members) => {
      const text = setOf(namesOf(members)).toString();
      expect(listed(GtidSet.parse(text))).toEqual(namesOf(members));
      expect(decodeGtidSet(encodeGtidSet(text)).toString()).toBe(text);
    });
    fc.assert(property, SEEDED);
  });

  test.each([
    `${U}:1-5:ops:2,${V}:1-3:7`.toUpperCase(),
    `${V}:7:1-3,\n${U}:4-5:1-3:ops:2`,
    `\uFEFF ${U} : 1 - 5 : ops : 2 ,\r\n${V}:1-3:7,\r\n`,
    `${U}:1-5:ops:2,\\n${V}:1-3:7`,
  ])('is read from %j', (text) => {
    expect(GtidSet.parse(text).toString()).toBe(`${U}:1-5:ops:2,${V}:1-3:7`);
  });

  test.each(['rubbish', '0-1-5', `${U}:0`, `${U}:5-1`, `${U}:1-`, `${U}:${2n ** 63n}`, `${U}:1;${V}:1`])(
    'is not read from %j, and the error shows the form',
    (text) => expect(() => GtidSet.parse(text)).toThrow(/Write it as uuid:1-5/),
  );

  test('with as many gaps as a reader may send, in falling order, is read whole', () => {
    const text = [U, ...Array.from({ length: 65_000 }, (_, index) => 130_000 - 2 * index)].join(':');
    const input = { flags: 0, userVariable: () => undefined, sourceVariables: { gtid_mode: 'ON' } };
    const held = mysql.dumpStyle({ ...input, gtidSet: encodeGtidSet(text) }).filter!.held as GtidSet;
    expect(held.sources.get(U)).toHaveLength(65_000);
  });

  test('is refused cleanly when damaged', () => {
    const texts = [`${U}:1-5:9`, `${U}:1:ops:2-4,${V}:3`];
    expectOnlyCleanRefusals(texts.map(encodeGtidSet), decodeGtidSet, MalformedGtid);
    const typed = texts.map((text) => Buffer.from(text));
    expectOnlyCleanRefusals(typed, (bytes) => GtidSet.parse(bytes.toString()), MalformedGtid);
  });
});

describe('a GTID event', () => {
  const uuid = Buffer.from(U.replaceAll('-', ''), 'hex');
  const classic = (number: bigint, microseconds: bigint) =>
    Buffer.concat([Buffer.of(1), uuid, littleEndian(number, 8), Buffer.alloc(17), littleEndian(microseconds, 7)]);
  // As MySQL 8.4 logged it.
  const tagged = Buffer.from(
    '027200000202222222224444666621026502a902ed0231037503b903fd0304610906047a7a084c0a500c7f228884c519640610e1021293d009',
    'hex',
  );

  function read(type: number, body: Buffer): Gtid {
    const gtid = new Gtid();
    mysql.readGtid(eventOf(type, body), 0, 4, gtid);
    return gtid;
  }

  test('gives the exact number and the commit time', () => {
    const property = fc.property(
      anyNumber,
      fc.bigInt(1n, 2n ** 52n),
      fc.bigInt(0n, 1n),
      (number, time, hasOriginal) => {
        const gtid = read(EventType.Gtid, classic(number, time | (hasOriginal << 55n)));
        expect([mysql.formatGtid(gtid), gtid.time]).toEqual([`${U}:${number}`, Number(time / 1000n)]);
      },
    );
    fc.assert(property, SEEDED);
  });

  test('may be tagged or anonymous', () => {
    expect(mysql.formatGtid(read(EventType.TaggedGtid, tagged))).toBe(`${U}:zz:300`);
    expect(mysql.formatGtid(read(EventType.AnonymousGtid, classic(0n, 1n)))).toBe('ANONYMOUS');
  });

  test('is refused cleanly when damaged', () => {
    expectOnlyCleanRefusals([classic(5n, 1n)], (body) => read(EventType.Gtid, body), MalformedEvent);
    expectOnlyCleanRefusals([tagged], (body) => read(EventType.TaggedGtid, body), MalformedEvent);
  });
});
