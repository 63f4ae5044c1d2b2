import { expect, test } from 'vitest';
import { PendingLogins } from '../../../src/downstream/access/pending-logins.ts';

test('an address that holds every place gives them up to others, down to an equal share', () => {
  const pending = new PendingLogins<string>(4);
  for (const name of ['a1', 'a2', 'a3', 'a4']) expect(pending.enter('a', name)).toBeUndefined();
  expect(pending.enter('a', 'a5')).toBe('a5');
  expect(['b1', 'b2', 'b3'].map((name) => pending.enter('b', name))).toEqual(['a1', 'a2', 'b3']);

  pending.leave('a1');
  expect(pending.enter('b', 'b4')).toBe('b4');
  pending.leave('a3');
  expect(pending.enter('b', 'b5')).toBeUndefined();
});

test('a connection that turns out to come from behind a balancer counts for its own address', () => {
  const pending = new PendingLogins<string>(2);
  for (const name of ['a1', 'a2']) {
    expect([pending.enter('balancer', name), pending.enter('a', name)]).toEqual([undefined, undefined]);
  }
  expect([pending.enter('balancer', 'b1'), pending.enter('b', 'b1')]).toEqual(['a1', undefined]);
});
