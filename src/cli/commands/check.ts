import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Config } from '../../config/schema.ts';
import type { Log } from '../../log/log.ts';
import { checkCertificates, checkDisk, checkPorts } from '../checks/host.ts';
import { checkSource } from '../checks/source.ts';
import { Exit } from '../exit-codes.ts';
import { type Finding, failure, formatFindings } from '../findings.ts';
import { createLogger } from '../logger.ts';
import { plural, print, printJson } from '../output.ts';
import { sourcesInUse } from '../side-dial.ts';
import { openPlaces, withStoredLog } from '../storage.ts';
import { syncJobs } from '../sync-jobs.ts';

export async function run(config: Config, { json }: { json?: boolean }): Promise<number> {
  const isRelay = config.source.url.length > 0;
  const findings: Finding[] = [
    isRelay || config.sync.length > 0
      ? { name: 'settings', status: 'ok', detail: 'valid' }
      : { name: 'settings', status: 'fail', detail: 'no source and no sync job', fix: 'Give --source or --config' },
    ...(isRelay ? checkDisk(config) : []),
    ...(await checkPorts(config, isRelay)),
    ...checkCertificates(config),
    ...(await checkRelay(config)),
    ...(await checkSync(config)),
  ];
  const count = (wanted: Finding['status']): number => findings.filter(({ status }) => status === wanted).length;
  if (json) printJson({ ok: count('fail') === 0, findings });
  else print(formatFindings(findings), '', `${plural(count('fail'), 'failure')}, ${plural(count('warn'), 'warning')}.`);
  return count('fail') === 0 ? Exit.ok : Exit.failed;
}

async function checkRelay(config: Config): Promise<Finding[]> {
  const findings: Finding[] = [];
  let step = 'storage';
  try {
    const { keyring, archive } = await openPlaces(config);
    if (keyring.encrypts) findings.push({ name: 'encryption', status: 'ok', detail: 'the key is usable' });
    if (archive) {
      step = 'archive';
      await archive.store.version('check').finally(() => archive.store.close());
      findings.push({ name: step, status: 'ok', detail: `${archive.store.url} answers` });
    }
    step = 'store';
    if (existsSync(join(config.data_dir, 'relay.json'))) {
      return [...findings, ...(await withStoredLog(config, createLogger(config), (log) => checkWith(config, log)))];
    }
  } catch (error) {
    findings.push(failure(step, error));
  }
  return [...findings, ...(await checkWith(config, undefined))];
}

async function checkWith(config: Config, log: Log | undefined): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const address of config.source.url.length > 0 ? sourcesInUse(config, log) : []) {
    findings.push(...(await checkSource(address, config, log)));
  }
  if (Object.keys(config.rules).length === 0) return findings;
  if (log) findings.push(...(await (await import('./check-rules.ts')).checkRules(config, log)));
  else findings.push({ name: 'rules', status: 'ok', detail: 'valid; there is no stored log yet to preview them on' });
  return findings;
}

async function checkSync(config: Config): Promise<Finding[]> {
  if (config.sync.length === 0) return [];
  const { checkJobs } = await import('../../sync/check.ts');
  const checks = await checkJobs(syncJobs(config));
  return checks.map(({ job, ok, message }) => ({ name: `sync ${job}`, status: ok ? 'ok' : 'fail', detail: message }));
}
