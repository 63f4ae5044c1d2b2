import type { Position } from '../binlog/position.ts';
import type { LoggedStatement } from '../rules/types.ts';
import type { ConflictPolicy } from './options.ts';
import type { Cell, Shape } from './values/cells.ts';

/** A position, with what tells its file from another of the same name. */
export interface Place extends Position {
  readonly fileIdentity: string;
}

/** All that is needed to carry on reading. */
export interface Checkpoint {
  readonly place: Place;
  /** Where each prepared XA transaction begins, by its id. */
  readonly pendingXa: Readonly<Record<string, Place>>;
}

/** Who says that a row now has this value on its side; see target/conflicts.ts. */
export interface Witness {
  readonly job: string;
  readonly policy: ConflictPolicy;
  /** How many times the two sides have answered each other about this row. */
  readonly round: number;
}

/** One row's change, under the target's names. */
export interface Change {
  readonly shape: Shape;
  readonly before: readonly Cell[] | undefined;
  readonly after: readonly Cell[] | undefined;
  readonly foreignKeyChecks: boolean;
  /** Makes it a report: the other side holds `after`, or has no row with the key of `before`. */
  readonly witness?: Witness;
}

interface StepBase {
  /** Where the source transaction begins. */
  readonly start: Position;
  /** The source's clock, in seconds. */
  readonly timestamp: number;
  /** Roughly the memory that it holds, in bytes. */
  readonly weight: number;
  /** The markers of other pairs that it came through. */
  readonly trail: readonly string[];
}

/** A source transaction, or a part of one that is too large to hold. It has no changes if it was skipped. */
export interface RowsStep extends StepBase {
  readonly kind: 'rows';
  readonly changes: readonly Change[];
  /** Numbers the parts of a large transaction, from 0. */
  readonly part?: number;
  /** Undefined when more parts follow. */
  readonly end: Checkpoint | undefined;
  /** A job's own records count as `nothing`: storing a position for them would never end. */
  readonly content: 'transaction' | 'rotation' | 'nothing';
  /** It was DDL, so what is known of the target's tables may be out of date. */
  readonly schemaChanged?: boolean;
}

export interface DdlStep extends StepBase {
  readonly kind: 'ddl';
  readonly statement: DdlStatement;
  /** Undefined when rows follow, as in CREATE TABLE ... SELECT. */
  readonly end: Checkpoint | undefined;
}

/** The source rolled back to a savepoint: this part of the transaction and the later ones are void. */
export interface RewindStep extends StepBase {
  readonly kind: 'rewind';
  readonly part: number;
}

export type Step = RowsStep | DdlStep | RewindStep;

/** A table, or with no `table` a database. */
export interface ObjectName {
  readonly database: string;
  readonly table?: string;
}

/** DDL under the target's names. */
export interface DdlStatement extends LoggedStatement {
  /** What it creates, changes or drops. */
  readonly objects: readonly ObjectName[];
  /** Session variables of the source that shape its effect, as SQL values. */
  readonly settings: Readonly<Record<string, string>>;
  /** The id of the collation that a new database gets by default. */
  readonly serverCollation?: number;
  readonly fromMariadb: boolean;
}
