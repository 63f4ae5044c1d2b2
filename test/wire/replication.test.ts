import { expect, test } from 'vitest';
import {
  decodeDumpRequest,
  decodeRegistration,
  encodeDumpRequest,
  encodeRegistration,
} from '../../src/wire/replication.ts';
import { expectOnlyCleanRefusals } from './fuzz.ts';

const request = { file: 'bin.000007', offset: 2 ** 32 - 1, flags: 3, serverId: 2 ** 32 - 2 };
const registration = { serverId: 77, host: 'réplica', port: 65_535 };
const byGtid = Buffer.from(
  ['1e', '0200', '4d000000', '01000000', '62', '0400000001000000', '02000000', 'abcd'].join(''),
  'hex',
);

test.each(['bin.000007', './bin.000007', 'bin.000007\0'])('a dump command may name its file as %j', (file) => {
  expect(decodeDumpRequest(encodeDumpRequest({ ...request, file }))).toEqual(request);
});

test('a dump command with a GTID set has an offset of 64 bits', () => {
  expect(decodeDumpRequest(byGtid)).toEqual({
    flags: 2,
    serverId: 77,
    file: 'b',
    offset: 2 ** 32 + 4,
    gtidSet: Buffer.of(0xab, 0xcd),
  });
});

test('a registration comes back from its bytes', () => {
  expect(decodeRegistration(encodeRegistration(registration))).toEqual(registration);
});

test('damaged commands are refused cleanly', () => {
  expectOnlyCleanRefusals([encodeDumpRequest(request), byGtid], decodeDumpRequest);
  expectOnlyCleanRefusals([encodeRegistration(registration)], decodeRegistration);
});
