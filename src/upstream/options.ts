import type { Logger } from 'pino';
import type { SourceAddress } from '../client/source-url.ts';
import type { Log } from '../log/log.ts';

export interface UpstreamOptions {
  log: Log;
  logger: Logger;
  /** Addresses of one history, tried in turn. */
  sources: readonly SourceAddress[];
  /** Where an empty store begins: `oldest`, `current` or a file name. */
  start: string;
  semiSync: boolean;
  compress: boolean;
  /** Bytes per second on the wire. */
  rateLimit?: number | undefined;
  /** The address under which the source's SHOW REPLICAS lists the relay. */
  report?: (() => { host: string; port: number } | undefined) | undefined;
  /** Sees the source's global variables before anything of it is stored, and may throw. */
  checkSource?: ((variables: Readonly<Record<string, string>>) => void | Promise<void>) | undefined;
}
