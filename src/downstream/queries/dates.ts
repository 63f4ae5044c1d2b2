import { DateTime, type DurationLikeObject, FixedOffsetZone, IANAZone, SystemZone, type Zone } from 'luxon';
import type { SqlValue } from '../../sql/syntax-tree.ts';
import { errors } from './errors.ts';
import { toInteger } from './operators.ts';

const INTERVAL_UNITS = new Set(['SECOND', 'MINUTE', 'HOUR', 'DAY', 'WEEK', 'MONTH', 'QUARTER', 'YEAR']);
const MAX_DATETIME_LENGTH = 40;
/** Servers take other punctuation between the parts, no leading zeros, or digits alone. */
const SEPARATED = /^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:(?:T|\s+)(\d\d?)(?:[:.](\d\d?)(?:[:.](\d\d?))?)?)?$/;
const COMPACT = /^(\d{4})(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d))?$/;

/** A value of `time_zone`. SYSTEM is the zone of the relay's process. */
export function parseTimeZone(name: string): Zone {
  if (name.toUpperCase() === 'SYSTEM') return SystemZone.instance;
  const fixed = FixedOffsetZone.parseSpecifier(`UTC${name}`) as Zone | null;
  if (fixed && name !== '') return fixed;
  if (!IANAZone.isValidZone(name)) throw errors.unknownTimeZone(name);
  return IANAZone.create(name.toLowerCase());
}

export function parseDateTime(value: SqlValue, zone: Zone): DateTime | undefined {
  const text = String(value).trim();
  // A time of day alone would be taken to mean today.
  if (text.length > MAX_DATETIME_LENGTH || !/^\d{4}[-/.]|^\d{8}/.test(text)) return undefined;
  const parts = (SEPARATED.exec(text) ?? COMPACT.exec(text))?.slice(1).map((part) => Number(part ?? 0));
  const [year, month, day, hour, minute, second] = parts ?? [];
  const time = parts
    ? DateTime.fromObject({ year, month, day, hour, minute, second }, { zone })
    : DateTime.fromISO(text.replace(' ', 'T'), { zone });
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
