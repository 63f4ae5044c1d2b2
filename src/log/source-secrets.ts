const SECRET_NAME = /secret|(?:password|passwd|passphrase|pwd|token|_auth|(?<!_for)_key|_key_id|_pin|credentials?)$/;

/** A global variable's value, or '' if it may be a secret. Switches such as `sql_require_primary_key` are none. */
export function withoutSecret(name: string, value: string): string {
  return SECRET_NAME.test(name) && value !== 'ON' && value !== 'OFF' ? '' : value;
}
