import type { ServerConnection } from './connect.ts';

/** A relay has no SHOW CREATE USER of its own, and gives the clause in this variable, empty for none. */
export const REQUIRES_VARIABLE = 'binrelay_account_requires';

// Servers print the values without escaping their quotes.
const CLAUSE = / REQUIRE (NONE|SSL|X509|(?: ?(?:SUBJECT|ISSUER|CIPHER) '.*?'(?= [A-Z]{3}|$))+)/s;

/** What follows REQUIRE in the definition of the logged-in account, such as `X509`; undefined if it needs no TLS. */
export async function readAccountRequires(connection: ServerConnection): Promise<string | undefined> {
  // A login without TLS has shown that none is needed, and the answer would carry the password's hash in the clear.
  if (!connection.tls) return undefined;
  const [row = {}] = await connection.query('SHOW CREATE USER CURRENT_USER()');
  const clause = CLAUSE.exec(String(Object.values(row)[0]))?.[1];
  // Unlike MariaDB, MySQL wants a certificate even where only a cipher is named.
  if (clause?.startsWith('CIPHER') && !/mariadb/i.test(connection.serverVersion)) return `X509 ${clause}`;
  return clause === 'NONE' ? undefined : clause;
}
