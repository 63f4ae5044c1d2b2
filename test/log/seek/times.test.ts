import { expect, test } from 'vitest';
import { formatMoment, parseMoment, parseZone } from '../../../src/log/seek/times.ts';

const NOW = Date.parse('2027-01-31T14:15:00Z');

function read(text: string, zoneName = 'Europe/Berlin') {
  const { milliseconds, zone } = parseMoment(text, parseZone(zoneName), NOW);
  return { utc: new Date(milliseconds).toISOString(), shown: formatMoment(milliseconds, zone), zone: zone.name };
}

test.each([
  '2027-01-31T14:05:00Z',
  '2027-01-31t14:05z',
  '2027-01-31T16:05:00+02:00',
  '2027-01-31T09:05:00-0500',
  '20270131T140500Z',
  '2027-01-31T19:35+05:30',
  '2027-01-31 15:05:00',
  '2027-01-31 15:05',
  '2027-1-31 3:05 pm',
  '2027/01/31 15:05:00',
  '2027.01.31, 15:05',
  '20270131150500',
  '2027-01-31 14:05:00 UTC',
  '2027-01-31 16:05 +02',
  '2027-01-31 09:05 America/New_York',
  '#270131 15:05:00',
  'Sun, 31 Jan 2027 14:05:00 GMT',
  'Sun, 31 Jan 2027 15:05:00 +0100',
  'Sun Jan 31 14:05:00 UTC 2027',
  'Sun Jan 31 02:05:00 PM UTC 2027',
  '31-JAN-2027 15:05',
  'January 31, 2027, 3:05 PM',
  '\ufeff 2027-01-31\u00a0 15:05:00\r\n',
  "'2027-01-31 15:05:00'",
  '2027-01-31 15:05:00.000000',
  '1801404300',
  '@1801404300',
  '1801404300.0',
  '10m ago',
  '10 Minutes Ago',
  '9 min 60s ago',
  '0h10m ago',
])('%j is the same moment as the others', (text) => {
  expect(read(text).utc).toBe('2027-01-31T14:05:00.000Z');
});

test('the zone that was used is part of the answer', () => {
  expect(read('2027-07-01')).toMatchObject({ shown: '2027-07-01T00:00:00+02:00', zone: 'Europe/Berlin' });
  expect(read('20270701', '-03:00')).toMatchObject({ shown: '2027-07-01T00:00:00-03:00', zone: 'UTC-3' });
  expect(read('2027-07-01 10:00:00,1239 utc')).toMatchObject({ shown: '2027-07-01T10:00:00.123Z', zone: 'UTC' });
  expect(read('now', 'Z').shown).toBe('2027-01-31T14:15:00Z');
});

test.each([
  ['01/02/2027 10:00', /day or the month first/],
  ['2027-02-30', /not on the calendar/],
  ['2027-01-31 25:00', /not on the calendar/],
  ['2027-03-28 02:30', /did not exist in Europe\/Berlin/],
  ['2027-10-31 02:30', /twice.*\+02:00 or \+01:00/],
  ['2027-01-31 10:00 IST', /no definite time zone/],
  ['2027-01-31 10:00 +25:00', /no definite time zone/],
  ['2027-01-31T10:00:00 02:00', /no definite time zone/],
  ['1801404300000', /milliseconds/],
  ['46418.586', /too small/],
  ['31012027', /too small/],
  ['31 Foo 2027', /not a time/],
  ['14:05', /not a time with a date/],
  ['10 parsecs ago', /not a time/],
  ['', /not a time/],
  ['1'.repeat(200), /longer than/],
])('%j is refused with its cause', (text, cause) => {
  expect(() => read(text)).toThrow(cause);
});
