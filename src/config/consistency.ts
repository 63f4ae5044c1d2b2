/** Checks that span several keys. Those that a module makes itself are run here too, to give them a line. */
import { Accounts } from '../downstream/access/accounts.ts';
import { Rules } from '../rules/rules.ts';
import { nearest } from './keys.ts';
import type { Config } from './schema.ts';
import type { KeyPath } from './toml-file.ts';

export interface Problem {
  path: KeyPath;
  message: string;
}

export function rulesFrom({ skip_markers, ...spec }: Config['rules'][string]): Rules {
  return new Rules({ ...spec, skipMarkers: skip_markers });
}

export function* inconsistencies(config: Config): Generator<Problem> {
  for (const [name, spec] of Object.entries(config.rules)) yield* refusalOf(['rules', name], () => rulesFrom(spec));

  const ruleNames = Object.keys(config.rules);
  for (const section of ['account', 'sync'] as const) {
    for (const [index, { rules }] of config[section].entries()) {
      if (rules === undefined || ruleNames.includes(rules)) continue;
      const hint = ruleNames.length > 0 ? `; did you mean ${nearest(rules, ruleNames)}?` : '';
      yield { path: [section, index, 'rules'], message: `there is no [rules.${rules}]${hint}` };
    }
  }

  const users = new Set<string>();
  for (const [index, account] of config.account.entries()) {
    yield* refusalOf(['account', index], () => new Accounts([account]));
    if (users.has(account.user))
      yield { path: ['account', index, 'user'], message: `"${account.user}" is defined twice` };
    users.add(account.user);
    if ((account.tls === 'certificate' || account.certificate_name) && !config.tls.ca) {
      yield { path: ['account', index], message: 'demands a client certificate, which needs tls.ca' };
    }
  }

  for (const name of ['max_age', 'max_size'] as const) {
    if (config.archive[name] && !config.archive.url)
      yield { path: ['archive', name], message: 'needs archive.url too' };
  }
}

function* refusalOf(path: KeyPath, build: () => unknown): Generator<Problem> {
  try {
    build();
  } catch (error) {
    if (!(error instanceof Error && 'code' in error)) throw error;
    yield { path, message: error.message };
  }
}
