import { MalformedPacket } from '../wire/fields.ts';
import { PacketTooLarge } from '../wire/packets.ts';
import { SourceError } from './source-error.ts';
import { hostAndPort, type SourceAddress } from './source-url.ts';

/** The fields that Node, mysql2 and our own decoder put on their errors. */
type Failure = Error & { code?: string; errno?: number; sqlState?: string; reason?: string };

const NETWORK_CAUSES: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'connection refused',
  ENOTFOUND: 'no such host',
  EAI_AGAIN: 'the host name could not be looked up',
  EHOSTUNREACH: 'no route to the host',
  ENETUNREACH: 'no route to the network',
  ETIMEDOUT: 'no answer in time',
  ECONNRESET: 'the connection was reset',
  PROTOCOL_CONNECTION_LOST: 'the server closed the connection',
};

const LOGIN_REMEDIES: Readonly<Record<number, string>> = {
  1044: 'Grant the user access to that database, or leave it out of the URL.',
  1045: 'Check the user and password, and that the account allows this host and needs no client certificate.',
  1049: 'Correct the database in the URL, or leave it out.',
  1130: 'Create the account for this host.',
  1524: 'Give the account an authentication plugin that the server has loaded.',
  1698: 'Use an account that logs in with a password.',
  1862: 'Set a new password for the account.',
  3118: 'Unlock the account.',
  3159: 'Remove ssl-mode=disabled from the URL.',
  4151: 'Unlock the account.',
};

function isFromServer(failure: Failure): boolean {
  return failure.sqlState !== undefined && (failure.errno ?? 0) > 0;
}

function causeOf(failure: Failure): string {
  return NETWORK_CAUSES[failure.code ?? ''] ?? (failure.reason ?? failure.message).replace(/\.$/, '');
}

export function explainLoginFailure(error: unknown, address: SourceAddress): SourceError {
  if (error instanceof SourceError) return error;
  const failure = error as Failure;
  const server = hostAndPort(address);
  if (error instanceof MalformedPacket || error instanceof PacketTooLarge) {
    return new SourceError('SOURCE_NOT_MYSQL', `${server} does not answer like MySQL or MariaDB. Check the port.`);
  }
  if (isFromServer(failure)) {
    const remedy = LOGIN_REMEDIES[failure.errno ?? 0];
    const message = `${server} refused the login: ${causeOf(failure)} (error ${failure.errno}).`;
    if (!remedy) return new SourceError('SOURCE_REFUSED', message, failure);
    return new SourceError('SOURCE_ACCESS_DENIED', `${message} ${remedy}`, failure);
  }
  const linkBroke = /ECONNRESET|EPIPE|ETIMEDOUT|socket disconnected/.test(failure.message);
  if ((failure.code === 'HANDSHAKE_SSL_ERROR' && !linkBroke) || failure.code?.startsWith('ERR_SSL_')) {
    const remedy =
      "Check ssl-mode, ssl-ca, ssl-cert and ssl-key, and that the URL's host is in the server's certificate.";
    return new SourceError('SOURCE_TLS_FAILED', `TLS with ${server} failed: ${causeOf(failure)}. ${remedy}`);
  }
  if (failure.code === 'AUTH_SWITCH_PLUGIN_ERROR' || failure.code === 'MYSQL_CLEAR_PASSWORD_NOT_ENABLED') {
    const plugin = /using (?:unknown plugin )?(\w+)/.exec(failure.message)?.[1];
    const cause = plugin ? `it asks for ${plugin}` : causeOf(failure);
    const remedy = 'Use an account with caching_sha2_password, sha256_password, mysql_native_password or ed25519.';
    return new SourceError('SOURCE_ACCESS_DENIED', `Cannot log in to ${server}: ${cause}. ${remedy}`);
  }
  const remedy = 'Check the host and port, and that the server is running.';
  return new SourceError('SOURCE_UNREACHABLE', `Cannot reach ${server}: ${causeOf(failure)}. ${remedy}`);
}

export function explainQueryFailure(error: unknown, address: SourceAddress): SourceError {
  const failure = error as Failure;
  const server = hostAndPort(address);
  if (!isFromServer(failure)) {
    return new SourceError('SOURCE_CONNECTION_LOST', `Lost the connection to ${server}: ${causeOf(failure)}.`);
  }
  return new SourceError(
    'SOURCE_QUERY_FAILED',
    `${server} answered: ${causeOf(failure)} (error ${failure.errno}).`,
    failure,
  );
}
