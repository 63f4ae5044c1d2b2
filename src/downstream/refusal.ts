import { SqlError } from '../wire/replies.ts';
import type { LoginFailureReason, RefusalReason } from './status.ts';

// Replicas retry after each of these error numbers, which suits conditions that pass or that an operator mends.
const ERRORS: Readonly<Record<RefusalReason, [errno: number, sqlState: string]>> = {
  not_ready: [1053, '08S01'],
  max_connections: [1040, '08004'],
  max_pending_logins: [1040, '08004'],
  login_timeout: [1159, '08S01'],
  max_failed_logins: [1129, 'HY000'],
  max_login_packet: [1153, '08S01'],
  max_packet: [1153, '08S01'],
  protocol: [1043, '08S01'],
};

/** The client is told why, and its connection is closed. */
export class Refusal extends SqlError {
  override readonly code = 'CONNECTION_REFUSED';
  readonly reason: RefusalReason;

  constructor(reason: RefusalReason, message: string) {
    super(...ERRORS[reason], message);
    this.reason = reason;
  }
}

/** `reason` is for the operator. The message tells a client without the password nothing about the account. */
export class LoginDenied extends SqlError {
  override readonly code = 'LOGIN_DENIED';
  readonly reason: LoginFailureReason;
  readonly user: string;

  constructor(reason: LoginFailureReason, user: string, message: string, errno = 1045) {
    super(errno, errno === 1045 ? '28000' : 'HY000', message);
    this.reason = reason;
    this.user = user;
  }
}
