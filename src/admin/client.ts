import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { AdminError, type Refusal, RequestRefused } from './errors.ts';
import type { Status } from './status.ts';

export interface AdminClientOptions {
  /** Such as http://127.0.0.1:9307. */
  url: string;
  token?: string;
  /** PEM certificates to trust in place of the system's. */
  ca?: string;
}

/** Reads only: an action may rightly take longer, and giving up would not undo it. */
const QUERY_TIMEOUT_MS = 30_000;

/** Talks to the admin port of a running process. */
export class AdminClient {
  constructor(private readonly options: AdminClientOptions) {}

  status(): Promise<Status> {
    return this.query('status');
  }

  query<Answer>(name: string, input: Record<string, string | number | boolean | undefined> = {}): Promise<Answer> {
    const url = new URL(`/api/${name}`, this.options.url);
    for (const [key, value] of Object.entries(input)) if (value !== undefined) url.searchParams.set(key, String(value));
    return this.send(url);
  }

  act<Answer>(name: string, input: object = {}): Promise<Answer> {
    return this.send(new URL(`/api/${name}`, this.options.url), JSON.stringify(input));
  }

  private async send<Answer>(url: URL, body?: string): Promise<Answer> {
    const { token, ca } = this.options;
    const request = (url.protocol === 'https:' ? httpsRequest : httpRequest)(url, {
      ca,
      agent: false,
      method: body ? 'POST' : 'GET',
      signal: body ? undefined : AbortSignal.timeout(QUERY_TIMEOUT_MS),
      headers: {
        ...(token && { authorization: `Bearer ${token}` }),
        ...(body && { 'content-type': 'application/json' }),
      },
    });
    let response: IncomingMessage;
    let answer: unknown;
    try {
      [response] = (await once(request.end(body), 'response')) as [IncomingMessage];
      answer = JSON.parse(await text(response));
    } catch (error) {
      throw new AdminError('ADMIN_UNREACHABLE', `No answer from binrelay at ${url.origin}: ${explain(error as Error)}`);
    }
    if (response.statusCode === 401) {
      throw new AdminError(
        'TOKEN_REQUIRED',
        `binrelay at ${url.origin} ${token ? 'has another' : 'needs its'} admin token. ` +
          'Name its data directory with --data-dir and run as its owner, or give --admin-token-file.',
      );
    }
    if (response.statusCode !== 200) throw new RequestRefused(answer as Refusal);
    return answer as Answer;
  }
}

function explain(error: NodeJS.ErrnoException): string {
  const code = error.code ?? '';
  if (code === 'ECONNREFUSED') return 'nothing listens there. Start it, or name its admin port with --admin.';
  if (code === 'ABORT_ERR') return `it stayed silent for ${QUERY_TIMEOUT_MS / 1000} s.`;
  if (code === 'ECONNRESET') return 'it closed the connection. If the port uses TLS, begin the address with https://.';
  if (code === 'EPROTO') return 'that port does not use TLS. Begin the address with http://.';
  if (/CERT|SIGNATURE/.test(code)) return `its certificate is not trusted (${error.message}).`;
  if (error instanceof SyntaxError || code.startsWith('HPE_')) return 'that is not an admin port. Check --admin.';
  return `${error.message}.`;
}
