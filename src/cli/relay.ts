/** The composition root: the one place that knows every part of a relay. */
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import type { RecentErrors } from '../admin/recent-errors.ts';
import { startAdmin } from '../admin/server.ts';
import { hostAndPort } from '../client/source-url.ts';
import type { Endpoint } from '../config/endpoint.ts';
import type { Config } from '../config/schema.ts';
import { DumpService } from '../downstream/dump/dump-service.ts';
import type { SourceLink } from '../downstream/queries/query-context.ts';
import { DownstreamServer } from '../downstream/server.ts';
import { Views } from '../downstream/view/views.ts';
import type { UpstreamStatus } from '../upstream/status.ts';
import { Upstream } from '../upstream/upstream.ts';
import { accessSettings, connectionLimits } from './access-settings.ts';
import { adminSettings } from './admin-settings.ts';
import { reportCatchUp } from './catch-up.ts';
import { relayOperations } from './operations.ts';
import { openStorage } from './storage.ts';
import { viewAccounts } from './view-settings.ts';

export interface Relay {
  /** Rejects if a relay with nothing stored finds that its source needs the operator. Never resolves. */
  failure: Promise<never>;
  /** Applies accounts, rules and certificates. */
  reload(config: Config): Promise<void>;
  close(): Promise<void>;
}

type Closer = () => unknown;

export async function startRelay(config: Config, logger: Logger, recentErrors: RecentErrors): Promise<Relay> {
  const closers: Closer[] = [];
  const close = async (): Promise<void> => {
    for (const closer of closers.splice(0).reverse()) await closer();
  };
  try {
    return { ...(await assemble(config, logger, recentErrors, (closer) => closers.push(closer))), close };
  } catch (error) {
    await close();
    throw error;
  }
}

async function assemble(
  config: Config,
  logger: Logger,
  recentErrors: RecentErrors,
  onClose: (closer: Closer) => void,
): Promise<Omit<Relay, 'close'>> {
  const storage = await openStorage(config, logger);
  const { log, purge } = storage;
  onClose(() => storage.close());

  const advertised = (): Endpoint => reachableAt(downstream.address);
  const upstream = new Upstream({
    log,
    logger,
    sources: config.source.url,
    start: config.start,
    semiSync: config.semi_sync,
    compress: config.compress,
    rateLimit: config.rate_limit,
    report: advertised,
    checkSource: storage.checkSource,
  });
  const views = await Views.open({ log, logger, accounts: viewAccounts(config) });
  const dumps = new DumpService({
    log,
    logger,
    cacheBytes: config.cache_size,
    masterEnd: () => upstream.masterEnd(),
    openView: (request) => views.admit(request),
    onLeave: storage.noteReader,
  });

  const downstream: DownstreamServer = await DownstreamServer.start({
    ...accessSettings(config),
    limits: connectionLimits(config),
    listen: config.listen,
    dataDir: config.data_dir,
    log,
    logger,
    dumps,
    purge,
    sourceAddress: () => upstream.address,
    sourceLink: () => sourceLink(upstream.status()),
  });
  onClose(() => downstream.close());

  const admin = await startAdmin({
    ...adminSettings(config),
    ...relayOperations({ log, upstream, views, purge, advertised }),
    logger,
    recentErrors,
    status: () => ({
      role: 'relay',
      source: upstream.status(),
      log: log.status(),
      dumps: dumps.status(),
      downstream: downstream.status(),
      heldAccounts: views.held,
      retention: storage.retentionStatus(),
      archive: storage.archiveStatus(),
    }),
    whyNotReady: () => (downstream.ready ? undefined : 'the source has not been reached yet'),
  });
  onClose(() => admin.close());

  storage.start(() => dumps.status().readers);
  upstream.start();
  onClose(() => upstream.stop());
  onClose(reportCatchUp(() => upstream.status(), logger));

  const addresses = { listen: hostAndPort(downstream.address), admin: admin.url, serverId: log.identity.serverId };
  const announce = (): void => logger.info(addresses, 'ready');
  if (downstream.ready) announce();
  else log.once('advance', announce);

  const failure = upstream.firstAttempt.then(async (error): Promise<never> => {
    // With a stored log there are replicas to serve, and of several sources the next may work.
    if (error && 'needsOperator' in error && error.needsOperator && !log.served && config.source.url.length === 1) {
      await upstream.stop();
      throw error;
    }
    if (error && !downstream.ready) logger.info(addresses, 'waiting for the source');
    return new Promise(() => {});
  });

  return {
    failure,
    async reload(next) {
      const { tls } = adminSettings(next);
      const accounts = viewAccounts(next);
      if (tls) admin.reloadTls(tls);
      await downstream.reload(accessSettings({ ...next, source: config.source }));
      views.update(accounts);
    },
  };
}

/** The address that others can be told: a wildcard is none. */
function reachableAt({ host, port }: Endpoint): Endpoint {
  return { host: host === '0.0.0.0' || host === '::' ? hostname() : host, port };
}

function sourceLink({ state, error, ...link }: UpstreamStatus): SourceLink {
  const isTrying = state === 'connecting' || state === 'waiting';
  return {
    ...link,
    state: state === 'streaming' ? state : isTrying ? 'connecting' : 'stopped',
    error: error ?? undefined,
  };
}
