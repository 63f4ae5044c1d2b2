import type { IncomingHttpHeaders } from 'node:http';
import { BlockList, isIP } from 'node:net';
import { AdminError } from './errors.ts';
import { tokensMatch } from './token.ts';

/** What a route gives away: nothing (probes and the page's own files), the status, or control. */
export type Access = 'open' | 'read' | 'change';

export interface Gate {
  token: string;
  onLoopback: boolean;
}

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

export function isLoopback(address: string): boolean {
  const family = isIP(address);
  return family !== 0 && loopback.check(address, family === 6 ? 'ipv6' : 'ipv4');
}

/** Throws unless the request may have this access. */
export function admit(access: Access, headers: IncomingHttpHeaders, gate: Gate): void {
  if (access === 'open') return;
  const given = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
  if (given !== undefined && tokensMatch(given, gate.token)) return;
  if (access === 'change' || !gate.onLoopback) {
    throw tokenRequired(given === undefined ? 'This request needs the admin token' : 'That is not the admin token');
  }
  if (isCrossSite(headers)) {
    throw new AdminError('FOREIGN_REQUEST', 'Pages of other sites may not read the admin port. Open it directly.');
  }
  // A page whose own name was re-pointed at 127.0.0.1 is same-origin to the browser; only Host gives it away.
  if (!namesLoopback(headers.host))
    throw tokenRequired('Under a name other than localhost this port needs the admin token');
}

function tokenRequired(cause: string): AdminError {
  return new AdminError(
    'TOKEN_REQUIRED',
    `${cause}. Send "Authorization: Bearer <token>"; unless one is configured, it is in admin-token in the data directory.`,
  );
}

function isCrossSite({ origin, host, 'sec-fetch-site': site }: IncomingHttpHeaders): boolean {
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`;
}

function namesLoopback(host: string | undefined): boolean {
  if (host === undefined) return true; // HTTP/1.0, which no browser speaks.
  const name = host
    .toLowerCase()
    .replace(/:\d+$/, '')
    .replace(/^\[(.*)\]$/, '$1');
  return name === 'localhost' || isLoopback(name);
}
