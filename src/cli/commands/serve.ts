import { RecentErrors } from '../../admin/recent-errors.ts';
import { ConfigError } from '../../config/config-error.ts';
import { loadConfig } from '../../config/load.ts';
import type { Config } from '../../config/schema.ts';
import { makeRoomForBuffers } from '../../log/garbage.ts';
import { dataDirProblem } from '../data-dir.ts';
import type { WithConfigSources } from '../declare.ts';
import { Exit } from '../exit-codes.ts';
import { createLogger } from '../logger.ts';
import { startRelay } from '../relay.ts';
import { needingRestart } from '../reload.ts';
import { untilStopped } from '../signals.ts';

export async function run(config: Config, { configSources }: WithConfigSources): Promise<number> {
  if (config.source.url.length === 0) {
    throw new ConfigError('no source is set; give --source mysql://user:password@host:3306, or source.url in --config');
  }
  const problem = dataDirProblem(config.data_dir);
  if (problem) throw new ConfigError(`the data directory is unusable: ${problem.detail}. ${problem.fix}.`);
  makeRoomForBuffers();
  const recentErrors = new RecentErrors();
  const logger = createLogger(config, recentErrors);
  const stopped = untilStopped();
  const starting = startRelay(config, logger, recentErrors);

  const reload = async (): Promise<void> => {
    try {
      const next = loadConfig(configSources);
      await (await starting).reload(next);
      logger.level = next.log_level;
      logger.info('reloaded accounts and certificates');
      const waiting = needingRestart(config, next);
      if (waiting.length > 0) logger.warn(`These changes take effect at the next start: ${waiting.join(', ')}`);
    } catch (error) {
      logger.error(`The reload failed, and the earlier settings stay: ${(error as Error).message}`);
    }
  };
  let reloading = Promise.resolve();
  process.on('SIGHUP', () => {
    reloading = reloading.then(reload);
  });

  const relay = await starting;
  try {
    logger.info({ signal: await Promise.race([stopped, relay.failure]) }, 'stopping');
  } finally {
    await relay.close();
  }
  logger.info('stopped');
  return Exit.ok;
}
