import { setImmediate } from 'node:timers/promises';
import { EventType, eventLength, eventType, FIRST_EVENT_OFFSET, MalformedEvent } from '../../binlog/event.ts';
import { UnreadableRows } from '../../binlog/rows/errors.ts';
import { blockEnd, startsWithEvent } from '../../log/block.ts';
import type { LogFile } from '../../log/log-file.ts';
import { foldCase } from '../../rules/pattern.ts';
import { lexerOptionsOf } from '../../rules/statements.ts';
import type { NamedTable } from '../../rules/types.ts';
import { parseStatement, statementKind } from '../../sql/ddl/parse.ts';
import { parseProgramChange } from '../../sql/ddl/programs.ts';
import type { TableName } from '../../sql/ddl/types.ts';
import { SqlLimitError, SqlSyntaxError } from '../../sql/errors.ts';
import { IndexBehind } from './errors.ts';
import { readQuery } from './rewrite-query.ts';
import { readStretch } from './stretch.ts';

export type ProgramKind = 'trigger' | 'view';

/** A trigger or SQL view, and the part of the log in which it exists. */
interface Lifetime {
  /** The trigger's key; `undefined` for an SQL view. */
  readonly trigger: string | undefined;
  readonly from: number;
  to: number;
}

const MAY_BE_DDL = /CREATE|ALTER|DROP|RENAME/i;
const UNREADABLE = [SqlSyntaxError, SqlLimitError, MalformedEvent, UnreadableRows];

/**
 * Which names have a trigger or are an SQL view at each point of the log, going by the DDL in the files on disk.
 * Only a change logged as a statement needs to know, so nothing is read until there is one.
 */
export class ProgramIndex {
  readonly #files: () => readonly LogFile[];
  /** Points are counted through all files: `base` plus the offset. */
  readonly #progress = new WeakMap<LogFile, { readonly base: number; offset: number }>();
  readonly #byTable = new Map<string, Lifetime[]>();
  #end = 0;
  #reading: Promise<unknown> = Promise.resolve();

  constructor(files: () => readonly LogFile[]) {
    this.#files = files;
  }

  /** Throws IndexBehind until `readUpTo` has passed this offset. */
  find(file: LogFile, offset: number, { database, table }: NamedTable): ProgramKind | undefined {
    const progress = this.#progress.get(file);
    if (isOnDisk(file) && (progress?.offset ?? 0) <= offset) throw new IndexBehind();
    if (!progress) return undefined;
    const point = progress.base + Math.min(offset, progress.offset);
    const found = this.#byTable.get(keyOf(database, table))?.find(({ from, to }) => from <= point && point < to);
    return found && (found.trigger === undefined ? 'view' : 'trigger');
  }

  /** `to` lies between events, or ends a block. */
  readUpTo(file: LogFile, to: number): Promise<void> {
    const reading = this.#reading.then(async () => {
      const files = this.#files();
      for (const earlier of files.slice(0, Math.max(0, files.indexOf(file)))) await this.#read(earlier, earlier.size);
      await this.#read(file, to);
    });
    this.#reading = reading.catch(() => {});
    return reading;
  }

  async #read(file: LogFile, to: number): Promise<void> {
    if (!isOnDisk(file)) return;
    const progress = this.#progress.get(file) ?? { base: this.#end, offset: FIRST_EVENT_OFFSET };
    this.#progress.set(file, progress);
    try {
      while (progress.offset < to && isOnDisk(file)) {
        const { base, offset } = progress;
        const block = await file.blockAt(offset);
        const end = Math.min(to, blockEnd(block));
        if (startsWithEvent(block)) {
          const { bytes, checksumLength } = await readStretch(file, offset, end, (head) => !isQuery(head, 0));
          for (let at = 0; at < bytes.length; at += eventLength(bytes, at)) {
            if (!isQuery(bytes, at)) continue;
            this.#takeQuery(bytes.subarray(at, at + eventLength(bytes, at) - checksumLength), base + offset + at);
          }
        }
        progress.offset = end;
        this.#end = Math.max(this.#end, base + end);
        if (end < to) await setImmediate();
      }
    } catch (error) {
      if (isOnDisk(file)) throw error;
    }
  }

  #takeQuery(event: Buffer, point: number): void {
    if (eventType(event) === EventType.Query && !MAY_BE_DDL.test(event.toString('latin1'))) return;
    try {
      const { sql, sqlMode, database } = readQuery(event).statement;
      this.#takeStatement(sql.toString('latin1'), sqlMode, database, point);
    } catch (error) {
      // The filter refuses what cannot be read, if a reader comes to it.
      if (!UNREADABLE.some((kind) => error instanceof kind)) throw error;
    }
  }

  #takeStatement(sql: string, sqlMode: bigint, defaultDatabase: string, point: number): void {
    const options = lexerOptionsOf(sqlMode);
    const key = ({ database, table }: TableName): string =>
      keyOf(database === undefined ? defaultDatabase : decode(database), decode(table));

    const change = parseProgramChange(sql, options);
    switch (change?.action) {
      case 'createTrigger': {
        // A trigger and its table share a database, which either name may give.
        const database = change.table.database ?? change.trigger.database;
        return this.#begin(key({ ...change.table, database }), key({ ...change.trigger, database }), point);
      }
      case 'createView':
        return this.#begin(key(change.view), undefined, point);
      case 'dropTrigger':
        return this.#finish(point, (_, trigger) => trigger === key(change.trigger));
      case 'dropViews':
        return this.#finish(point, (table) => change.views.map(key).includes(table));
    }

    if (this.#byTable.size === 0 || !['table', 'database'].includes(statementKind(sql, options))) return;
    const { verb, database, targets, items } = parseStatement(sql, options);
    if (verb === 'DROP' && database)
      this.#finish(point, (table) => table.startsWith(keyOf(decode(database.value), '')));
    else if (verb === 'DROP' && items) this.#finish(point, (table) => targets.map(key).includes(table));
    else if (verb === 'RENAME' || verb === 'ALTER') {
      // The old name keeps its entry, because after a switch of master the log may hold the same RENAME twice.
      for (const [from, to] of items?.map(({ tables }) => tables) ?? [targets]) {
        if (from && to) for (const { trigger } of this.#living(key(from))) this.#begin(key(to), trigger, point);
      }
    }
  }

  #living(table: string): Lifetime[] {
    return this.#byTable.get(table)?.filter(({ to }) => to === Number.POSITIVE_INFINITY) ?? [];
  }

  #begin(table: string, trigger: string | undefined, from: number): void {
    if (this.#living(table).some((known) => known.trigger === trigger)) return;
    this.#byTable.set(table, [...(this.#byTable.get(table) ?? []), { trigger, from, to: Number.POSITIVE_INFINITY }]);
  }

  #finish(point: number, ends: (table: string, trigger: string | undefined) => boolean): void {
    for (const table of this.#byTable.keys()) {
      for (const lifetime of this.#living(table)) if (ends(table, lifetime.trigger)) lifetime.to = point;
    }
  }
}

function isOnDisk(file: LogFile): boolean {
  return file.isLocal && !file.purged;
}

function isQuery(bytes: Buffer, at: number): boolean {
  const type = eventType(bytes, at);
  return type === EventType.Query || type === EventType.CompressedQuery;
}

function keyOf(database: string, name: string): string {
  return foldCase(`${database}\0${name}`);
}

function decode(name: string): string {
  return Buffer.from(name, 'latin1').toString();
}
