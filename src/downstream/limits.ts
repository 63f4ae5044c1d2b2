import { existsSync, readFileSync } from 'node:fs';
import type { Logger } from 'pino';

/** Bounds on what clients may ask of the listener. Sizes are in bytes, times in milliseconds. */
export interface ConnectionLimits {
  /** Connections in all. */
  maxConnections: number;
  /** Connections that have not yet logged in. */
  maxPendingLogins: number;
  /** From accepting a connection to the end of its login, TLS included. */
  loginTimeout: number;
  /** Failed logins from one address within `failedLoginWindow`; it is then refused until the window ends. */
  maxFailedLogins: number;
  failedLoginWindow: number;
  /** One packet before login. */
  maxLoginPacket: number;
  /** One command after login, and also what one compressed frame may inflate to. */
  maxPacket: number;
}

export const DEFAULT_LIMITS: Readonly<ConnectionLimits> = {
  maxConnections: 10_000,
  maxPendingLogins: 2_000,
  loginTimeout: 10_000,
  maxFailedLogins: 100,
  failedLoginWindow: 60_000,
  maxLoginPacket: 16 * 1024,
  maxPacket: 16 * 1024 * 1024,
};

/** Descriptors kept for the store, the source and the admin port. */
const RESERVED_FILES = 256;
const PROCESS_LIMITS = '/proc/self/limits';

/** Lowers the limits on connections so that clients cannot take the descriptors that the next binlog file needs. */
export function withinOpenFileLimit(limits: ConnectionLimits, logger: Logger): ConnectionLimits {
  const listed = existsSync(PROCESS_LIMITS) ? readFileSync(PROCESS_LIMITS, 'latin1') : '';
  const openFiles = Number(/^Max open files +(\d+)/m.exec(listed)?.[1] ?? Infinity);
  const maxConnections = Math.max(openFiles - RESERVED_FILES, Math.floor(openFiles / 2));
  if (maxConnections >= limits.maxConnections) return limits;
  logger.warn(
    `limits.max_connections is lowered to ${maxConnections}, because this process may open only ${openFiles} files. ` +
      'Raise that with ulimit -n or LimitNOFILE.',
  );
  return {
    ...limits,
    maxConnections,
    maxPendingLogins: Math.min(limits.maxPendingLogins, Math.ceil(maxConnections / 2)),
  };
}
