import { join } from 'node:path';
import { z } from 'zod';
import { type Disk, readWhole } from '../../log/disk.ts';
import { StoreError } from '../../log/errors.ts';
import { decodeJson } from '../../log/json-file.ts';
import { RecordFile } from '../../log/metadata.ts';
import type { Rules } from '../../rules/rules.ts';
import { NoSuchHold } from './errors.ts';

/** Goes up with any release that sends other events for the same rules, which is a change of rules to a replica. */
const FILTER_VERSION = 1;

const recordSchema = z.object({
  format: z.literal(1),
  accounts: z.array(z.object({ user: z.string(), rules: z.string().nullable() })),
});

type StoredRecord = z.infer<typeof recordSchema>;

export interface NamedRules {
  readonly name: string;
  readonly rules: Rules;
}

export interface ViewAccount {
  readonly user: string;
  /** Left out for an account that reads the whole log. */
  readonly view?: NamedRules | undefined;
}

export function fingerprintOf(account: ViewAccount | undefined): string | null {
  return account?.view ? `${FILTER_VERSION}:${account.view.rules.fingerprint}` : null;
}

/**
 * The rules under which each account last read. A MariaDB replica that is cut off inside a transaction asks for it
 * again and discards as many events as it already has, so under other rules it would lose rows without a sign.
 * Only restarting the replica clears that count, and the relay can see neither the cut nor the restart.
 */
export class AccountRules {
  readonly #record: RecordFile<StoredRecord>;
  readonly #unsaved = new Map<string, string | null>();

  private constructor(record: RecordFile<StoredRecord>) {
    this.#record = record;
  }

  static async open(disk: Disk, dataDir: string): Promise<AccountRules> {
    const path = join(dataDir, 'views.json');
    const bytes = await readWhole(disk, path);
    const stored = bytes ? decodeJson(recordSchema, bytes) : { format: 1 as const, accounts: [] };
    if (!stored) {
      throw new StoreError(
        'STORE_FORMAT',
        `${path} is damaged, or from a newer release. Restart replication on every replica, then delete the file.`,
      );
    }
    return new AccountRules(new RecordFile(disk, path, stored));
  }

  isHeld(account: ViewAccount): boolean {
    const known = this.#rulesOf(account);
    return known !== undefined && known !== fingerprintOf(account);
  }

  /** If this fails, the rules are still remembered until the relay stops, and the next call tries again. */
  async noteReader(account: ViewAccount): Promise<void> {
    if (this.#saved(account)) return;
    this.#unsaved.set(account.user, fingerprintOf(account));
    await this.#save(account);
  }

  async release(account: ViewAccount): Promise<void> {
    if (!this.isHeld(account))
      throw new NoSuchHold(`The account "${account.user}" is not held, so there is nothing to confirm.`);
    await this.#save(account);
  }

  async #save(account: ViewAccount): Promise<void> {
    const { user } = account;
    await this.#record.update(({ accounts }) => ({
      accounts: [...accounts.filter((known) => known.user !== user), { user, rules: fingerprintOf(account) }],
    }));
    this.#unsaved.delete(user);
  }

  #saved({ user }: ViewAccount): StoredRecord['accounts'][number] | undefined {
    return this.#record.value.accounts.find((known) => known.user === user);
  }

  #rulesOf(account: ViewAccount): string | null | undefined {
    const saved = this.#saved(account);
    return saved ? saved.rules : this.#unsaved.get(account.user);
  }
}
