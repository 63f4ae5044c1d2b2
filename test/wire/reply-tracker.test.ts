import { expect, test } from 'vitest';
import { Command, encodePackets, MAX_PAYLOAD_LENGTH } from '../../src/wire/packets.ts';
import { encodeColumns, encodeEof, encodeError, encodeOk, encodeRow, ServerStatus } from '../../src/wire/replies.ts';
import { ReplyTracker } from '../../src/wire/reply-tracker.ts';
import { expectOnlyCleanRefusals } from './fuzz.ts';

const columns = encodeColumns([{ name: 'a' }, { name: 'b' }]);
const definitions = columns.slice(1);
// The first begins with the OK marker, and the second is longer than the part of a packet that is looked at.
const rows = [encodeRow(['', null]), encodeRow(['x'.repeat(1500), 1])];
const error = encodeError({ errno: 1317, sqlState: '70100', message: 'Query execution was interrupted' });
const prepared = (columnCount: number, parameters: number) =>
  Buffer.of(0, 1, 0, 0, 0, columnCount, 0, parameters, 0, 0, 0, 0);

const REPLIES: [string, number, Buffer[]][] = [
  ['an OK', Command.QUERY, [encodeOk({ info: 'Rows matched: 1' })]],
  ['an error', Command.QUERY, [error]],
  ['no rows', Command.QUERY, [...columns, encodeEof()]],
  ['rows', Command.QUERY, [...columns, ...rows, encodeEof()]],
  ['rows cut off by an error', Command.QUERY, [...columns, ...rows, error]],
  ['two results', Command.QUERY, [...columns, ...rows, encodeEof(ServerStatus.MORE_RESULTS), encodeOk()]],
  ['a prepare without definitions', Command.STMT_PREPARE, [prepared(0, 0)]],
  ['a prepare with parameters', Command.STMT_PREPARE, [prepared(0, 2), ...definitions]],
  ['a prepare with both', Command.STMT_PREPARE, [prepared(2, 2), ...definitions, ...definitions]],
  ['an opened cursor', Command.STMT_EXECUTE, encodeColumns([{ name: 'a' }], ServerStatus.CURSOR_EXISTS)],
  ['a fetch', Command.STMT_FETCH, [...rows, encodeEof(ServerStatus.CURSOR_EXISTS)]],
];

test.each(REPLIES)('%s ends at its last byte, wherever it is split', (_, command, payloads) => {
  const wire = encodePackets(payloads, 1);
  const misjudged: number[] = [];
  for (let cut = 0; cut < wire.length; cut++) {
    const tracker = new ReplyTracker(command);
    tracker.push(wire.subarray(0, cut));
    const early = tracker.done;
    tracker.push(wire.subarray(cut));
    if (early || !tracker.done || (tracker.error !== undefined) !== payloads.includes(error)) misjudged.push(cut);
  }
  expect(misjudged).toEqual([]);
});

test.each([0, 5])('the last %i bytes of a row of over 16 MiB are not taken for a packet', (tail) => {
  const tracker = new ReplyTracker(Command.QUERY);
  tracker.push(encodePackets([...columns, Buffer.alloc(MAX_PAYLOAD_LENGTH + tail, 0xfe)], 1));
  expect(tracker.done).toBe(false);
  tracker.push(encodePackets([encodeEof()], 7));
  expect(tracker.done).toBe(true);
});

test('damaged replies are followed or refused cleanly', () => {
  const samples = REPLIES.map(([, , payloads]) => encodePackets(payloads, 1));
  expectOnlyCleanRefusals(samples, (wire) => {
    for (const command of [Command.QUERY, Command.STMT_PREPARE]) new ReplyTracker(command).push(wire);
  });
});
