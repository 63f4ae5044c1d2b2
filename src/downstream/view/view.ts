import { LRUCache } from 'lru-cache';
import { EventType, eventType } from '../../binlog/event.ts';
import type { Flavor } from '../../binlog/flavor.ts';
import { statementTextSetting } from '../../binlog/rows/statement-text.ts';
import type { Rules } from '../../rules/rules.ts';
import type { StatementKind } from '../../rules/types.ts';
import { planQuery, QUERY_PREFIX_LENGTH, type QueryPlan } from './rewrite-query.ts';
import { type TablePlan, TablePlans } from './table-plans.ts';

const REMEMBERED_FRAMES = 1000;
const MAX_FRAME_LENGTH = 512;

let nextId = 1;

/** Hears of each decision of a filter. */
export interface FilterObserver {
  /** Events come without their checksums. */
  tableMap(event: Buffer): void;
  rows(table: TablePlan, bytes: number): void;
  statement(query: Buffer, kind: StatementKind, passes: boolean): void;
}

export interface ViewOptions {
  name: string;
  rules: Rules;
  flavor: Flavor;
  /** The source's global variables, as last seen. */
  sourceVariables(): Readonly<Record<string, string>>;
  observer?: FilterObserver;
}

/** A rule set over one flavour's log, with the decisions that all of its readers share. */
export class View {
  readonly name: string;
  readonly rules: Rules;
  readonly flavor: Flavor;
  readonly tables: TablePlans;
  readonly observer: FilterObserver | undefined;
  readonly #id = nextId++;
  readonly #options: ViewOptions;
  /** Every MySQL transaction opens with much the same BEGIN. */
  readonly #frames = new LRUCache<string, QueryPlan>({ max: REMEMBERED_FRAMES });

  constructor(options: ViewOptions) {
    this.name = options.name;
    this.rules = options.rules;
    this.flavor = options.flavor;
    this.observer = options.observer;
    this.tables = new TablePlans(options.rules, options.flavor.name, (event) => this.observer?.tableMap(event));
    this.#options = options;
  }

  /** Stands for its output in a cache. */
  get key(): string {
    return `v${this.#id}:${Number(this.#sourceLogsStatements)}${Number(this.missesMarkers)}`;
  }

  /** The rules skip markers, but the source does not log the statements that would carry them. */
  get missesMarkers(): boolean {
    return (
      this.rules.skipMarkers.size > 0 &&
      this.#options.sourceVariables()[statementTextSetting(this.flavor.name)] !== 'ON'
    );
  }

  get #sourceLogsStatements(): boolean {
    return this.#options.sourceVariables().binlog_format !== 'ROW';
  }

  planQuery(event: Buffer): QueryPlan {
    const isShort = event.length <= MAX_FRAME_LENGTH && eventType(event) === EventType.Query;
    const key = isShort ? event.toString('latin1', QUERY_PREFIX_LENGTH) : undefined;
    const known = key === undefined ? undefined : this.#frames.get(key);
    if (known) return known;

    const plan = planQuery(event, this.rules, this.#sourceLogsStatements);
    if (key !== undefined && plan.kind === 'transaction') this.#frames.set(key, plan);
    return plan;
  }
}
