import type { ReplicaStatements } from './change-source.ts';
import type { ChecksumLength } from './checksum.ts';
import type { Gtid, GtidState } from './gtid.ts';
import type { GtidFilter } from './gtid-filter.ts';
import type { Position } from './position.ts';

export type FlavorName = 'mysql' | 'mariadb';

/** What a reader sent before and with its dump command. */
export interface DumpInput {
  flags: number;
  /** The encoded set of COM_BINLOG_DUMP_GTID. */
  gtidSet?: Buffer | undefined;
  /** By lower-case name, without the `@`. */
  userVariable(name: string): string | undefined;
  /** The source's global variables, by lower-case name. */
  sourceVariables: Readonly<Record<string, string>>;
}

export interface HeartbeatFields {
  position: Position;
  serverId: number;
  checksumLength: ChecksumLength;
}

/** How one reader wants its stream. */
export interface DumpStyle {
  /** Absent for a reader that goes by file and position. */
  filter: GtidFilter | undefined;
  omitsAnnotations: boolean;
  /** A start in the middle of a file is preceded by the file's Start_encryption event, if it has one. */
  repeatsStartEncryption: boolean;
  /** Readers with equal keys are one replica, and the newer evicts the older. Absent for one that evicts nobody. */
  replicaKey(serverId: number): string | undefined;
  heartbeat(fields: HeartbeatFields): Buffer;
}

/** All that differs between MySQL and MariaDB in a binlog and its dump. */
export interface Flavor extends ReplicaStatements {
  readonly name: FlavorName;
  /** How much later than its `Gtid.time` a prompt transaction may have committed, in milliseconds. */
  readonly timeResolution: number;
  /** The event near the start of each file that gives the GTID state before it. */
  readonly stateEventType: number;
  /** Dump flags and set-up statements that make a master send every stored event. */
  readonly mirrorFlags: number;
  readonly mirrorStatements: readonly string[];
  /** The global variable with the state of the server's binlog, in the form that `parseState` reads. */
  readonly stateVariable: string;
  /** The global variable with the GTIDs that the server has but its binlog lacks, if the flavour has one. */
  readonly purgedVariable: string | undefined;
  /** The global variable that shows what a replica has applied beyond what `stateVariable` shows, if one is needed. */
  readonly restoredVariable: string | undefined;
  /** The error that an evicted duplicate gets. */
  readonly evictionErrno: number;

  /** The empty string gives the empty state. Throws MalformedGtid. */
  parseState(text: string): GtidState;
  decodeStateEvent(body: Buffer): GtidState;
  /** Reads the GTID event at `at` into `into`. */
  readGtid(bytes: Buffer, at: number, checksumLength: ChecksumLength, into: Gtid): void;
  formatGtid(gtid: Gtid): string;
  /** Whether a server with these global variables gives every transaction a GTID. */
  usesGtids(variables: Readonly<Record<string, string>>): boolean;
  /** Throws DumpRefused or MalformedGtid. */
  dumpStyle(input: DumpInput): DumpStyle;
}
