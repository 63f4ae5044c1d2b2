import { once } from 'node:events';
import { connect as connectTcp, type Socket } from 'node:net';
import mysql, { type ConnectionOptions } from 'mysql2';
import type { Connection } from 'mysql2/promise';
import { Capability } from '../wire/handshake.ts';
import { expectCertificateProof, PLUGINS_BEFORE_PROOF } from './certificate-proof.ts';
import { ed25519Signature } from './ed25519.ts';
import { explainLoginFailure, explainQueryFailure } from './explain.ts';
import { peekGreeting } from './greeting.ts';
import type { SourceAddress } from './source-url.ts';
import { loadTlsOptions, shouldUseTls } from './tls-options.ts';

export { SourceError, type SourceErrorCode } from './source-error.ts';
export { describeAddress, hostAndPort, parseSourceUrl, type SourceAddress, type SslMode } from './source-url.ts';

const LOGIN_TIMEOUT_MS = 10_000;
const KEEP_ALIVE_MS = 30_000;

export interface ConnectOptions {
  /** Use the zlib protocol if the server offers it. */
  compress?: boolean;
  /** This source has offered TLS before: refuse plain text unless the address says ssl-mode=disabled. */
  requireTls?: boolean;
  /** Aborting it destroys the connection, during the login or at any time after. */
  signal?: AbortSignal;
  /** For connecting and logging in together. */
  timeoutMs?: number;
  /** Leave MariaDB's protocol extensions off, for replies that are handed on as bytes. */
  plainProtocol?: boolean;
  mysql2?: ConnectionOptions;
}

export interface ServerConnection {
  readonly connection: Connection;
  /** As `VERSION()` gives it, without the `5.5.5-` that MariaDB 10 puts in its greeting. */
  readonly serverVersion: string;
  readonly tls: boolean;
  readonly compressed: boolean;
  /** The rows, by column name. BIGINT, DECIMAL and dates come as strings. Fails with a `SourceError`. */
  query<Row = Record<string, unknown>>(sql: string, values?: unknown[]): Promise<Row[]>;
  /** Takes the paused socket from mysql2, once no query is running. The next packet written has sequence id 0. */
  takeSocket(): Socket;
  /** Says goodbye first, which keeps "Aborted connection" out of the server's log. Not after `takeSocket`. */
  close(): Promise<void>;
  destroy(): void;
}

/** Connects and logs in. Fails with a `SourceError`, or with the signal's reason. */
export async function connect(address: SourceAddress, options: ConnectOptions = {}): Promise<ServerConnection> {
  const ssl = await loadTlsOptions(address);
  options.signal?.throwIfAborted();
  const socket = openSocket(address, options.signal);
  const timeout = Object.assign(new Error('no answer in time'), { code: 'ETIMEDOUT' });
  const timer = setTimeout(() => socket.destroy(timeout), options.timeoutMs ?? LOGIN_TIMEOUT_MS);
  try {
    const greeting = await peekGreeting(socket, options.plainProtocol ?? false);
    const tls = shouldUseTls(address, greeting, options.requireTls ?? false);
    const compressed = (options.compress ?? false) && (greeting.capabilities & Capability.COMPRESS) !== 0;
    const driver = mysql.createConnection({
      ...driverOptions(address),
      ...options.mysql2,
      stream: socket,
      ssl: tls ? ssl : undefined,
      compress: compressed,
    });
    // mysql2 reports a lost connection as an event too, even after its socket was taken.
    driver.on('error', () => {});
    const checkProof = address.sslVerifyServerCert
      ? expectCertificateProof(driver, address, greeting.nonce)
      : undefined;
    await once(driver, 'connect');
    checkProof?.();
    const serverVersion = greeting.version.replace(/^5\.5\.5-(?=\d)/, '');
    return { serverVersion, tls, compressed, ...operations(driver, socket, address) };
  } catch (error) {
    socket.destroy();
    options.signal?.throwIfAborted();
    throw explainLoginFailure(error, address);
  } finally {
    clearTimeout(timer);
  }
}

function openSocket({ host, port }: SourceAddress, signal: AbortSignal | undefined): Socket {
  const socket = connectTcp({ host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS });
  socket.on('error', () => {});
  const abort = (): void => void socket.destroy(new Error('the connection was cancelled'));
  signal?.addEventListener('abort', abort);
  socket.once('close', () => signal?.removeEventListener('abort', abort));
  // mysql2 gives TLS no name for an IP address. Node then checks the certificate against this field of the
  // socket, which it fills for host names only, and failing that against "localhost".
  return Object.assign(socket, { _host: host });
}

function driverOptions(address: SourceAddress): ConnectionOptions {
  const { host, port, user, password, database } = address;
  return {
    host,
    port,
    user,
    password,
    database,
    connectTimeout: 0,
    supportBigNumbers: true,
    bigNumberStrings: true,
    dateStrings: true,
    flags: ['-LOCAL_FILES'],
    // Without TLS, a server whose SHA-2 cache is cold can only be answered with its RSA key.
    allowPublicKeyRetrieval: true,
    authPlugins: {
      ...(address.sslVerifyServerCert && PLUGINS_BEFORE_PROOF),
      client_ed25519: () => (nonce: Buffer) => ed25519Signature(password, nonce),
    },
  };
}

type Operations = Omit<ServerConnection, 'serverVersion' | 'tls' | 'compressed'>;

function operations(driver: mysql.Connection, socket: Socket, address: SourceAddress): Operations {
  const connection = driver.promise();
  // The TLS socket when TLS is on. mysql2 does not declare it.
  const { stream } = driver as unknown as { stream: Socket };
  const destroy = (): void => {
    stream.destroy();
    socket.destroy();
  };
  return {
    connection,
    destroy,
    async query<Row>(sql: string, values?: unknown[]): Promise<Row[]> {
      try {
        const [rows] = await connection.query(sql, values);
        return Array.isArray(rows) ? (rows as Row[]) : [];
      } catch (error) {
        throw explainQueryFailure(error, address);
      }
    },
    takeSocket: () => stream.pause().removeAllListeners('data'),
    async close(): Promise<void> {
      await connection.end().catch(() => {});
      stream.destroySoon();
    },
  };
}
