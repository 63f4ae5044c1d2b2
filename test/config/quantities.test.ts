import { expect, test } from 'vitest';
import { parseEndpoint } from '../../src/config/endpoint.ts';
import { parseDuration, parseInteger, parseRate, parseSize } from '../../src/config/quantities.ts';

test.each([
  ['500GB', 500e9],
  [' 500 gb ', 500e9],
  ['500\u00a0GB', 500e9],
  ['1.5 TB', 1.5e12],
  ['128MiB', 128 * 2 ** 20],
  ['128M', 128 * 2 ** 20],
  ['10Gi', 10 * 2 ** 30],
  ['512 bytes', 512],
  ['1_048_576', 2 ** 20],
  ['1,048,576', 2 ** 20],
  ['1 500 MB', 1.5e9],
])('the size %j is %d bytes', (text, bytes) => {
  expect(parseSize(text)).toBe(bytes);
});

test.each([
  ['7d', 7 * 86_400_000],
  ['7 Days', 7 * 86_400_000],
  ['2w', 14 * 86_400_000],
  ['1h30m', 5_400_000],
  ['1 hour, 30 min', 5_400_000],
  ['1.5H', 5_400_000],
  ['250ms', 250],
])('the duration %j is %d ms', (text, milliseconds) => {
  expect(parseDuration(text)).toBe(milliseconds);
});

test.each([
  ['20MB/s', 20e6],
  ['20 MBps', 20e6],
  ['20MB', 20e6],
  ['100Mbit/s', 12.5e6],
  ['100 Mbps', 12.5e6],
])('the rate %j is %d bytes a second', (text, rate) => {
  expect(parseRate(text)).toBe(rate);
});

test.each([
  ['500', parseSize, 'has no unit'],
  ['1,500GB', parseSize, 'two ways'],
  ['-5GB', parseSize, 'not a size'],
  ['7', parseDuration, 'has no unit'],
  ['6M', parseDuration, 'minutes or months'],
  ['1 month', parseDuration, 'not a duration'],
  ['7d soon', parseDuration, 'not a duration'],
  ['', parseDuration, 'not a duration'],
  ['100Mb/s', parseRate, 'bits or bytes'],
  ['1.5', (text: string) => parseInteger(text, 1, 9), 'whole number'],
  ['10', (text: string) => parseInteger(text, 1, 9), 'from 1 to 9'],
  ['db:70000', (text: string) => parseEndpoint(text, 1), 'not an address'],
])('%j is refused, not guessed at', (text, parse, cause) => {
  expect(() => parse(text)).toThrow(cause);
});

test.each([
  ['10.0.0.1:4000', '10.0.0.1', 4000],
  ['relay.example', 'relay.example', 3307],
  ['4000', '127.0.0.1', 4000],
  [':4000', '0.0.0.0', 4000],
  ['[::1]:0', '::1', 0],
])('the address %j is host %s, port %d', (text, host, port) => {
  expect(parseEndpoint(text, 3307)).toEqual({ host, port });
});
