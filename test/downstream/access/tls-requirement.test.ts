import { expect, test } from 'vitest';
import { oneLineName, shortfall } from '../../../src/downstream/access/tls-requirement.ts';

test('a name is spelt as OpenSSL spells it for the servers', () => {
  expect(oneLineName('C=DE\nO=Zoë\\, A/B \\+ Co\nOU=x + OU=y')).toBe('/C=DE/O=Zo\\xC3\\xAB, A\\/B \\+ Co/OU=x+OU=y');
});

test.each([
  ["CIPHER 'A'", undefined],
  ["CIPHER 'B'", 'tls_required'],
  ["X509 CIPHER 'A'", 'certificate'],
  ["ISSUER '/CN=ca' CIPHER 'A'", 'certificate'],
])('cipher A with no certificate, against %s', (clause, reason) => {
  expect(shortfall(clause, { CIPHER: 'A', certificate: undefined })?.reason).toBe(reason);
});
