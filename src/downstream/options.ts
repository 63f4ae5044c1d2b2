import type { Logger } from 'pino';
import type { SourceAddress } from '../client/source-url.ts';
import type { Log } from '../log/log.ts';
import type { AccessOptions } from './access/access.ts';
import type { DumpService } from './dump/dump-service.ts';
import type { ConnectionLimits } from './limits.ts';
import type { QueryContext } from './queries/query-context.ts';

export type { AccessOptions };

export interface DownstreamOptions extends AccessOptions, Pick<QueryContext, 'sourceLink' | 'purge'> {
  listen: { host: string; port: number };
  dataDir: string;
  log: Log;
  dumps: DumpService;
  logger: Logger;
  limits: ConnectionLimits;
  /** The source now in use. Pass-through clients connect to it under their own names. */
  sourceAddress(): SourceAddress;
}
