import { createHash } from 'node:crypto';
import { once, setMaxListeners } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { AwsV4Signer } from 'aws4fetch';
import { XMLParser } from 'fast-xml-parser';
import { ArchiveError } from '../errors.ts';

export interface S3Settings {
  /** The bucket's address, ending in a slash. No request goes anywhere else: redirects are not followed. */
  bucketUrl: URL;
  region: string;
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string | undefined;
  /** A request fails after this long without a byte. */
  idleTimeoutMs?: number;
  firstRetryMs?: number;
}

export interface S3Request {
  method: 'GET' | 'PUT' | 'POST' | 'DELETE';
  key?: string;
  query?: Record<string, string | undefined>;
  headers?: Record<string, string>;
  body?: Buffer;
  /** Takes an answer of exactly its length. */
  into?: Buffer | undefined;
  /** S3 error codes that are an answer and not a failure. */
  expected?: string[];
}

export interface S3Response {
  status: number;
  etag: string | undefined;
  body: Buffer;
  error?: { Code: string; Message?: string };
}

const ATTEMPTS = 5;
const MAX_RESPONSE_BYTES = 128 * 2 ** 20;
const PASSING_ERRORS = new Set([
  'SlowDown',
  'InternalError',
  'RequestTimeout',
  'ConditionalRequestConflict',
  'OperationAborted',
  'XAmzContentSHA256Mismatch',
  'BadDigest',
]);

const parser = new XMLParser({
  parseTagValue: false,
  htmlEntities: true,
  isArray: (name) => name === 'Contents' || name === 'Upload',
});

export function parseXml<T>(body: Buffer, root: string): T {
  const element = (parser.parse(body) as Record<string, T | undefined>)[root];
  if (element) return element;
  throw new ArchiveError('ARCHIVE_REFUSED', `The archive's endpoint sent no ${root}: is it an S3 server?`);
}

/** Signed requests to one bucket, retried with back-off. On node:http, which moves bytes far faster than fetch. */
export class S3Client {
  readonly #settings: S3Settings;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #signingKeys = new Map<string, ArrayBuffer>();
  readonly #closed = new AbortController();

  constructor(settings: S3Settings) {
    this.#settings = settings;
    this.#transport = settings.bucketUrl.protocol === 'https:' ? https : http;
    this.#agent = new this.#transport.Agent({ keepAlive: true, maxSockets: 64 });
    setMaxListeners(0, this.#closed.signal);
  }

  async send(request: S3Request): Promise<S3Response> {
    const { bucketUrl, firstRetryMs = 100 } = this.#settings;
    const { signal } = this.#closed;
    for (let attempt = 1; ; attempt++) {
      const response = await this.#exchange(request).catch((error: NodeJS.ErrnoException) => error);
      const failed = response instanceof Error;
      if (!failed && (!response.error || request.expected?.includes(response.error.Code))) return response;
      const cause = failed ? response.message || response.code : describe(response);
      const what = `${request.method} ${bucketUrl.href}${request.key ?? ''}`;
      if (!failed && !isPassing(response)) {
        const remedy = 'Check the bucket, its policy and the AWS_* variables.';
        throw new ArchiveError('ARCHIVE_REFUSED', `The archive refused ${what}: ${cause}. ${remedy}`);
      }
      if (attempt === ATTEMPTS || signal.aborted) {
        throw new ArchiveError('ARCHIVE_UNAVAILABLE', `The archive is unavailable: ${what} failed with ${cause}.`);
      }
      await sleep(firstRetryMs * 2 ** (attempt - 1) * (0.5 + Math.random()), undefined, { signal }).catch(() => {});
    }
  }

  close(): void {
    this.#closed.abort();
    this.#agent.destroy();
  }

  async #exchange(request: S3Request): Promise<S3Response> {
    const { url, headers } = await this.#sign(request);
    const { idleTimeoutMs: timeout = 20_000 } = this.#settings;
    const { method, body: sent } = request;
    const outgoing = this.#transport.request(url, {
      method,
      headers,
      timeout,
      agent: this.#agent,
      signal: this.#closed.signal,
    });
    outgoing.on('timeout', () => outgoing.destroy(new Error(`no answer for ${timeout / 1000} s`)));
    // After the response has begun, a failure is reported by its stream.
    outgoing.on('error', () => {});
    const [incoming] = (await once(outgoing.end(sent), 'response')) as [IncomingMessage];
    const body = await readBody(incoming, request.into);
    const response = { status: incoming.statusCode ?? 0, etag: incoming.headers.etag, body };
    // Completing a multipart upload can fail after "200 OK" has been sent.
    if (response.status < 300 && method !== 'POST') return response;
    const { Error: error } = parser.parse(response.body.subarray(0, 8192)) as { Error?: S3Response['error'] };
    if (error?.Code) return { ...response, error };
    return response.status < 300 ? response : { ...response, error: { Code: incoming.statusMessage ?? '' } };
  }

  async #sign({
    method,
    key = '',
    query = {},
    headers,
    body,
  }: S3Request): Promise<{ url: URL; headers: Record<string, string> }> {
    const { bucketUrl, region, accessKeyId, secretAccessKey, sessionToken } = this.#settings;
    const url = new URL(bucketUrl.href + key.split('/').map(encodeURIComponent).join('/'));
    url.search = Object.entries(query)
      .flatMap(([name, value]) => (value === undefined ? [] : `${name}=${encodeURIComponent(value)}`))
      .join('&');
    const signed = await new AwsV4Signer({
      method,
      url: url.href,
      headers: { ...headers, ...(await digests(body)) },
      service: 's3',
      region,
      accessKeyId,
      secretAccessKey,
      sessionToken,
      cache: this.#signingKeys,
    }).sign();
    return { url, headers: Object.fromEntries(signed.headers) };
  }
}

async function readBody(incoming: IncomingMessage, into: Buffer | undefined): Promise<Buffer> {
  const target = Number(incoming.headers['content-length']) === into?.length ? into : undefined;
  const chunks: Buffer[] = [];
  let length = 0;
  incoming.on('data', (chunk: Buffer) => {
    if (target) chunk.copy(target, length);
    else chunks.push(chunk);
    length += chunk.length;
    if (length > MAX_RESPONSE_BYTES) incoming.destroy(new Error(`an answer of more than ${MAX_RESPONSE_BYTES} bytes`));
  });
  await finished(incoming);
  return target ?? Buffer.concat(chunks);
}

/** The store rejects a body that changed on the way. Buckets with Object Lock demand the MD5. */
async function digests(body: Buffer | undefined): Promise<Record<string, string>> {
  if (!body) return {};
  const hash = createHash('md5');
  for (let start = 0; start < body.length; start += 2 ** 18) {
    hash.update(body.subarray(start, start + 2 ** 18));
    await new Promise(setImmediate);
  }
  return { 'content-md5': hash.digest('base64') };
}

function isPassing({ status, error }: S3Response): boolean {
  return (status >= 500 && status !== 501) || status === 429 || status === 408 || PASSING_ERRORS.has(error?.Code ?? '');
}

function describe({ status, error }: S3Response): string {
  const detail = error?.Message ? ` (${String(error.Message).replace(/\s+/g, ' ').slice(0, 200)})` : '';
  return `${status} ${error?.Code}${detail}`;
}
