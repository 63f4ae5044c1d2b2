import type { Socket } from 'node:net';
import type { Compression } from '../../wire/compression.ts';
import type { Registration } from '../../wire/replication.ts';

/** A logged-in connection that has asked for a dump. */
export interface DumpClient {
  connectionId: number;
  /** The account's name, without a timeline suffix. */
  user: string;
  address: string;
  /**
   * The TLS socket where there is TLS. The dump writes to it alone and ends it; the session keeps reading from it
   * (discarding), so that a close is noticed, and keeps its `error` listener.
   */
  socket: Socket;
  tls: boolean;
  compression: Compression;
  registration: Registration | undefined;
  /** By lower-case name, without the `@`; undefined when unset or NULL. */
  userVariable(name: string): string | undefined;
  /** The session's net_write_timeout: how long the reader may refuse to take bytes. */
  writeTimeoutSeconds: number;
  /** MariaDB's `SET skip_replication=1`. */
  skipReplication: boolean;
  /** The timeline chosen by a suffix on the user name or by `SET binrelay_timeline`. */
  timeline: number | undefined;
  /** The name of the account's rules. */
  rules: string | undefined;
}
