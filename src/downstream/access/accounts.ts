import { randomUUID } from 'node:crypto';
import { type AuthPlugin, verifyToken } from '../../wire/auth.ts';
import { LoginDenied } from '../refusal.ts';
import type { LoginFailureReason } from '../status.ts';
import { AccessSettingsError } from './access-error.ts';
import { AddressRanges } from './address-ranges.ts';
import { type ShownTls, shortfall } from './tls-requirement.ts';

export interface Account {
  user: string;
  password: string;
  /** `replica` when left out. */
  role?: 'replica' | 'admin';
  /** Address ranges that it may log in from; any address when left out. */
  hosts?: readonly string[];
  /** `certificate` demands a client certificate signed by the listener's CA. */
  tls?: 'optional' | 'required' | 'certificate';
  /** The common name that the client certificate must have. Implies `certificate`. */
  certificateName?: string;
  /** It stands for the relay's account on the source, and demands of TLS what that does. */
  likeSource?: boolean;
  /** The name of the rule set through which it sees the log. */
  rules?: string;
  /** Send the queries that need a real server to the source, under this same user and password. */
  passthrough?: boolean;
}

export interface LoginAttempt {
  /** As sent, possibly with a `#timeline` suffix. */
  user: string;
  address: string;
  plugin: AuthPlugin;
  nonce: Buffer;
  token: Buffer;
  tls: ShownTls | undefined;
}

export interface Identity {
  account: Account;
  /** Chosen with the user name, as in `repl#3`. */
  timeline: number | undefined;
}

export function needsCertificate(account: Account): boolean {
  return account.tls === 'certificate' || account.certificateName !== undefined;
}

/** What the account demands of TLS, as a REQUIRE clause. `ofSource` is that of the relay's account on the source. */
export function accountRequires(account: Account, ofSource: string | undefined): string | undefined {
  if (account.likeSource) return ofSource;
  if (account.certificateName !== undefined) return `CN '${account.certificateName}'`;
  return { optional: undefined, required: 'SSL', certificate: 'X509' }[account.tls ?? 'optional'];
}

// Checked against when there is no such user, so that the answer takes as long as for a wrong password.
const DECOY_PASSWORD = randomUUID();

export class Accounts {
  readonly #entries = new Map<string, { account: Account; hosts: AddressRanges | undefined }>();

  constructor(accounts: readonly Account[]) {
    for (const account of accounts) {
      const { user, hosts } = account;
      if (this.#entries.has(user)) throw new AccessSettingsError(`The account "${user}" is defined twice.`);
      if (account.rules !== undefined && account.passthrough) {
        throw new AccessSettingsError(
          `The account "${user}" has both rules and passthrough, and could read from the source what its rules hide. Remove one.`,
        );
      }
      this.#entries.set(user, { account, hosts: hosts && new AddressRanges(hosts) });
    }
  }

  find(user: string): Account | undefined {
    return this.#entries.get(user)?.account;
  }

  /** Throws `LoginDenied`. */
  authenticate(attempt: LoginAttempt, sourceRequires: string | undefined): Identity {
    const suffixed = this.#entries.has(attempt.user) ? null : /^(.+)#(\d{1,9})$/.exec(attempt.user);
    const entry = this.#entries.get(suffixed?.[1] ?? attempt.user);
    const knowsPassword = verifyToken(
      attempt.plugin,
      entry?.account.password ?? DECOY_PASSWORD,
      attempt.nonce,
      attempt.token,
    );
    const deny = (reason: LoginFailureReason, detail?: string): LoginDenied => {
      const why = detail ?? `using password: ${attempt.token.length > 1 ? 'YES' : 'NO'}`;
      const message = `Access denied for user '${attempt.user.slice(0, 128)}'@'${attempt.address}' (${why})`;
      return new LoginDenied(reason, entry?.account.user ?? '(unknown)', message);
    };

    if (!entry) throw deny('unknown_user');
    const { account, hosts } = entry;
    // Before the password, so that an address outside the ranges cannot learn whether a guess was right.
    if (hosts && !hosts.has(attempt.address)) throw deny('host');
    if (!knowsPassword) throw deny('password');
    const clause = accountRequires(account, sourceRequires);
    const lack = clause && shortfall(clause, attempt.tls);
    if (lack)
      throw deny(lack.reason, `${account.likeSource ? 'as on the source, ' : ''}this account needs ${lack.needs}`);
    return { account, timeline: suffixed ? Number(suffixed[2]) : undefined };
  }
}
