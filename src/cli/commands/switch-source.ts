import { resolve } from 'node:path';
import { parseSourceUrl } from '../../client/source-url.ts';
import { ConfigError } from '../../config/config-error.ts';
import type { Config } from '../../config/schema.ts';
import { readSecret } from '../../config/toml-file.ts';
import type { SwitchReport } from '../../upstream/status.ts';
import { Exit } from '../exit-codes.ts';
import { print, printJson } from '../output.ts';
import { adminClient } from '../relay-client.ts';

interface SwitchFlags {
  passwordFile?: string;
  dryRun?: boolean;
  force?: boolean;
  position?: string;
  admit?: string;
  json?: boolean;
}

export async function run(config: Config, flags: SwitchFlags, url: string | undefined): Promise<number> {
  const { dryRun, force, position, admit, json } = flags;
  if (admit !== undefined) {
    if (url || dryRun || force || position) throw new ConfigError('--admit stands alone: switch first, then admit');
    return admitReaders(config, admit, json);
  }
  if (!url) throw new ConfigError('give the URL of the new source, such as mysql://repl@db2:3306');
  const request = { url: selfContained(url, flags.passwordFile), dryRun, force, position };
  const report = await (await adminClient(config)).act<SwitchReport>('switch-source', request);
  if (json) printJson(report);
  else print(...describe(report));
  return report.verdict === 'refused' ? Exit.failed : Exit.ok;
}

/** The relay has another working directory, and does not see this command's files. */
function selfContained(text: string, passwordFile: string | undefined): string {
  parseSourceUrl(text);
  const url = new URL(text.trim());
  if (passwordFile) url.password = encodeURIComponent(readSecret(passwordFile, '--password-file'));
  url.search = url.search.replace(/(?<=[?&]ssl[-_]?(?:ca|cert|key)=)[^&]+/gi, (path) =>
    encodeURIComponent(resolve(decodeURIComponent(path))),
  );
  return url.href;
}

function describe({ verdict, applied, message, missing }: SwitchReport): string[] {
  const outcome = applied
    ? 'Switched.'
    : verdict === 'refused'
      ? 'Refused; nothing has changed.'
      : 'Dry run: the switch would succeed.';
  return [outcome, message, ...(missing && !message.includes(missing) ? [`Missing: ${missing}`] : [])];
}

async function admitReaders(config: Config, ids: string, json = false): Promise<number> {
  const serverIds = /^\s*all\s*$/i.test(ids) ? 'all' : ids.trim().split(/[\s,]+/);
  const result = await (await adminClient(config)).act<{ admitted: boolean }>('admit', { serverIds });
  if (json) printJson(result);
  else
    print(
      result.admitted
        ? 'Admitted. Start replication on them again.'
        : 'No switch holds readers back, so there is no one to admit.',
    );
  return result.admitted ? Exit.ok : Exit.failed;
}
