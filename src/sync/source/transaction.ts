import type { ChecksumLength } from '../../binlog/checksum.ts';
import { decodeQuery, type Query } from '../../binlog/control-events.ts';
import { EventFlag, EventType, eventFlags, eventTimestamp, eventType } from '../../binlog/event.ts';
import type { FlavorName } from '../../binlog/flavor.ts';
import { inflateField } from '../../binlog/rows/compressed.ts';
import { decodeRows } from '../../binlog/rows/row-images.ts';
import { decodeRowsEvent, isRowsEvent } from '../../binlog/rows/rows-event.ts';
import { leadingMarker, statementText, statementTextSetting } from '../../binlog/rows/statement-text.ts';
import { RowsFlag } from '../../binlog/rows/types.ts';
import { decodeReport, trailOf } from '../bookkeeping.ts';
import type { Change, Checkpoint, DdlStatement, Place, Step } from '../change.ts';
import { SyncError } from '../errors.ts';
import type { Mapper } from '../mapping.ts';
import type { SyncJobOptions } from '../options.ts';
import { BATCH_WEIGHT } from '../step-queue.ts';
import type { Choice } from '../target/state.ts';
import { nameOf } from '../values/cells.ts';
import type { LoggedTable, LoggedTables } from './logged-tables.ts';
import type { Snapshots } from './snapshots.ts';
import type { StatementJudge } from './statements.ts';

export interface TransactionContext {
  readonly job: SyncJobOptions;
  readonly mapper: Mapper;
  readonly tables: LoggedTables;
  readonly snapshots: Snapshots;
  readonly statements: StatementJudge;
  emit(step: Step): void;
}

/** What a step, a row and a cell take in memory beside their bytes. */
const WEIGHTS = { step: 400, row: 200, cell: 60 } as const;
/** A decoded JSON document is an object for each value, so many times its bytes. */
const JSON_GROWTH = 16;
/** MySQL 9.6 logs the rows that a foreign key cascades to, and flags the events of such statements. */
const CASCADES_ARE_LOGGED = 0x10;
const CONTROL = /^(?:(BEGIN|COMMIT|ROLLBACK)$|(SAVEPOINT|ROLLBACK TO|XA START|XA END|XA COMMIT|XA ROLLBACK) )/;
const LONGEST_CONTROL = 1024;
const CARRY_NO_CHANGE: ReadonlySet<number> = new Set([
  EventType.Gtid,
  EventType.AnonymousGtid,
  EventType.TaggedGtid,
  EventType.MariadbGtid,
  EventType.Xid,
  EventType.XaPrepare,
  EventType.Intvar,
  EventType.Rand,
  EventType.UserVar,
  EventType.TransactionContext,
  EventType.ViewChange,
  EventType.Ignorable,
]);

/** A transaction-control statement, as the server words it. */
export function readControl(event: Buffer, checksumLength: ChecksumLength): { verb: string; rest: string } | undefined {
  if (eventType(event) !== EventType.Query) return undefined;
  const text = decodeQuery(event, checksumLength).text.toString('utf8', 0, LONGEST_CONTROL);
  const match = CONTROL.exec(text);
  return match ? { verb: match[1] ?? match[2] ?? '', rest: text.slice(match[0].length) } : undefined;
}

/** Turns the events of one source transaction into steps. It has no I/O. */
export class Transaction {
  readonly start: Place;
  readonly #context: TransactionContext;
  readonly #flavor: FlavorName;
  readonly #choice: Choice | undefined;
  #timestamp = 0;
  #changes: Change[] = [];
  #weight = 0;
  #trail: string[] = [];
  /** Whether the current statement is the pair's own; undefined before any statement text. */
  #marked: boolean | undefined;
  #sawBookkeeping = false;
  #sawOther = false;
  #schemaChanged = false;
  #ddl: DdlStatement | undefined;
  #partsSent = 0;
  /** By name, in the order set: an index into `#changes`, until it becomes the start of a part. */
  readonly #savepoints = new Map<string, { index: number } | { part: number }>();

  constructor(context: TransactionContext, start: Place, flavor: FlavorName, choice: Choice | undefined) {
    this.#context = context;
    this.start = start;
    this.#flavor = flavor;
    this.#choice = choice;
  }

  take(event: Buffer, checksumLength: ChecksumLength): void {
    const type = eventType(event);
    this.#timestamp ||= eventTimestamp(event);
    if (this.#choice === 'skip' || CARRY_NO_CHANGE.has(type)) return;
    if (type === EventType.TableMap) this.#context.tables.define(event, checksumLength, this.#flavor);
    else if (isRowsEvent(type)) this.#takeRows(event, checksumLength);
    else if (type === EventType.RowsQuery || type === EventType.AnnotateRows) {
      this.#readMarkers(statementText(event, checksumLength));
    } else if (type === EventType.Query || type === EventType.CompressedQuery) this.#takeQuery(event, checksumLength);
    else if (type === EventType.Incident) {
      throw new SyncError('SYNC_UNSAFE_EVENT', 'The source logged an incident: changes are missing from its binlog.');
    } else if ((eventFlags(event) & EventFlag.Ignorable) === 0) {
      const problem = `The source logged an event of type ${type}, which is no row change.`;
      throw new SyncError('SYNC_UNSAFE_EVENT', `${problem} Set binlog_format=ROW, in every session.`);
    }
  }

  /** Drops every change taken so far. */
  rollBack(): void {
    this.#takeControl('ROLLBACK', '');
  }

  finish(end: Checkpoint): void {
    if (this.#ddl && this.#changes.length === 0) return this.#emitDdl(end);
    this.#emitRows(this.#changes, this.#partsSent > 0 ? this.#partsSent : undefined, end);
  }

  #readMarkers(text: Buffer): void {
    const marker = leadingMarker(text);
    this.#marked = marker === this.#context.job.marker;
    if (marker === undefined || this.#marked) return;
    this.#trail = [...new Set([...this.#trail, ...trailOf(text)])];
  }

  /** Only for changes that pass the rules: others may well come back this way. */
  #refuseCycle(): void {
    const { marker } = this.#context.job;
    if (!this.#trail.includes(marker)) return;
    const problem = `A change that this pair (${marker}) has already carried came back through ${this.#trail[0]}.`;
    throw new SyncError('SYNC_CYCLE', `${problem} Pairs must not form a cycle, and both directions need one marker.`);
  }

  #takeRows(event: Buffer, checksumLength: ChecksumLength): void {
    const table = this.#context.tables.of(event);
    if (table.bookkeeping) {
      this.#sawBookkeeping = true;
      if (this.#marked && table.holdsReports) this.#takeReports(table, event, checksumLength);
      return;
    }
    this.#sawOther = true;
    if (this.#marked || !table.passes || this.#context.snapshots.cover(table, this.start)) return;
    if (this.#marked === undefined && this.#choice !== 'source') {
      const problem = `Rows of ${nameOf(table)} were logged without their statement, so a marker would be missed.`;
      const setting = statementTextSetting(this.#flavor);
      throw new SyncError('SYNC_UNSAFE_EVENT', `${problem} Set ${setting}=ON on the source, in every session.`);
    }
    this.#refuseCycle();
    const rows = decodeRowsEvent(event, checksumLength);
    const foreignKeyChecks = (rows.flags & (RowsFlag.NO_FOREIGN_KEY_CHECKS | CASCADES_ARE_LOGGED)) === 0;
    const { shape } = table.mapping;
    const rowWeight = WEIGHTS.row + WEIGHTS.cell * shape.fields.length;
    for (const row of decodeRows(rows, table.map)) {
      const [before, after] = [table.arriving(row.before), table.arriving(row.after)];
      if (before || after) this.#changes.push({ shape, before, after, foreignKeyChecks });
      this.#weight += rowWeight;
    }
    this.#weight += rows.images.length * (shape.fields.some(({ kind }) => kind === 'json') ? JSON_GROWTH : 1);
    if (this.#weight >= BATCH_WEIGHT) this.#emitParts();
  }

  #takeReports(table: LoggedTable, event: Buffer, checksumLength: ChecksumLength): void {
    const { job, mapper } = this.#context;
    // A report may name any table, so whoever can make a table of this name elsewhere must not be believed.
    if (table.database !== job.stateDatabase && mapper.rules.database(table.database) !== job.stateDatabase) {
      const problem = `A conflict was reported in ${nameOf(table)}, which is not this pair's state database.`;
      const remedy = 'Give both directions the same state_database, or skip it if no job wrote it.';
      throw new SyncError('SYNC_UNSAFE_EVENT', `${problem} ${remedy}`);
    }
    const column = table.map.columns.findIndex(({ name }) => name === 'report');
    for (const { before, after } of decodeRows(decodeRowsEvent(event, checksumLength), table.map)) {
      const text = after?.[column];
      if (before || !Buffer.isBuffer(text)) continue;
      const { witness, rows } = decodeReport(text.toString());
      for (const { shape, row, present } of rows) {
        const mapping = mapper.table(shape);
        const cells = mapping?.row(row);
        if (!mapping || !cells) continue;
        const images = present ? { before: undefined, after: cells } : { before: cells, after: undefined };
        this.#changes.push({ shape: mapping.shape, ...images, foreignKeyChecks: true, witness });
      }
      this.#weight += 2 * text.length;
    }
    if (this.#weight >= BATCH_WEIGHT) this.#emitParts();
  }

  #takeQuery(event: Buffer, checksumLength: ChecksumLength): void {
    const control = readControl(event, checksumLength);
    if (control) return this.#takeControl(control.verb, control.rest.replace(/^[`"]|[`"]$/g, '').toLowerCase());
    const logged = decodeQuery(event, checksumLength);
    const compressed = eventType(event) === EventType.CompressedQuery;
    const query: Query = compressed ? { ...logged, text: inflateField(logged.text) } : logged;
    this.#sawOther = true;
    this.#schemaChanged = true;
    this.#readMarkers(query.text);
    if (this.#marked) return;
    const origin = { start: this.start, timestamp: eventTimestamp(event), mariadb: this.#flavor === 'mariadb' };
    const statement = this.#context.statements.judge(query, origin);
    if (!statement) return;
    this.#refuseCycle();
    this.#ddl = statement;
  }

  #takeControl(verb: string, name: string): void {
    if (verb === 'SAVEPOINT') {
      this.#savepoints.delete(name);
      this.#savepoints.set(name, { index: this.#changes.length });
    } else if (verb === 'ROLLBACK' || verb === 'ROLLBACK TO') {
      const names = [...this.#savepoints.keys()];
      for (const later of names.slice(names.indexOf(name) + 1)) this.#savepoints.delete(later);
      // A savepoint set before the first change is not logged.
      const point = this.#savepoints.get(name) ?? (this.#partsSent > 0 ? { part: 0 } : { index: 0 });
      this.#changes.length = 'index' in point ? point.index : 0;
      if ('part' in point && point.part < this.#partsSent) {
        this.#context.emit({ kind: 'rewind', part: point.part, ...this.#stepBase(0) });
        this.#emitRows([], point.part, undefined);
        this.#partsSent = point.part + 1;
      }
    }
  }

  /** Hands on what is held, cut at each savepoint so that the target can return there. */
  #emitParts(): void {
    let from = 0;
    for (const [name, point] of this.#savepoints) {
      if (!('index' in point)) continue;
      if (point.index > from) this.#emitRows(this.#changes.slice(from, point.index), this.#partsSent++, undefined);
      from = point.index;
      this.#savepoints.set(name, { part: this.#partsSent });
    }
    this.#emitRows(this.#changes.slice(from), this.#partsSent++, undefined);
    this.#changes = [];
  }

  #emitDdl(end: Checkpoint | undefined): void {
    if (this.#ddl)
      this.#context.emit({ kind: 'ddl', statement: this.#ddl, end, ...this.#stepBase(this.#ddl.sql.length) });
    this.#ddl = undefined;
  }

  #emitRows(changes: Change[], part: number | undefined, end: Checkpoint | undefined): void {
    this.#emitDdl(undefined);
    const content = this.#sawBookkeeping && !this.#sawOther ? 'nothing' : 'transaction';
    const schemaChanged = this.#schemaChanged;
    this.#context.emit({ kind: 'rows', changes, part, end, content, schemaChanged, ...this.#stepBase(this.#weight) });
    this.#weight = 0;
    this.#schemaChanged = false;
  }

  #stepBase(weight: number): Pick<Step, 'start' | 'timestamp' | 'weight' | 'trail'> {
    return { start: this.start, timestamp: this.#timestamp, weight: weight + WEIGHTS.step, trail: this.#trail };
  }
}
