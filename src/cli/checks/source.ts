/** What `check` finds out about a source: login, settings, privileges, TLS, and whether it continues the store. */
import { sameOrigin } from '../../binlog/gtid.ts';
import { checksChain, describeAddress, type SourceAddress } from '../../client/source-url.ts';
import type { Config } from '../../config/schema.ts';
import { refuseIfSourceEncrypts } from '../../log/encryption/at-rest.ts';
import type { Log } from '../../log/log.ts';
import { explainDumpFailure } from '../../upstream/errors.ts';
import { Overlap } from '../../upstream/overlap.ts';
import { readFileHead } from '../../upstream/side-dump.ts';
import { SourceServer } from '../../upstream/source-server.ts';
import { type Finding, failure } from '../findings.ts';
import { sideDial } from '../side-dial.ts';
import { checkSettingsForViews } from './view-source.ts';

const TIMEOUT_MS = 30_000;

export async function checkSource(address: SourceAddress, config: Config, log: Log | undefined): Promise<Finding[]> {
  const findings: Finding[] = [];
  const connections = new AbortController();
  const timer = setTimeout(() => connections.abort(), TIMEOUT_MS);
  let step = 'source';
  try {
    const server = await SourceServer.inspect(sideDial(address, config, log, connections.signal));
    const kind = server.link ? 'a relay of ' : '';
    findings.push({
      name: step,
      status: 'ok',
      detail: `${describeAddress(address)}, ${kind}${server.connection.serverVersion}`,
    });
    findings.push(checkTls(address, server));
    step = 'binlog';
    server.checkSuitable({
      serverId: config.server_id ?? log?.identity.serverId ?? -1,
      uuid: log?.identity.uuid ?? '',
    });
    findings.push(...checkSettings(server, config), ...checkSettingsForViews(server, config));
    step = 'privileges';
    findings.push(...(await checkAccess(server, config, log)));
    step = 'history';
    if (log) findings.push(...(await checkHistory(server, log)));
    await server.connection.close();
  } catch (error) {
    findings.push(failure(step, explainDumpFailure(error, address.user)));
  } finally {
    clearTimeout(timer);
    connections.abort();
  }
  return findings;
}

function checkTls({ sslMode, sslVerifyServerCert }: SourceAddress, { connection }: SourceServer): Finding {
  const name = 'source TLS';
  const fix = 'Add ?ssl-mode=verify_identity&ssl-ca=FILE to the URL';
  if (!connection.tls)
    return { name, status: 'warn', detail: 'the link is not encrypted', fix: `${fix}, with TLS on at the source` };
  if (checksChain(sslMode) || sslVerifyServerCert)
    return { name, status: 'ok', detail: 'encrypted, and the certificate is checked' };
  return { name, status: 'warn', detail: "encrypted, but the source's certificate is not checked", fix };
}

function* checkSettings(server: SourceServer, config: Config): Generator<Finding> {
  const { binlog_format, binlog_checksum, gtid_mode } = server.variables;
  yield { name: 'binlog', status: 'ok', detail: `on, in ${binlog_format} format` };
  if (binlog_checksum === 'NONE') {
    const fix = 'On the source: SET GLOBAL binlog_checksum = CRC32';
    yield { name: 'checksums', status: 'warn', detail: 'off, so damage on the way here goes unnoticed', fix };
  }
  if (gtid_mode !== undefined && gtid_mode !== 'ON') {
    const detail = `gtid_mode is ${gtid_mode}, so replicas cannot cross to a new master by themselves`;
    yield { name: 'GTIDs', status: 'warn', detail, fix: 'Bring the source and its replicas to gtid_mode = ON' };
  }
  if (config.semi_sync) yield checkSemiSync(server);
  if (config.compress && !server.connection.compressed) {
    const fix = 'Allow zlib in its protocol_compression_algorithms';
    yield { name: 'compression', status: 'warn', detail: 'the source does not offer it', fix };
  }
  try {
    if (!config.encryption.key_file && !config.encryption.allow_plaintext) refuseIfSourceEncrypts(server.variables);
  } catch (error) {
    yield failure('encryption', error);
  }
}

function checkSemiSync({ semiSyncEnabled, variables, link }: SourceServer): Finding {
  const name = 'semi-sync';
  if (semiSyncEnabled) return { name, status: 'ok', detail: 'the source waits for acknowledgements' };
  if (link)
    return {
      name,
      status: 'fail',
      detail: 'a relay takes no acknowledgements',
      fix: 'Use --semi-sync only next to the master',
    };
  const variable = `rpl_semi_sync_${'rpl_semi_sync_master_enabled' in variables ? 'master' : 'source'}_enabled`;
  const install =
    semiSyncEnabled === undefined ? "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'; " : '';
  return {
    name,
    status: 'fail',
    detail: 'switched off on the source',
    fix: `On the source: ${install}SET GLOBAL ${variable} = ON`,
  };
}

async function checkAccess(server: SourceServer, { start }: Config, log: Log | undefined): Promise<Finding[]> {
  const name = 'privileges';
  const history = server.histories.at(-1);
  if (!history) return [];
  const dial = server.dialer(history);
  const oldest = await readFileHead(dial, '');
  if (!oldest)
    return [{ name, status: 'fail', detail: 'the source sends no binlog file', fix: "Look in the source's error log" }];
  const findings: Finding[] = [{ name, status: 'ok', detail: `may read the binlog, which begins at ${oldest.name}` }];
  const isFirstStart = !log?.current;
  if (!(await server.files())) {
    findings.push({
      name,
      status: isFirstStart && start === 'current' ? 'fail' : 'warn',
      detail: 'may not list the files, which start = "current" and the catch-up progress need',
      fix: 'On the source: GRANT REPLICATION CLIENT ON *.* TO that account',
    });
  }
  if (isFirstStart && start !== 'oldest' && start !== 'current' && !(await readFileHead(dial, start))) {
    findings.push({
      name: 'start',
      status: 'fail',
      detail: `the source has no ${start}`,
      fix: 'Choose a file from SHOW BINARY LOGS',
    });
  }
  return findings;
}

async function checkHistory(server: SourceServer, { current }: Log): Promise<Finding[]> {
  const name = 'history';
  if (!current?.newest) return [];
  const history = server.histories.findLast(({ origin }) => sameOrigin(origin, current.origin));
  if (!history) {
    const detail = `the store is from server ${current.origin.serverId}; serve would switch to this one as a new master`;
    return [{ name, status: 'warn', detail, fix: 'See whether it can with binrelay switch-source --dry-run' }];
  }
  const difference = await (await Overlap.ofLastEvent(current.newest)).check(server.dialer(history));
  if (!difference) return [{ name, status: 'ok', detail: 'the source continues the stored log' }];
  // A relay that is merely behind this one catches up by itself.
  return [{ ...failure(name, difference), status: server.link ? 'warn' : 'fail' }];
}
