import { LRUCache } from 'lru-cache';
import {
  decodeTableMap,
  decodeTableNames,
  encodeTableColumns,
  encodeTableNames,
  TABLE_NAMES_OFFSET,
  tableIdOf,
} from '../../binlog/rows/table-map.ts';
import type { RowDialect, TableMap } from '../../binlog/rows/types.ts';
import { planColumns } from '../../rules/columns.ts';
import type { Rules } from '../../rules/rules.ts';
import type { ColumnRule } from '../../rules/types.ts';

const CACHE_BYTES = 16 * 1024 * 1024;
/** A decoded map is many times the size of its event. */
const DECODED_FACTOR = 30;

export interface ColumnPlan {
  readonly map: TableMap;
  /** By column; `undefined` for one that is left out. */
  readonly rules: readonly (ColumnRule | undefined)[];
}

/** What a view does with one Table_map and the rows that follow it. */
export interface TablePlan {
  /** The source's names. */
  readonly database: string;
  readonly table: string;
  readonly passes: boolean;
  /** The map's new bytes from the names on, if they differ. */
  readonly definition: Buffer | undefined;
  /** Set if its rows must be rewritten. */
  readonly columns: ColumnPlan | undefined;
  /** Some rows events may not be sent. */
  readonly losesEvents: boolean;
}

/** The same few maps come before every statement, so each is worked out once. */
export class TablePlans {
  readonly #rules: Rules;
  readonly #dialect: RowDialect;
  readonly #onNewMap: ((event: Buffer) => void) | undefined;
  readonly #byId = new LRUCache<number, { logged: Buffer; plan: TablePlan }>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ logged, plan }) => 200 + logged.length * (plan.columns ? DECODED_FACTOR : 2),
  });

  constructor(rules: Rules, dialect: RowDialect, onNewMap?: (event: Buffer) => void) {
    this.#onNewMap = onNewMap;
    this.#rules = rules;
    this.#dialect = dialect;
  }

  /** For the Table_map from `start` to `end`, its checksum left out. */
  of(bytes: Buffer, start: number, end: number): TablePlan {
    const id = tableIdOf(bytes, start);
    const known = this.#byId.get(id);
    // Ids are given out anew when the server restarts.
    if (known?.logged.compare(bytes, start + TABLE_NAMES_OFFSET, end) === 0) return known.plan;

    const event = Buffer.from(bytes.subarray(start, end));
    this.#onNewMap?.(event);
    const plan = this.#plan(event);
    this.#byId.set(id, { logged: event.subarray(TABLE_NAMES_OFFSET), plan });
    return plan;
  }

  #plan(event: Buffer): TablePlan {
    const { database, table, end } = decodeTableNames(event);
    const rule = this.#rules.table(database, table);
    const plain = { database, table, passes: true, definition: undefined, columns: undefined, losesEvents: false };
    if (!rule) return { ...plain, passes: false, losesEvents: true };

    const names = encodeTableNames(rule.database, rule.table);
    if (!rule.hasColumnRules) {
      const isRenamed = rule.database !== database || rule.table !== table;
      return isRenamed ? { ...plain, definition: Buffer.concat([names, event.subarray(end)]) } : plain;
    }

    const map = decodeTableMap(event, 0, this.#dialect);
    const rules = planColumns(rule, map);
    const columns = map.columns.flatMap((column, index) => {
      const kept = rules[index];
      return kept ? [{ ...column, name: kept.name, nullable: column.nullable || kept.masked }] : [];
    });
    const keptBefore = (index: number): number => rules.slice(0, index).filter(Boolean).length;
    const primaryKey = map.primaryKey.map((part) => ({ ...part, column: keptBefore(part.column) }));
    return {
      ...plain,
      definition: Buffer.concat([names, encodeTableColumns({ columns, primaryKey }, this.#dialect)]),
      columns: rules.some((column) => column?.masked ?? true) ? { map, rules } : undefined,
      losesEvents: columns.length < rules.length,
    };
  }
}
