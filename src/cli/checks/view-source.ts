import { statementTextSetting } from '../../binlog/rows/statement-text.ts';
import type { Config } from '../../config/schema.ts';
import type { SourceServer } from '../../upstream/source-server.ts';
import type { Finding } from '../findings.ts';
import { viewAccounts } from '../view-settings.ts';

/** Whether the source logs what the accounts' rules need. */
export function* checkSettingsForViews({ variables, flavor }: SourceServer, config: Config): Generator<Finding> {
  const inUse = new Map(viewAccounts(config).flatMap(({ view }) => (view ? [[view.name, view.rules] as const] : [])));
  for (const [name, rules] of inUse) {
    const needs = [
      ['column rules', rules.patterns.some(({ parts }) => parts.length === 3), 'binlog_row_metadata', 'FULL'],
      ['skip_markers', rules.skipMarkers.size > 0, statementTextSetting(flavor.name), 'ON'],
    ] as const;
    for (const [what, applies, setting, value] of needs) {
      if (!applies || variables[setting] === value) continue;
      yield {
        name: `rules.${name}`,
        status: 'fail',
        detail: `${what} cannot be applied while the source has ${setting}=${variables[setting] ?? '(unknown)'}`,
        fix: `On the source: SET GLOBAL ${setting} = ${value}, and keep it in its configuration`,
      };
    }
  }
}
