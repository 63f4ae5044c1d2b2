import type { Log } from '../../log/log.ts';
import type { Purge } from '../../log/retention/types.ts';

/** The logged-in client that a QuerySession answers. Read anew for each statement, so it may change. */
export interface QueryClient {
  readonly id: number;
  readonly user: string;
  /** The peer's address, without the port. */
  readonly host: string;
  readonly role: 'replica' | 'admin';
  /** Set for an account that sees the log through a rule set. */
  readonly rules?: string | undefined;
  /** The timeline that it chose with a suffix on its user name. */
  readonly timeline?: number | undefined;
  readonly tls?: { readonly version: string; readonly cipher: string } | undefined;
}

/** A logged-in connection, as SHOW PROCESSLIST, SHOW REPLICAS and KILL see it. */
export interface ConnectionEntry {
  readonly id: number;
  readonly user: string;
  readonly host: string;
  readonly port: number;
  readonly database?: string | undefined;
  readonly command: 'Sleep' | 'Query' | 'Binlog Dump' | 'Binlog Dump GTID';
  /** When the command began, in milliseconds since the epoch. */
  readonly since: number;
  /** What it sent in COM_REGISTER_SLAVE, with its `@replica_uuid`. */
  readonly registration?:
    | { readonly serverId: number; readonly host: string; readonly port: number; readonly uuid?: string | undefined }
    | undefined;
}

/** The relay's own link to its source, for SHOW REPLICA STATUS. */
export interface SourceLink {
  readonly state: 'streaming' | 'connecting' | 'stopped';
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly tls: boolean;
  readonly lagSeconds: number;
  /** Where the source is another relay: the uuids of the relays up to the master, and whether commits get through. */
  readonly chain?: readonly string[] | undefined;
  readonly reachesMaster?: boolean | undefined;
  readonly error?: { readonly errno?: number | undefined; readonly message: string } | undefined;
}

/** What all sessions of one listener share. */
export interface QueryContext {
  readonly log: Log;
  /** The address that the relay listens on. */
  address(): { readonly host: string; readonly port: number };
  connections(): Iterable<ConnectionEntry>;
  /** Closes a connection. The session has already checked that the client may. */
  kill(id: number): void;
  sourceLink(): SourceLink;
  readonly purge: Purge;
  /** The relay refuses logins without TLS by its own setting. */
  requiresTls?(): boolean;
  /** What an account demands of TLS, as a REQUIRE clause. */
  accountRequires?(user: string): string | undefined;
  /** Counters for SHOW STATUS under their MySQL names, such as Connections or Bytes_sent. */
  counters?(): Record<string, number>;
}

/**
 * Where a statement of a pass-through account goes.
 *
 * - `relay`: always answered here (dump set-up, KILL, PURGE, replication control).
 * - `session`: changes the session. Run it here and, if it succeeds, keep it to replay when the source connection
 *   opens; once that is open, forward it, and run it here too, ignoring the reply.
 * - `database`: names a database, which only the source can check. Forward it, then run it here too.
 * - `either`: answered here until the source connection is open, then forwarded.
 * - `source`: needs a real server.
 */
export type Route = 'relay' | 'session' | 'database' | 'either' | 'source';
