import { rulesFrom } from '../config/consistency.ts';
import type { Config } from '../config/schema.ts';
import type { ViewAccount } from '../downstream/view/account-rules.ts';

export function viewAccounts({ account, rules }: Config): ViewAccount[] {
  return account.map(({ user, rules: name }) => ({
    user,
    view: name === undefined ? undefined : { name, rules: rulesFrom(rules[name]!) },
  }));
}
