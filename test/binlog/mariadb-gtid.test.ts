import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MalformedEvent } from '../../src/binlog/event.ts';
import { MalformedGtid } from '../../src/binlog/gtid.ts';
import { mariadb } from '../../src/binlog/mariadb/flavor.ts';
import { BinlogState, formatDomainGtid, parseReplicaPosition } from '../../src/binlog/mariadb/gtid.ts';
import { expectOnlyCleanRefusals } from '../wire/fuzz.ts';
import { gtidOf, SEEDED } from './samples.ts';

/** A binlog's GTIDs in order. Numbers rise in each domain, across the limits of 32 bits and of doubles. */
const anyHistory = fc
  .tuple(
    fc.constantFrom(0n, 2n ** 32n - 4n, 2n ** 53n - 4n, 2n ** 64n - 200n),
    fc.array(fc.tuple(fc.constantFrom(0, 1, 2 ** 32 - 1), fc.constantFrom(1, 1, 2 ** 32 - 1), fc.bigInt(1n, 2n)), {
      minLength: 1,
      maxLength: 40,
      size: 'max',
    }),
  )
  .map(([base, steps]) => {
    const newest = new Map<number, bigint>();
    return steps.map(([domain, server, step]) => {
      const sequence = (newest.get(domain) ?? base) + step;
      newest.set(domain, sequence);
      return { domain, server, sequence, gtid: gtidOf(`${domain}-${server}`, sequence) };
    });
  });
type History = typeof anyHistory extends fc.Arbitrary<infer T> ? T : never;

function stateAfter(history: History): BinlogState {
  const state = new BinlogState();
  for (const { gtid } of history) state.add(gtid);
  return state;
}

function filterFor(position: string) {
  const variables: Record<string, string> = { mariadb_slave_capability: '4', slave_connect_state: position };
  return mariadb.dumpStyle({ flags: 0, userVariable: (name) => variables[name], sourceVariables: {} }).filter!;
}

test("a state gives each domain's last GTID, and comes back from its text and from its binary form", () => {
  const property = fc.property(anyHistory, (history) => {
    const state = stateAfter(history);
    const last = new Map(history.map((entry) => [entry.domain, formatDomainGtid(entry)]));
    for (const copy of [state, mariadb.parseState(state.toString()), BinlogState.decode(state.encode(1 << 28))]) {
      expect(new Set(copy.toReplicaPosition().split(','))).toEqual(new Set(last.values()));
      expect(copy.toString()).toBe(state.toString());
    }
  });
  fc.assert(property, SEEDED);
});

test('an earlier state lacks exactly the later transactions, and those are what a reader there is sent', () => {
  const property = fc.property(anyHistory, fc.nat(), (history, pick) => {
    const cut = pick % history.length;
    const [earlier, later] = [stateAfter(history.slice(0, cut)), stateAfter(history)];
    const isLater = history.map((_, index) => index >= cut);
    expect(history.map(({ gtid }) => !earlier.has(gtid))).toEqual(isLater);
    expect([later.contains(earlier), earlier.contains(later)]).toEqual([true, false]);
    expect(earlier.union(later).toReplicaPosition()).toBe(later.toReplicaPosition());

    const filter = filterFor(earlier.toReplicaPosition());
    expect(filter.unknownTo(later, [])).toBeUndefined();
    expect([filter.covers(earlier), filter.covers(stateAfter(history.slice(0, cut + 1)))]).toEqual([true, false]);
    expect(history.map(({ gtid }) => filter.sends(gtid))).toEqual(isLater);
  });
  fc.assert(property, SEEDED);
});

test('a reader beyond the log is ahead, and one that the log has gone past has diverged', () => {
  const log = mariadb.parseState('0-1-10');
  expect(filterFor('0-1-11').unknownTo(log, [])).toMatchObject({ diverged: false });
  expect(filterFor('0-2-9').unknownTo(log, [])).toMatchObject({ diverged: true });
});

test.each(['1-2-9,0-1-5', '\uFEFF 0-1-5 ,\r\n1-2-9\r\n', '0-01-005,\t1-2-9'])('a position is read from %j', (text) => {
  expect(filterFor(text).held.toString()).toBe('0-1-5,1-2-9');
});

test.each(['rubbish', '0-1', '0-1-2-3', `${2 ** 32}-1-1`, `0-1-${2n ** 64n}`, '0-1-5;1-1-5'])(
  'a position is not read from %j, and the error shows the form',
  (text) => expect(() => filterFor(text)).toThrow(/domain-server-sequence/),
);

test('a damaged position or Gtid_list is refused cleanly', () => {
  const text = '0-1-5,1-2-9';
  expectOnlyCleanRefusals([Buffer.from(text)], (bytes) => parseReplicaPosition(bytes.toString()), MalformedGtid);
  const body = new BinlogState(parseReplicaPosition(text).values()).encode(0);
  expectOnlyCleanRefusals([body], (bytes) => BinlogState.decode(bytes), MalformedEvent);
});
