import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeAddress, parseSourceUrl } from '../../src/client/source-url.ts';

test('a plain URL prefers TLS on port 3306', () => {
  expect(parseSourceUrl('mysql://repl:secret@db1')).toEqual({
    host: 'db1',
    port: 3306,
    user: 'repl',
    password: 'secret',
    sslMode: 'preferred',
  });
});

test.each([
  [' MySQL://repl:p@ss@db1:3307/\r\n', { password: 'p@ss', host: 'db1', port: 3307 }],
  ['mariadb://repl%233:a:b@[::1]:1/shop', { user: 'repl#3', password: 'a:b', host: '::1', database: 'shop' }],
  ['mysql://u@h?ssl-mode=VERIFY_IDENTITY', { sslMode: 'verify_identity', password: '' }],
  ['mysql://u@h?sslMode=verify-ca&ssl_ca=/a+b/ca.pem', { sslMode: 'verify_ca', sslCa: '/a+b/ca.pem' }],
  ['mysql://u@h?ssl-ca=ca.pem', { sslMode: 'verify_ca' }],
  ['mysql://u@h?ssl-cert=c&ssl-key=k', { sslMode: 'required' }],
  ['mysql://u@h?ssl-verify-server-cert', { sslMode: 'required', sslVerifyServerCert: true }],
  ['mysql://u@h?ssl-verify-server-cert=ON&ssl-ca=ca.pem', { sslMode: 'verify_identity' }],
])('%j is understood', (url, address) => {
  expect(parseSourceUrl(url)).toMatchObject(address);
});

test.each([
  ['db1:3306', /must begin with mysql:\/\//],
  ['mysql://db1', /names no user/],
  ['mysql://u:p@db1:99999', /no valid host and port/],
  ['mysql://u:100%@db1', /% that begins no escape/],
  ['mysql://u@h?ssl-mod=required', /unknown option "ssl-mod"/],
  ['mysql://u@h?ssl-mode=yes', /unknown ssl-mode "yes"/],
  ['mysql://u@h?ssl-mode=required&ssl-mode=disabled', /twice/],
  ['mysql://u@h?ssl-mode=verify_ca', /no ssl-ca/],
  ['mysql://u@h?ssl-mode=required&ssl-ca=ca.pem', /would not check/],
  ['mysql://u@h?ssl-mode=disabled&ssl-ca=ca.pem', /remove one/],
  ['mysql://u@h?ssl-cert=c', /together/],
])('%j is refused with its cause', (url, message) => {
  expect(() => parseSourceUrl(url)).toThrow(message);
});

test('any escaped password comes through, and is not in the description', () => {
  const check = fc.property(fc.string({ unit: 'grapheme' }), (password) => {
    const address = parseSourceUrl(`mysql://repl:${encodeURIComponent(password)}@[::1]`);
    expect(address.password).toBe(password);
    expect(describeAddress(address)).toBe('repl@[::1]:3306');
  });
  fc.assert(check, { seed: 1 });
});

test('an unescaped password is either taken as typed or refused without being shown', () => {
  const passwords = fc
    .array(fc.constantFrom(...'@/?#:=&% 1'.split(''), 'SECRET'), { maxLength: 8 })
    .map((parts) => parts.join(''));
  const check = fc.property(passwords, (password) => {
    fc.pre(!password.includes('%11'));
    let address;
    try {
      address = parseSourceUrl(`mysql://repl:${password}@db1:3307`);
    } catch (error) {
      expect(error).toMatchObject({ code: 'SOURCE_URL_INVALID', message: expect.not.stringMatching(/secret/i) });
      return;
    }
    expect(address).toMatchObject({ user: 'repl', password, host: 'db1', port: 3307 });
  });
  fc.assert(check, { seed: 1, numRuns: 3000 });
});
