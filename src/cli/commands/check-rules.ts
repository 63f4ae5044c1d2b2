import { formatPosition } from '../../binlog/position.ts';
import { rulesFrom } from '../../config/consistency.ts';
import type { Config } from '../../config/schema.ts';
import { AccountRules, type NamedRules } from '../../downstream/view/account-rules.ts';
import { Preview, type TableTally } from '../../downstream/view/preview.ts';
import type { Log } from '../../log/log.ts';
import type { Finding } from '../findings.ts';
import { formatBytes, plural } from '../output.ts';
import { viewAccounts } from '../view-settings.ts';

const LISTED_TABLES = 20;

/** What each rule set would do to the stored log, and which accounts are held. */
export async function checkRules(config: Config, log: Log): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const [name, spec] of Object.entries(config.rules)) {
    findings.push(...(await previewFindings(log, { name, rules: rulesFrom(spec) })));
  }
  const remembered = await AccountRules.open(log.disk, log.dataDir);
  for (const { user } of viewAccounts(config).filter((account) => remembered.isHeld(account))) {
    findings.push({
      name: `account ${user}`,
      status: 'warn',
      detail: 'is held under these settings: its rules differ from those that it last read with',
      fix: `once the relay has these rules, stop and start its replicas and run: binrelay confirm-rules ${user}`,
    });
  }
  return findings;
}

async function previewFindings(log: Log, view: NamedRules): Promise<Finding[]> {
  const preview = await Preview.of(log, view);
  const { files, statements, refusals, refusalCount } = preview;
  const findings: Finding[] = [];
  const add = (status: Finding['status'], detail: string, fix?: string): void =>
    void findings.push({ name: `rules.${view.name}`, status, detail, ...(fix && { fix }) });
  if (files.length === 0) {
    add('warn', 'there is no stored log to try the rules on yet');
    return findings;
  }

  const range = files.length > 1 ? `${files[0]} to ${files.at(-1)}` : files[0];
  add(
    'ok',
    `sends ${formatBytes(preview.sentBytes)} of ${formatBytes(preview.storedBytes)} in ${range}; ` +
      `keeps ${plural(statements.kept, 'statement')} and drops ${statements.dropped}`,
  );
  const tables = [...preview.tables.values()].sort((a, b) => b.rowBytes - a.rowBytes);
  for (const verb of ['keeps', 'drops']) {
    const these = tables.filter(({ arrivesAs }) => (arrivesAs === undefined) === (verb === 'drops'));
    for (const table of these.slice(0, LISTED_TABLES)) add('ok', `${verb} ${describeTable(table)}`);
    if (these.length > LISTED_TABLES) add('ok', `${verb} ${plural(these.length - LISTED_TABLES, 'smaller table')}`);
  }

  for (const pattern of preview.unmatchedPatterns) {
    add('warn', `${pattern} matches nothing in ${range}`, 'check its spelling, unless nothing has written there');
  }
  if (statements.changes > 0 && !view.rules.isTransparent) {
    add(
      'warn',
      `${plural(statements.changes, 'change')} logged as SQL: the rules see the tables named, not triggers or SQL views`,
      'set binlog_format=ROW on the source',
    );
  }
  for (const { gtid, position, reason } of refusals) {
    add('fail', `stops a reader at ${gtid && `${gtid}, `}${formatPosition(position)}: ${reason}`);
  }
  if (refusalCount > refusals.length)
    add('fail', `and at ${plural(refusalCount - refusals.length, 'later transaction')}`);
  return findings;
}

function describeTable({ name, arrivesAs = name, masked, excluded, rowBytes }: TableTally): string {
  const details = [
    `${formatBytes(rowBytes)} of rows`,
    masked.size > 0 && `masks ${[...masked].join(', ')}`,
    excluded.size > 0 && `leaves out ${[...excluded].join(', ')}`,
  ];
  return `${name}${arrivesAs === name ? '' : ` as ${arrivesAs}`} (${details.filter(Boolean).join('; ')})`;
}
