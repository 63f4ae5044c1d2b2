import type { Zone } from 'luxon';
import type { Scope, SqlValue } from '../../sql/syntax-tree.ts';
import { parseTimeZone } from './dates.ts';
import { errors } from './errors.ts';
import type { LogView } from './log-view.ts';
import { detach } from './user-variables.ts';

const MAX_VALUE_LENGTH = 1024;
export const TIMELINE_VARIABLE = 'binrelay_timeline';

/** What a session starts with, where the source's global value is missing or does not apply. */
function sessionDefaults(mariadb: boolean): Record<string, string> {
  return {
    // The relay reads and writes UTF-8, whatever the source's default.
    character_set_client: 'utf8mb4',
    character_set_connection: 'utf8mb4',
    character_set_results: 'utf8mb4',
    collation_connection: 'utf8mb4_general_ci',
    sql_log_bin: 'ON',
    [TIMELINE_VARIABLE]: '0',
    ...(mariadb ? { skip_replication: 'OFF', in_transaction: '0' } : { gtid_next: 'AUTOMATIC' }),
  };
}
const SESSION_DEFAULTS = {
  mariadb: new Map(Object.entries(sessionDefaults(true))),
  mysql: new Map(Object.entries(sessionDefaults(false))),
};

/** SHOW VARIABLES prints these and switches alike, as ON or OFF; SELECT gives 1 or 0 only for a switch. */
const ENUMERATIONS = new Set([
  'delay_key_write',
  'enforce_gtid_consistency',
  'event_scheduler',
  'gtid_mode',
  'innodb_encrypt_tables',
  'myisam_recover_options',
  'query_cache_type',
  'replica_skip_errors',
  'session_track_gtids',
  'session_track_transaction_info',
  'slave_skip_errors',
  'ssl_fips_mode',
]);
/** A switch in MariaDB 10, and an enumeration elsewhere. */
const DOUBLEWRITE = 'innodb_doublewrite';
const SWITCH_VALUES = new Map([
  ...['1', 'ON', 'TRUE'].map((spelling) => [spelling, 'ON'] as const),
  ...['0', 'OFF', 'FALSE'].map((spelling) => [spelling, 'OFF'] as const),
]);
/** Servers have one name of each pair, or both. */
const OLD_NAMES = new Map([
  ['transaction_isolation', 'tx_isolation'],
  ['transaction_read_only', 'tx_read_only'],
]);

/** A session's system variables: what it has set, over the relay's own values, over the source's. */
export class SystemVariables {
  readonly #view: LogView;
  readonly #overrides: Map<string, string>;
  readonly #defaults: ReadonlyMap<string, string>;

  /** `overrides` outlives this object, which serves one statement. */
  constructor(view: LogView, overrides: Map<string, string>) {
    this.#view = view;
    this.#overrides = overrides;
    this.#defaults = SESSION_DEFAULTS[view.flavor.name];
  }

  get timeZone(): Zone {
    return parseTimeZone(this.text('time_zone') ?? 'SYSTEM');
  }

  has(name: string): boolean {
    return this.#resolve(name) !== undefined;
  }

  /** As SHOW VARIABLES prints it. */
  text(name: string, scope: Scope = 'session'): string | undefined {
    if (scope === 'global') return this.#view.global(name);
    return this.#overrides.get(name) ?? this.#defaults.get(name) ?? this.#view.global(name);
  }

  /** As `SELECT @@name` gives it. */
  select(spelling: string, scope: Scope | undefined): SqlValue {
    const name = spelling.toLowerCase();
    const value = this.text(name, scope);
    if (value !== undefined) return this.#typed(name, value);
    throw this.#defaults.has(name) ? errors.wrongVariableKind(name, 'SESSION') : errors.unknownVariable(spelling);
  }

  all(scope: Scope): Map<string, string> {
    const globals = this.#view.globals();
    return scope === 'global' ? globals : new Map([...globals, ...this.#defaults, ...this.#overrides]);
  }

  /** Checks session assignments, where no value means DEFAULT, and gives the function that stores them. */
  prepare(assignments: readonly (readonly [name: string, value: SqlValue | undefined])[]): () => void {
    const checked = assignments.map(([spelling, value]) => {
      const name = this.#resolve(spelling);
      if (!name) throw errors.unknownVariable(spelling);
      if (this.#view.isOwnVariable(name)) throw errors.wrongVariableKind(name, 'read only');
      return [name, value === undefined ? undefined : this.#check(name, value)] as const;
    });
    return () => {
      for (const [name, value] of checked) {
        if (value === undefined) this.#overrides.delete(name);
        else this.#overrides.set(detach(name), detach(value));
      }
    };
  }

  #resolve(spelling: string): string | undefined {
    const name = spelling.toLowerCase();
    return [name, OLD_NAMES.get(name)].find((candidate) => candidate && this.text(candidate) !== undefined);
  }

  #check(name: string, value: SqlValue): string {
    const text = String(value ?? '');
    if (text.length > MAX_VALUE_LENGTH) throw errors.wrongValue(name, text);
    const initial = this.#defaults.get(name) ?? this.#view.global(name) ?? '';
    if (this.#isSwitch(name, initial)) {
      const state = SWITCH_VALUES.get(text.toUpperCase());
      if (!state) throw errors.wrongValue(name, String(value ?? 'NULL'));
      return state;
    }
    const kind = typeof this.#typed(name, initial);
    if (kind !== 'string' && typeof value !== kind && typeof value !== 'bigint') throw errors.wrongType(name);
    if (name === 'time_zone') parseTimeZone(text);
    if (name === TIMELINE_VARIABLE && value !== 0n && !this.#view.context.log.timeline(Number(value))) {
      throw errors.wrongValue(name, text);
    }
    return text;
  }

  #isSwitch(name: string, value: string): boolean {
    if (value !== 'ON' && value !== 'OFF') return false;
    const { mariadb, id } = this.#view.server;
    return name === DOUBLEWRITE ? mariadb && id < 110000 : !ENUMERATIONS.has(name);
  }

  #typed(name: string, value: string): SqlValue {
    if (this.#isSwitch(name, value)) return value === 'ON' ? 1n : 0n;
    if (/^-?\d{1,20}$/.test(value)) return BigInt(value);
    return /^-?\d{1,20}\.\d+$/.test(value) ? Number(value) : value;
  }
}
