import { withoutSecret } from '../../log/source-secrets.ts';

/** A replica that finds one of these acknowledges, and expects a header on each event; the relay does neither. */
export const SEMI_SYNC_VARIABLE = /^rpl_semi_sync/i;

/** Texts that tell of the source's machine, its neighbours, or what it runs at login. */
const PRIVATE_NAME =
  /^(?:init_|wsrep_|keyring|hashicorp_|s3_|group_replication_|mysqlx_|authentication_(?!policy))|(?:^|_)(?:file|filename|path|socket|address|host|user|users|url|ssl_(?:ca|cert|crl)\w*)$|dirs?$|^log_error$/;
const NUMBER = /^-?\d+(?:\.\d+)?$/;

/** What clients may see of the source's global variables. Private ones keep their name, since drivers select some. */
export function publicVariables(remembered: Iterable<readonly [string, string]>): Map<string, string> {
  const variables = new Map<string, string>();
  for (const [spelling, value] of remembered) {
    const name = spelling.toLowerCase();
    if (!SEMI_SYNC_VARIABLE.test(name)) variables.set(name, isPrivate(name, value) ? '' : withoutSecret(name, value));
  }
  return variables;
}

function isPrivate(name: string, value: string): boolean {
  if (value === 'ON' || value === 'OFF' || NUMBER.test(value) || name.endsWith('time_zone')) return false;
  return PRIVATE_NAME.test(name) || /[/\\]/.test(value);
}
