import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CACHING_SHA2_PASSWORD, createNonce, NATIVE_PASSWORD, verifyToken } from '../../src/wire/auth.ts';
import { Capability, decodeGreeting, decodeLogin, encodeGreeting } from '../../src/wire/handshake.ts';
import { expectOnlyCleanRefusals } from './fuzz.ts';

const OFFERED = Object.values(Capability).reduce<number>((all, capability) => all | capability, 0);
const NONCE = Buffer.from('abcdefghij0123456789');

// What the command-line clients of MariaDB 10.11 and MySQL 8.4 answer to NONCE, run with `-urepl -psecret shop`.
const MARIADB_LOGIN = Buffer.from(
  '8ca2bf00000010000800000000000000000000000000000000000000000000007265706c001499db25ccb2a625f0e7cf4ce2e895ef96' +
    '09dfe5e473686f70006d7973716c5f6e61746976655f70617373776f7264007f035f6f73054c696e75780c5f636c69656e745f6e616d' +
    '650a6c69626d617269616462045f7069640531383033320f5f636c69656e745f76657273696f6e06332e332e3230095f706c6174666f' +
    '726d067838365f36340c70726f6772616d5f6e616d65056d7973716c0c5f7365727665725f686f7374093132372e302e302e31',
  'hex',
);
const MYSQL_LOGIN = Buffer.from(
  '8da2bf19000000010800000000000000000000000000000000000000000000007265706c0020bd7d89fc1c297010da753d08822e9e48' +
    'd3eafbb6e68e1f9b403be12dc5687a4073686f700063616368696e675f736861325f70617373776f72640072045f7069640531383033' +
    '33095f706c6174666f726d067838365f3634035f6f73054c696e75780c5f636c69656e745f6e616d65086c69626d7973716c076f735f' +
    '7573657204726f6f740f5f636c69656e745f76657273696f6e05382e342e320c70726f6772616d5f6e616d65056d7973716c',
  'hex',
);

test.each([
  [NATIVE_PASSWORD, MARIADB_LOGIN],
  [CACHING_SHA2_PASSWORD, MYSQL_LOGIN],
] as const)("a real client's %s login is decoded, and fits only its password and nonce", (authPlugin, payload) => {
  const login = decodeLogin(payload, OFFERED);
  expect(login).toMatchObject({ user: 'repl', database: 'shop', authPlugin, program: 'mysql' });
  const token = login.authResponse;
  expect(verifyToken(authPlugin, 'secret', NONCE, token)).toBe(true);
  expect(verifyToken(authPlugin, 'Secret', NONCE, token)).toBe(false);
  expect(verifyToken(authPlugin, '', NONCE, token)).toBe(false);
  expect(verifyToken(authPlugin, 'secret', createNonce(), token)).toBe(false);
  for (let length = 0; length < token.length; length++) {
    expect(verifyToken(authPlugin, 'secret', NONCE, token.subarray(0, length))).toBe(false);
  }
});

test('a greeting decodes to what was encoded', () => {
  const word = fc.nat(2 ** 32 - 1);
  const greetings = fc.record({
    version: fc.string(),
    connectionId: word,
    capabilities: word,
    authPlugin: fc.string(),
  });
  const check = fc.property(greetings, (fields) => {
    const greeting = { ...fields, nonce: NONCE };
    expect(decodeGreeting(encodeGreeting(greeting))).toMatchObject(greeting);
  });
  fc.assert(check, { seed: 1 });
});

test('damaged logins and greetings are decoded or refused cleanly', () => {
  expectOnlyCleanRefusals([MARIADB_LOGIN, MYSQL_LOGIN], (payload) => decodeLogin(payload, OFFERED));
  const greeting = {
    version: '8.4.2',
    connectionId: 1,
    nonce: NONCE,
    capabilities: OFFERED,
    authPlugin: NATIVE_PASSWORD,
  };
  expectOnlyCleanRefusals([encodeGreeting(greeting)], decodeGreeting);
});
