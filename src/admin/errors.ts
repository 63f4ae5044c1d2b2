export type AdminErrorCode =
  | 'ADMIN_LISTEN_FAILED'
  | 'ADMIN_TLS_INVALID'
  | 'ADMIN_TOKEN_UNUSABLE'
  | 'ADMIN_UNREACHABLE'
  | 'BAD_REQUEST'
  | 'FOREIGN_REQUEST'
  | 'NOT_FOUND'
  | 'TOKEN_REQUIRED';

export class AdminError extends Error {
  constructor(
    readonly code: AdminErrorCode,
    message: string,
  ) {
    super(message);
  }
}

/** The body of every answer that is not a success. */
export interface Refusal {
  code: string;
  message: string;
}

/** A refusal by the running process, with the code and message that it gave. */
export class RequestRefused extends Error {
  readonly code: string;

  constructor(refusal: Refusal) {
    super(refusal.message);
    this.code = refusal.code;
  }
}
