import { expect, test } from 'vitest';
import { parseSourceUrl } from '../../src/client/source-url.ts';
import type { SyncJobOptions } from '../../src/sync/options.ts';
import { checkTopology } from '../../src/sync/topology.ts';

const site = (host: string) => parseSourceUrl(`mysql://u@${host}`);

function job(from: string, to: string, marker: string, more: Partial<SyncJobOptions> = {}): SyncJobOptions {
  const defaults = { ddl: true, onConflict: 'stop', stateDatabase: 'binrelay' } as const;
  return { name: `${from}-${to}`, from: site(from), to: site(to), marker, ...defaults, ...more };
}

const pair = (a: string, b: string, relay = '') => [job(relay + a, b, a + b), job(relay + b, a, a + b)];

test.each([
  ['one way', [job('a', 'b', 'm')]],
  ['one server to itself', [job('a', 'a', 'm')]],
  ['a chain', [...pair('a', 'b'), ...pair('b', 'c'), ...pair('c', 'd')]],
  ['a star through relays', [...pair('a', 'b', 'relay-'), ...pair('a', 'c', 'relay-')]],
  ['a winning site', [job('a', 'b', 'm', { onConflict: 'source' }), job('b', 'a', 'm', { onConflict: 'target' })]],
])('accepts %s', (_, jobs) => {
  expect(() => checkTopology(jobs)).not.toThrow();
});

test.each([
  ['no jobs', [], /no jobs/],
  ['a ring of pairs', [...pair('a', 'b'), ...pair('b', 'c'), ...pair('c', 'a')], /cycle/],
  ['a ring behind relays', [...pair('a', 'b', 'r1'), ...pair('b', 'c', 'r2'), ...pair('c', 'a', 'r3')], /cycle/],
  ['a one-way ring', [job('a', 'b', 'x'), job('b', 'c', 'y'), job('c', 'a', 'z')], /cycle/],
  ['two directions with different markers', [job('a', 'b', 'x'), job('B', 'A', 'y')], /same marker/],
  ['one marker for two pairs', [job('a', 'b', 'm'), job('a', 'c', 'm')], /own marker/],
  [
    'one marker along a chain',
    [job('a', 'b', 'm'), job('b', 'c', 'm', { copyFrom: site('b') }), job('c', 'd', 'm')],
    /own marker/,
  ],
  ['two winners', pair('a', 'b').map((each) => ({ ...each, onConflict: 'source' as const })), /needs "target"/],
  ['newest without a column', [job('a', 'b', 'm', { onConflict: 'newest' })], /newest_column/],
  ['two jobs of one name', [job('a', 'b', 'x'), job('c', 'd', 'y', { name: 'a-b' })], /named a-b/],
])('refuses %s', (_, jobs, message) => {
  expect(() => checkTopology(jobs)).toThrow(message);
});
