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
