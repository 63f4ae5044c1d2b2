import { DateTime, type DurationLikeObject, FixedOffsetZone, IANAZone, SystemZone, type Zone } from 'luxon';
import type { SqlValue } from '../../sql/syntax-tree.ts';
import { errors } from './errors.ts';
import { toInteger } from './operators.ts';

const INTERVAL_UNITS = new Set(['SECOND', 'MINUTE', 'HOUR', 'DAY', 'WEEK', 'MONTH', 'QUARTER', 'YEAR']);
const MAX_DATETIME_LENGTH = 40;

/** A value of `time_zone`. SYSTEM is the zone of the relay's process. */
export function parseTimeZone(name: string): Zone {
  if (name.toUpperCase() === 'SYSTEM') return SystemZone.instance;
  const fixed = FixedOffsetZone.parseSpecifier(`UTC${name}`) as Zone | null;
  if (fixed && name !== '') return fixed;
  if (!IANAZone.isValidZone(name)) throw errors.unknownTimeZone(name);
  return IANAZone.create(name.toLowerCase());
}

export function parseDateTime(value: SqlValue, zone: Zone): DateTime | undefined {
  if (typeof value !== 'string' || value.length > MAX_DATETIME_LENGTH) return undefined;
  // A time of day alone would be taken to mean today.
  if (!/^\s*\d{4}-/.test(value)) return undefined;
  const time = DateTime.fromISO(value.trim().replace(' ', 'T'), { zone });
  return time.isValid ? time : undefined;
}

export function formatDateTime(time: DateTime | undefined): string | null {
  return time?.toISO({ includeOffset: false })?.slice(0, 19).replace('T', ' ') ?? null;
}

/** `time + INTERVAL amount unit`, on the wall clock as in SQL. */
export function addInterval(time: SqlValue, sign: 1 | -1, amount: SqlValue, unit: SqlValue): SqlValue {
  if (!INTERVAL_UNITS.has(String(unit))) throw errors.unsupported(`INTERVAL in ${unit}`);
  if (amount === null) return null;
  const interval: DurationLikeObject = { [String(unit).toLowerCase()]: sign * Number(toInteger(amount)) };
  return formatDateTime(parseDateTime(time, FixedOffsetZone.utcInstance)?.plus(interval));
}
