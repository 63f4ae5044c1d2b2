export const LOGIN_FAILURES = ['unknown_user', 'password', 'host', 'tls_required', 'certificate'] as const;
export type LoginFailureReason = (typeof LOGIN_FAILURES)[number];

/** Why a connection was closed for something other than its credentials: mostly the name of a limit. */
export const REFUSALS = [
  'not_ready',
  'max_connections',
  'max_pending_logins',
  'login_timeout',
  'max_failed_logins',
  'max_login_packet',
  'max_packet',
  'protocol',
] as const;
export type RefusalReason = (typeof REFUSALS)[number];

export interface LoginFailure {
  /** Milliseconds since the epoch. */
  at: number;
  /** `(unknown)` for a name that is no account's: it may be a password typed in the wrong place. */
  user: string;
  address: string;
  reason: LoginFailureReason;
}

export interface DownstreamStatus {
  listen: string;
  /** Open now, logged in or not. */
  connections: number;
  /** Connections to the source that pass-through clients hold now. */
  passThroughConnections: number;
  logins: number;
  loginFailures: Record<LoginFailureReason, number>;
  refusals: Record<RefusalReason, number>;
  /** Oldest first. */
  recentLoginFailures: LoginFailure[];
}
