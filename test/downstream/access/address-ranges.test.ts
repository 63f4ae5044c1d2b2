import { expect, test } from 'vitest';
import { AddressRanges } from '../../../src/downstream/access/address-ranges.ts';

test.each([
  ['10.1.2.3', '10.1.2.3', '10.1.2.30'],
  [' 10.1.0.0/16 ', '10.1.255.1', '10.2.0.1'],
  ['10.1.0.0/255.255.254.0', '10.1.1.9', '10.1.2.9'],
  ['10.1.%', '10.1.7.7', '10.10.7.7'],
  ['10.%.%.%', '10.9.9.9', '11.0.0.0'],
  ['FD00::/8', 'fd12::1', 'fe80::1'],
  ['LocalHost', '::1', '10.0.0.1'],
  ['%', '2001:db8::1', ''],
])('%j holds %s and not %j', (range, inside, outside) => {
  const ranges = new AddressRanges([range]);
  expect([ranges.has(inside), ranges.has(outside)]).toEqual([true, false]);
});

test.each(['', 'db1.example', '10.1.2', '10.0.0.0/', '10.0.0.0/33', '10.0.0.0/255.0.255.0', '10.1%', '300.%'])(
  '%j is refused',
  (range) => {
    expect(() => new AddressRanges([range])).toThrow(/is not an address range/);
  },
);
