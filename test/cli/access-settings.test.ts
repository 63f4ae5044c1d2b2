import { expect, test } from 'vitest';
import { accessSettings } from '../../src/cli/access-settings.ts';
import { loadConfig } from '../../src/config/load.ts';

const accountsFor = (...urls: string[]) => accessSettings(loadConfig({ flags: { 'source.url': urls } })).accounts;

test("with no account, each source's login is one, without admin rights", () => {
  expect(accountsFor('mysql://a:1@one', 'mysql://a:1@two', 'mysql://b:2@three')).toEqual([
    { user: 'a', password: '1', likeSource: true },
    { user: 'b', password: '2', likeSource: true },
  ]);
});

test('a source login without a password is not opened to the network', () => {
  expect(accountsFor('mysql://root@db')).toEqual([
    { user: 'root', password: '', likeSource: true, hosts: ['localhost'] },
  ]);
});
