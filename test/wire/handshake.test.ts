import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CACHING_SHA2_PASSWORD, createNonce, NATIVE_PASSWORD, verifyToken } from '../../src/wire/auth.ts';
import { Capability, decodeGreeting, decodeLogin, encodeGreeting } from '../../src/wire/handshake.ts';
import { expectOnlyCleanRefusals } from './fuzz.ts';
import { MARIADB_LOGIN, MYSQL_LOGIN, NONCE } from './real-logins.ts';

const OFFERED = Object.values(Capability).reduce<number>((all, capability) => all | capability, 0);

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
