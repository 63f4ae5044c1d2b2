import { isDeepStrictEqual } from 'node:util';
import { allKeys } from '../config/keys.ts';
import type { Config } from '../config/schema.ts';
import { valueAt } from '../config/toml-file.ts';

/** The keys, or whole sections, that SIGHUP puts into effect. */
const RELOADED = ['account', 'rules', 'tls', 'admin.tls_cert', 'admin.tls_key', 'proxy_protocol_from', 'log_level'];

/** The keys whose change a running relay cannot follow. */
export function needingRestart(running: Config, next: Config): string[] {
  return allKeys
    .filter(({ name, fileOnly }) => !fileOnly && !RELOADED.some((key) => `${name}.`.startsWith(`${key}.`)))
    .map(({ name }) => name)
    .filter((name) => !isDeepStrictEqual(valueAt(running, name.split('.')), valueAt(next, name.split('.'))));
}
