import { ConfigError } from '../../config/config-error.ts';
import type { Config } from '../../config/schema.ts';
import type { PurgeResult } from '../../log/retention/types.ts';
import { Exit } from '../exit-codes.ts';
import { formatBytes, plural, print, printJson } from '../output.ts';
import { adminClient } from '../relay-client.ts';

interface PurgeFlags {
  to?: string;
  before?: string;
  zone?: string;
  json?: boolean;
}

export async function run(config: Config, { to, before, zone, json }: PurgeFlags): Promise<number> {
  if ((to === undefined) === (before === undefined)) throw new ConfigError('give either --to FILE or --before TIME');
  const request = { to, before, zone: zone ?? Intl.DateTimeFormat().resolvedOptions().timeZone };
  const result = await (await adminClient(config)).act<PurgeResult & { before?: string }>('purge', request);
  const { purged, freedBytes, spared } = result;
  if (json) printJson(result);
  else {
    const range = purged.length > 1 ? `${purged[0]} to ${purged.at(-1)}` : purged[0];
    const when = result.before ? ` closed before ${result.before}` : '';
    print(`Purged ${plural(purged.length, 'file')}${when}${range ? `: ${range}, ${formatBytes(freedBytes)}` : ''}.`);
    if (spared) print(`Kept ${spared.file}: ${spared.reason}`);
  }
  return spared ? Exit.failed : Exit.ok;
}
