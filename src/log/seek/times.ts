import { DateTime, type DurationLikeObject, Info, Settings, type Zone } from 'luxon';
import { SeekError } from './types.ts';

export interface Moment {
  /** Since the epoch. */
  readonly milliseconds: number;
  /** The zone that the text named, else the one that it was read in. */
  readonly zone: Zone;
}

const MAX_LENGTH = 100;
const EXAMPLES = 'write it like 2027-01-31T14:05:00Z, "2027-01-31 14:05:00", 1801404300 or "10m ago"';

const UNITS: [RegExp, keyof DurationLikeObject][] = [
  [/^(?:s|secs?|seconds?)$/, 'seconds'],
  [/^(?:m|mins?|minutes?)$/, 'minutes'],
  [/^(?:h|hrs?|hours?)$/, 'hours'],
  [/^(?:d|days?)$/, 'days'],
  [/^(?:w|weeks?)$/, 'weeks'],
];

/** Year first, with any usual separators; `270131 14:05:00` is how mysqlbinlog prints a time. */
const DATE = /^(?:(\d{4})[-/.](\d\d?)[-/.](\d\d?)|((?:19|20)\d\d)(\d\d)(\d\d)|#?(\d\d)(\d\d)(\d\d)(?= \d\d?:))/;
const CLOCK =
  /^(?:(?:T|,? |_)(\d\d?):(\d\d)(?::(\d\d))?|[T ]?(\d\d)(\d\d)(\d\d)?|T(\d\d))(?:[.,](\d+))?(?: ?([AP])M\b)?/i;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? /i;
/** The last is how `date` prints a time. */
const NAMED_MONTH = [
  /^(?<day>\d\d?)[ -](?<month>[a-z]{3,})[ -](?<year>\d{4})(?<rest>.*)$/i,
  /^(?<month>[a-z]{3,}) (?<day>\d\d?),? (?<year>\d{4})(?<rest>.*)$/i,
  /^(?<month>[a-z]{3,}) (?<day>\d\d?)(?<rest> .*) (?<year>\d{4})$/i,
];

const invalid = (message: string): SeekError => new SeekError('SEEK_INVALID', message);

export function parseZone(name: string | undefined): Zone {
  const text = name?.trim().slice(0, MAX_LENGTH).replace(/^Z$/i, 'UTC');
  if (!text) return Settings.defaultZone;
  const offset = /^(?:UTC|GMT)?([-+]\d\d?):?(\d\d)?$/i.exec(text);
  // The runtime maps abbreviations to one of their meanings: IST is India, Ireland and Israel.
  const isAbbreviation = /^[a-z]{2,5}$/i.test(text) && !/^(?:UTC|GMT|local)$/i.test(text);
  const zone = Info.normalizeZone(offset ? `UTC${offset[1]}:${offset[2] ?? '00'}` : text);
  if (zone.isValid && !isAbbreviation && Math.abs(zone.offset(0)) <= 18 * 60) return zone;
  throw invalid(
    `${JSON.stringify(text)} is no definite time zone; use UTC, an offset such as +02:00, or Europe/Berlin`,
  );
}

/** Reads a time as people type it. One that could mean two moments is refused. */
export function parseMoment(typed: string, zone: Zone, now: number): Moment {
  if (typed.length > MAX_LENGTH) throw invalid(`The time is longer than ${MAX_LENGTH} characters; ${EXAMPLES}`);
  const text = typed
    .trim()
    .replace(/^(['"])(.*)\1$/, '$2')
    .replace(/\s+/g, ' ');
  const moment = parseRelative(text, zone, now) ?? parseCalendar(yearFirst(text), zone) ?? parseUnix(text, zone);
  if (moment) return moment;
  const isDayFirstOrMonthFirst = /^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b/.test(text);
  const cause = isDayFirstOrMonthFirst ? 'could have the day or the month first' : 'is not a time with a date';
  throw invalid(`${JSON.stringify(text)} ${cause}; ${EXAMPLES}`);
}

export function formatMoment(milliseconds: number, zone: Zone): string {
  return DateTime.fromMillis(milliseconds, { zone }).toISO({ suppressMilliseconds: true }) ?? String(milliseconds);
}

function parseRelative(text: string, zone: Zone, now: number): Moment | undefined {
  if (/^now$/i.test(text)) return { milliseconds: now, zone };
  const terms = /^(.+) ago$/.exec(text.toLowerCase())?.[1];
  if (!terms) return undefined;
  let time = DateTime.fromMillis(now, { zone: 'UTC' });
  let read = 0;
  for (const [term, amount, spelling = ''] of terms.matchAll(/(\d{1,9}(?:\.\d+)?) ?([a-z]+),? ?/gy)) {
    const unit = UNITS.find(([pattern]) => pattern.test(spelling))?.[1];
    if (!unit) return undefined;
    time = time.minus({ [unit]: Number(amount) });
    read += term.length;
  }
  return read === terms.length && time.isValid ? { milliseconds: Math.round(time.toMillis()), zone } : undefined;
}

function parseUnix(text: string, zone: Zone): Moment | undefined {
  const [, seconds, fraction] = /^@?(\d+)(?:\.(\d+))?$/.exec(text) ?? [];
  if (!seconds) return undefined;
  if (seconds.length > 10)
    throw invalid(`${text} is too large for Unix seconds; if it counts milliseconds, divide by 1000`);
  // A year, a time of day or a spreadsheet's day number would silently mean the start of the log.
  if (seconds.length < 9 && text !== '0') throw invalid(`${text} is too small for Unix seconds; ${EXAMPLES}`);
  return { milliseconds: Number(seconds) * 1000 + fractionInMilliseconds(fraction), zone };
}

function parseCalendar(text: string, defaultZone: Zone): Moment | undefined {
  // Of bare digits, only 20270131 and 20270131140500 are dates.
  if (/^\d+(?:\.\d+)?$/.test(text) && !/^(?:\d{8}|\d{14}(?:\.\d+)?)$/.test(text)) return undefined;
  const date = DATE.exec(text);
  if (!date) return undefined;
  const rest = text.slice(date[0].length);
  const clock = CLOCK.exec(rest);
  const zoneName = rest.slice(clock?.[0].length).trim();
  const zone = zoneName ? parseZone(zoneName) : defaultZone;

  const [year = 0, month, day] = numbers(date.slice(1));
  const [hour = 0, minute = 0, second = 0] = numbers(clock?.slice(1, 8) ?? []);
  const half = clock?.[9]?.toUpperCase();
  const hourOfDay = half && hour <= 12 ? (hour % 12) + (half === 'P' ? 12 : 0) : hour;
  const fields = { year: year < 100 ? year + 2000 : year, month, day, hour: hourOfDay, minute, second };
  const time = DateTime.fromObject(fields, { zone });
  if (!time.isValid) throw invalid(`${JSON.stringify(text)} is not on the calendar; ${EXAMPLES}`);
  if (clock && (time.hour !== hourOfDay % 24 || time.minute !== minute)) {
    throw invalid(`${text} did not exist in ${zone.name}, where the clocks went forward; add an offset`);
  }
  const readings = time.getPossibleOffsets();
  if (clock && readings.length > 1) {
    const offsets = readings.map((reading) => reading.toFormat('ZZ')).join(' or ');
    throw invalid(`${text} occurred twice in ${zone.name}, where the clocks went back; add ${offsets}`);
  }
  return { milliseconds: time.toMillis() + fractionInMilliseconds(clock?.[8]), zone };
}

/** Respells a date whose month has a name, and leaves any other text as it is. */
function yearFirst(text: string): string {
  const dated = text.replace(WEEKDAY, '');
  const { day, month = '', year, rest } = NAMED_MONTH.map((form) => form.exec(dated)?.groups).find(Boolean) ?? {};
  const number =
    Info.months('long', { locale: 'en' }).findIndex((name) => name.toLowerCase().startsWith(month.toLowerCase())) + 1;
  return year && number ? `${year}-${number}-${day}${rest}` : text;
}

function numbers(groups: (string | undefined)[]): number[] {
  return groups.filter((group) => group !== undefined).map(Number);
}

function fractionInMilliseconds(digits = ''): number {
  return Number(digits.slice(0, 3).padEnd(3, '0'));
}
