import type { Logger } from 'pino';
import type { Operation } from './operation.ts';
import type { RecentErrors } from './recent-errors.ts';
import type { RelayStatus, SyncStatus } from './status.ts';

/** PEM text. */
export interface AdminTls {
  cert: string;
  key: string;
}

export interface AdminOptions {
  listen: { host: string; port: number };
  /** Where the token is made at first start and kept. */
  dataDir: string;
  /** A token from the configuration, which takes the place of the one in the data directory. */
  token?: string;
  tls?: AdminTls;
  version: string;
  logger: Logger;
  recentErrors?: RecentErrors;
  status(): RelayStatus | SyncStatus;
  /** Why /readyz must fail, or undefined when it may pass. */
  whyNotReady(): string | undefined;
  /** GET /api/<name>: these change nothing. Their input is the query string, so every value is text. */
  queries?: Record<string, Operation>;
  /** POST /api/<name> with a JSON body: these always need the token. */
  actions?: Record<string, Operation>;
}

export interface AdminServer {
  /** Such as http://127.0.0.1:9307, with the real port if 0 was asked for. */
  url: string;
  port: number;
  /** New connections get this certificate; open ones carry on. */
  reloadTls(tls: AdminTls): void;
  close(): Promise<void>;
}
