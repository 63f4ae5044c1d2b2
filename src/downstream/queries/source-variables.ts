/** A replica that finds one of these acknowledges, and expects a header on each event; the relay does neither. */
export const SEMI_SYNC_VARIABLE = /^rpl_semi_sync/i;

const SECRET_NAME = /secret|(?:password|passwd|passphrase|pwd|token|_auth|_key|_key_id|_pin|credentials?)$/;
/** Texts that tell of the source's machine, its neighbours, or what it runs at login. */
const PRIVATE_NAME =
  /^(?:init_|wsrep_|keyring|hashicorp_|s3_|group_replication_|mysqlx_|authentication_(?!policy))|(?:^|_)(?:file|filename|path|socket|address|host|user|users|url|ssl_(?:ca|cert|crl)\w*)$|dirs?$|^log_error$/;
const NUMBER = /^-?\d+(?:\.\d+)?$/;

/** What clients may see of the source's global variables. Private ones keep their name, since drivers select some. */
export function publicVariables(remembered: Iterable<readonly [string, string]>): Map<string, string> {
  const variables = new Map<string, string>();
  for (const [spelling, value] of remembered) {
    const name = spelling.toLowerCase();
    if (!SEMI_SYNC_VARIABLE.test(name)) variables.set(name, isPrivate(name, value) ? '' : value);
  }
  return variables;
}

function isPrivate(name: string, value: string): boolean {
  if (value === 'ON' || value === 'OFF') return false;
  if (SECRET_NAME.test(name)) return true;
  if (NUMBER.test(value) || name.endsWith('time_zone')) return false;
  return PRIVATE_NAME.test(name) || /[/\\]/.test(value);
}
