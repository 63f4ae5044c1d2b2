/** Sizes, rates, durations and switches as people type them. Each parser throws `InvalidValue`. */

export class InvalidValue extends Error {}

const NUMBER = String.raw`(\d+(?:\.\d+)?|\.\d+)`;
const SIZE = new RegExp(String.raw`^${NUMBER}\s*(?:([kmgtp])(i?))?(b|bytes?)?$`, 'i');
const BIT_RATE = new RegExp(String.raw`^${NUMBER}\s*([kmg])?(?:bps|bits?(?:/s)?)$`, 'i');
const DURATION_PART = new RegExp(String.raw`${NUMBER}\s*([a-z]+)[\s,]*`, 'iy');

const MILLISECONDS: [unit: RegExp, length: number][] = [
  [/^(ms|msecs?|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, 1000],
  [/^(m|mins?|minutes?)$/i, 60_000],
  [/^(h|hrs?|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, 86_400_000],
  [/^(w|wks?|weeks?)$/i, 7 * 86_400_000],
  [/^(y|yrs?|years?)$/i, 365 * 86_400_000],
];

/** Drops digit separators. A lone comma stays an error: "1,500 GB" is 1.5 in half of the world. */
function withoutSeparators(text: string): string {
  const plain = text
    .trim()
    .replace(/(?<=\d)(_|[\s'](?=\d{3}(?!\d)))/g, '')
    .replace(/^\d{1,3}(,\d{3}){2,}/, (digits) => digits.replaceAll(',', ''));
  if (/\d,\d/.test(plain)) {
    throw new InvalidValue(`the comma in "${text}" can be read in two ways; write 1.5 or 1500`);
  }
  return plain;
}

const powerOf = (prefix: string | undefined): number => (prefix ? 'kmgtp'.indexOf(prefix.toLowerCase()) + 1 : 0);

/** KB, MB and GB are powers of 1000. KiB, MiB and GiB are powers of 1024, as are K, M and G in MySQL's way. */
export function parseSize(text: string): number {
  const match = SIZE.exec(withoutSeparators(text));
  if (!match) throw new InvalidValue(`"${text}" is not a size; write it like 500GB or 128MiB`);
  const [, amount, prefix, binary, bytes] = match;
  if (!prefix && !bytes && Number(amount) > 0 && Number(amount) < 1024) {
    throw new InvalidValue(`"${text}" has no unit; write it like ${amount}MB or ${amount}GB`);
  }
  return Math.round(Number(amount) * (bytes && !binary ? 1000 : 1024) ** powerOf(prefix));
}

/** In bytes per second. */
export function parseRate(text: string): number {
  const plain = withoutSeparators(text);
  if (/[KMG]b\/s$/.test(plain)) throw new InvalidValue(`"${text}" may mean bits or bytes; write MB/s or Mbit/s`);
  const bits = plain.endsWith('Bps') ? null : BIT_RATE.exec(plain);
  if (bits) return Math.round((Number(bits[1]) * 1000 ** powerOf(bits[2])) / 8);
  const size = plain.replace(/\s*(\/\s*s(ec)?|ps)$/i, '');
  if (!SIZE.test(size)) throw new InvalidValue(`"${text}" is not a rate; write it like 20MB/s or 100Mbit/s`);
  return parseSize(size);
}

/** In milliseconds: "7d", "90 minutes", "1h 30m". */
export function parseDuration(text: string): number {
  const plain = withoutSeparators(text);
  if (plain === '0') return 0;
  if (/^[\d.]+$/.test(plain)) throw new InvalidValue(`"${text}" has no unit; write it like ${plain}s or ${plain}d`);
  if (/^[\d.]+\s*M$/.test(plain))
    throw new InvalidValue(`"${text}" may mean minutes or months; write min, or use days`);
  let total = 0;
  DURATION_PART.lastIndex = 0;
  do {
    const [, amount, unit = ''] = DURATION_PART.exec(plain) ?? [];
    const length = MILLISECONDS.find(([spelling]) => spelling.test(unit))?.[1];
    if (!length) throw new InvalidValue(`"${text}" is not a duration; write it like 30s, 10m, 12h, 7d or 2w`);
    total += Number(amount) * length;
  } while (DURATION_PART.lastIndex < plain.length);
  return Math.round(total);
}

export function parseInteger(text: string, least: number, most: number): number {
  const plain = withoutSeparators(text);
  const value = Number(plain);
  if (!/^\d+$/.test(plain) || value < least || value > most) {
    throw new InvalidValue(`"${text}" is not a whole number from ${least} to ${most}`);
  }
  return value;
}

export function parseSwitch(text: string): boolean {
  if (/^(true|on|yes|1)$/i.test(text)) return true;
  if (/^(false|off|no|0)$/i.test(text)) return false;
  throw new InvalidValue(`"${text}" is neither true nor false`);
}
