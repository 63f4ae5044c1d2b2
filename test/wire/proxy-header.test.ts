import { expect, test } from 'vitest';
import { MalformedPacket } from '../../src/wire/fields.ts';
import { decodeProxyHeader } from '../../src/wire/proxy-header.ts';
import { expectOnlyCleanRefusals } from './fuzz.ts';

const binary = (hex: string) => Buffer.from(`0d0a0d0a000d0a515549540a${hex.replaceAll(' ', '')}`, 'hex');
const V6 = '20010db8000000000000000000000007';

const HEADERS = [
  [Buffer.from('PROXY TCP4 192.0.2.7 192.0.2.1 40000 3307\r\n'), { address: '192.0.2.7', port: 40_000 }],
  [Buffer.from('PROXY TCP6 2001:DB8:0::7 ::1 1 3307\r\n'), { address: '2001:db8::7', port: 1 }],
  [Buffer.from('PROXY UNKNOWN\r\n'), undefined],
  [binary('21 11 000c c0000207 c0000201 9c40 0ceb'), { address: '192.0.2.7', port: 40_000 }],
  [binary(`21 21 0028 ${V6} ${V6} 0001 0ceb 04000100`), { address: '2001:db8::7', port: 1 }],
  [binary('20 00 0000'), undefined],
] as const;

test.each(HEADERS)('header %# gives its peer once whole, and leaves what follows', (header, peer) => {
  for (let cut = 0; cut < header.length; cut++) expect(decodeProxyHeader(header.subarray(0, cut))).toBeUndefined();
  expect(decodeProxyHeader(Buffer.concat([header, Buffer.from('login')]))).toEqual({ length: header.length, peer });
});

test('a login packet is no header', () => {
  expect(decodeProxyHeader(Buffer.of(0x50, 0, 0, 1))).toEqual({ length: 0, peer: undefined });
});

test.each([
  Buffer.from('PROXY TCP4 ::1 ::1 1 2\r\n'),
  Buffer.from('PROXY TCP4 192.0.2.7 192.0.2.1 70000 1\r\n'),
  Buffer.from(`PROXY ${'x'.repeat(200)}`),
  binary('21 11 0004 c0000207'),
  binary('31 11 000c'),
  binary('21 11 ffff'),
])('invalid header %# is refused', (header) => {
  expect(() => decodeProxyHeader(header)).toThrow(MalformedPacket);
});

test('damaged headers are decoded or refused cleanly', () => {
  expectOnlyCleanRefusals(
    HEADERS.map(([header]) => header),
    decodeProxyHeader,
  );
});
