import { once } from 'node:events';
import { chmodSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { generate } from 'selfsigned';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { AdminClient } from '../../src/admin/client.ts';
import { operation } from '../../src/admin/operation.ts';
import { RecentErrors } from '../../src/admin/recent-errors.ts';
import { tokenPath } from '../../src/admin/token.ts';
import { scratchDirectory } from '../support/cleanup.ts';
import { serveAdmin } from './fixtures.ts';

const token = 'the-token';
const authorization = `Bearer ${token}`;

/** Unlike fetch, this sends any header. */
async function ask({ port }: { port: number }, line: string, headers = {}, body?: string) {
  const [method, path] = line.split(' ');
  const [response] = await once(
    request({ host: '127.0.0.1', port, method, path, headers, agent: false }).end(body),
    'response',
  );
  return { status: response.statusCode, body: await text(response) };
}
const statusOf = async (...args: Parameters<typeof ask>) => (await ask(...args)).status;

describe('the token', () => {
  test('is made at first start, kept, and private to the owner', async () => {
    const dataDir = scratchDirectory();
    const path = tokenPath(dataDir);
    await serveAdmin({ dataDir });
    const made = readFileSync(path, 'utf8');
    expect(made).toMatch(/^[0-9a-f]{64}\n$/);
    expect(statSync(path).mode & 0o777).toBe(0o600);

    chmodSync(path, 0o644);
    await serveAdmin({ dataDir });
    expect(readFileSync(path, 'utf8')).toBe(made);
    expect(statSync(path).mode & 0o777).toBe(0o600);
  });

  test.each([
    ['\ufeffmine\r\n', 'Bearer mine', 200],
    ['', 'Bearer ', 401],
  ])('in a file holding %j answers %j with %i', async (content, header, status) => {
    const dataDir = scratchDirectory();
    writeFileSync(tokenPath(dataDir), content);
    const admin = await serveAdmin({ dataDir, actions: { purge: async () => ({}) } });
    expect(await statusOf(admin, 'POST /api/purge', { authorization: header })).toBe(status);
  });

  test('is needed for a change, also on loopback', async () => {
    const purge = vi.fn(async () => ({ purged: 1 }));
    const admin = await serveAdmin({ token, actions: { purge } });
    expect(await statusOf(admin, 'POST /api/purge')).toBe(401);
    expect(await statusOf(admin, 'POST /api/purge', { authorization: 'Bearer another' })).toBe(401);
    expect(await statusOf(admin, 'GET /api/purge', { authorization })).toBe(404);
    expect(purge).not.toHaveBeenCalled();
    expect(await new AdminClient({ url: admin.url, token }).act('purge')).toEqual({ purged: 1 });
  });

  test('is needed for reading off loopback, but not for the probes or the empty page', async () => {
    const admin = await serveAdmin({
      token,
      listen: { host: '0.0.0.0', port: 0 },
      queries: { seek: async () => ({}) },
    });
    for (const path of ['/metrics', '/api/status', '/api/seek']) {
      expect(await statusOf(admin, `GET ${path}`), path).toBe(401);
      expect(await statusOf(admin, `GET ${path}`, { authorization }), path).toBe(200);
    }
    for (const path of ['/healthz', '/readyz', '/', '/main.js'])
      expect(await statusOf(admin, `GET ${path}`), path).toBe(200);
  });
});

test.each([
  [{}, 200],
  [{ host: 'LOCALHOST:9307' }, 200],
  [{ host: '[::1]:9307' }, 200],
  [{ 'sec-fetch-site': 'same-origin' }, 200],
  [{ host: 'localhost:9307', origin: 'http://localhost:9307' }, 200],
  [{ 'sec-fetch-site': 'cross-site' }, 403],
  [{ 'sec-fetch-site': 'same-site' }, 403],
  [{ origin: 'http://elsewhere.test' }, 403],
  [{ origin: 'null' }, 403],
  [{ host: 'rebound.test:9307', 'sec-fetch-site': 'same-origin' }, 401],
  [{ host: 'localhost.rebound.test' }, 401],
  [{ host: '127.0.0.1.rebound.test' }, 401],
  [{ host: 'relay.test', authorization }, 200],
])('on loopback, reading with the headers %j gives %i', async (headers, status) => {
  expect(await statusOf(await serveAdmin({ token }), 'GET /api/status', headers)).toBe(status);
});

test('/readyz follows the process, and only the status gives the reason', async () => {
  let reason: string | undefined = 'db1 has never been reached';
  const admin = await serveAdmin({ whyNotReady: () => reason });
  expect(await ask(admin, 'GET /readyz')).toEqual({ status: 503, body: expect.not.stringContaining('db1') });
  expect(await statusOf(admin, 'GET /healthz')).toBe(200);
  expect(await new AdminClient(admin).status()).toMatchObject({ notReady: reason, role: 'relay', version: '1.2.3' });
  reason = undefined;
  expect(await statusOf(admin, 'GET /readyz')).toBe(200);
});

test('bad input and refusals reach the caller with a code and a cause', async () => {
  const purge = operation(z.strictObject({ to: z.string() }), ({ to }) => {
    throw to === 'bug' ? new TypeError('a bug') : Object.assign(new Error(`No file ${to}.`), { code: 'NO_FILE' });
  });
  const admin = await serveAdmin({ token, actions: { purge } });
  const client = new AdminClient({ url: admin.url, token });
  await expect(client.act('purge', { to: 1 })).rejects.toMatchObject({
    code: 'BAD_REQUEST',
    message: expect.stringMatching(/^to: /),
  });
  await expect(client.act('purge', { to: 'bin.9' })).rejects.toMatchObject({
    code: 'NO_FILE',
    message: 'No file bin.9.',
  });
  await expect(client.act('purge', { to: 'bug' })).rejects.toMatchObject({ code: 'INTERNAL_ERROR' });
  await expect(client.query('nothing')).rejects.toMatchObject({ code: 'NOT_FOUND' });

  const json = { authorization, 'content-type': 'application/json' };
  expect(await statusOf(admin, 'POST /api/purge', json, '{"to":')).toBe(400);
  expect(await statusOf(admin, 'POST /api/purge', { ...json, 'content-length': 2 << 20 }, '{')).toBe(413);
  // What curl -d sends unless it is told otherwise.
  const form = { authorization, 'content-type': 'application/x-www-form-urlencoded' };
  expect(await ask(admin, 'POST /api/purge', form, '{"to":"bin.9"}')).toEqual({
    status: 422,
    body: expect.stringContaining('No file bin.9.'),
  });
});

test('a port in use, and one that is closed, each give one line', async () => {
  const admin = await serveAdmin();
  await expect(serveAdmin({ listen: { host: '127.0.0.1', port: admin.port } })).rejects.toThrow(
    `Cannot open the admin port 127.0.0.1:${admin.port}: the port is in use. Choose another with --admin.`,
  );
  await admin.close();
  await expect(new AdminClient(admin).status()).rejects.toThrow(/nothing listens there/);
});

test('TLS serves the given certificate, and a reload replaces it unless it is unusable', async () => {
  const makePair = async () => {
    const extensions = [{ name: 'subjectAltName' as const, altNames: [{ type: 7 as const, ip: '127.0.0.1' }] }];
    const pems = await generate([{ name: 'commonName', value: 'admin' }], {
      keyType: 'ec',
      algorithm: 'sha256',
      extensions,
    });
    return { cert: pems.cert, key: pems.private };
  };
  const [first, second] = [await makePair(), await makePair()];
  const admin = await serveAdmin({ tls: first });
  const trusting = ({ cert }: typeof first) => new AdminClient({ url: admin.url, ca: cert }).status();
  await expect(trusting(second)).rejects.toThrow(/certificate is not trusted/);
  await expect(new AdminClient({ url: admin.url.replace('https', 'http') }).status()).rejects.toThrow(/https:\/\//);

  expect(() => admin.reloadTls({ cert: second.cert, key: first.key })).toThrow(/matching pair/);
  expect((await trusting(first)).role).toBe('relay');
  admin.reloadTls(second);
  expect((await trusting(second)).role).toBe('relay');
});

test('the last errors are few, newest first, and a repeated one is counted', () => {
  const errors = new RecentErrors();
  const log = (level: string, msg: string) => errors.write(JSON.stringify({ level, msg }));
  for (let index = 0; index < 100; index++) log('warn', `warning ${index}`);
  for (let index = 0; index < 100; index++) log('error', 'the source is down');
  log('info', 'all is well');
  expect(errors.list()).toHaveLength(20);
  expect(errors.list().slice(0, 2)).toMatchObject([
    { level: 'error', message: 'the source is down', count: 100 },
    { level: 'warning', message: 'warning 99', count: 1 },
  ]);
});
