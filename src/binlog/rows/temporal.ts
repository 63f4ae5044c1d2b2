const ZERO_DATETIME = '0000-00-00 00:00:00';

function pad(value: number, digits = 2): string {
  return String(value).padStart(digits, '0');
}

function date(year: number, month: number, day: number): string {
  return `${pad(year, 4)}-${pad(month)}-${pad(day)}`;
}

function fraction(microseconds: number, scale: number): string {
  return scale > 0 ? `.${pad(microseconds, 6).slice(0, scale)}` : '';
}

/** hours (10 bits) | minutes (6) | seconds (6) */
function clock(bits: number): string {
  return `${pad(bits >> 12)}:${pad((bits >> 6) & 63)}:${pad(bits & 63)}`;
}

/** year * 13 + month (17 bits) | day (5) | hours (5) | minutes (6) | seconds (6) */
function dateAndClock(bits: number): string {
  const days = Math.floor(bits / 2 ** 17);
  const months = days >> 5;
  return `${date(Math.floor(months / 13), months % 13, days & 31)} ${clock(bits % 2 ** 17)}`;
}

function utc(seconds: number): string {
  return new Date(seconds * 1000).toISOString().slice(0, 19).replace('T', ' ');
}

/** A fraction takes one big-endian byte for every two digits. */
function readMicroseconds(bytes: Buffer, start: number, scale: number): number {
  const size = Math.ceil(scale / 2);
  return size === 0 ? 0 : bytes.readUIntBE(start, size) * 100 ** (3 - size);
}

/** year (15 bits) | month (4) | day (5), little-endian */
export function decodeDate(bytes: Buffer, start: number): string {
  const bits = bytes.readUIntLE(start, 3);
  return date(bits >> 9, (bits >> 5) & 15, bits & 31);
}

export function decodeDatetime(bytes: Buffer, start: number, scale: number): string {
  const whole = bytes.readUIntBE(start, 5) - 2 ** 39;
  return dateAndClock(whole) + fraction(readMicroseconds(bytes, start + 5, scale), scale);
}

export function decodeTimestamp(bytes: Buffer, start: number, scale: number): string {
  const seconds = bytes.readUInt32BE(start);
  const microseconds = readMicroseconds(bytes, start + 4, scale);
  return (seconds === 0 && microseconds === 0 ? ZERO_DATETIME : utc(seconds)) + fraction(microseconds, scale);
}

/** The clock and its fraction are one signed number, biased so that the bytes sort. */
export function decodeTime(bytes: Buffer, start: number, scale: number): string {
  const fractionSize = Math.ceil(scale / 2);
  const second = 256 ** fractionSize;
  const signed = bytes.readUIntBE(start, 3 + fractionSize) - 2 ** 23 * second;
  const magnitude = Math.abs(signed);
  const microseconds = (magnitude % second) * 100 ** (3 - fractionSize);
  return (signed < 0 ? '-' : '') + clock(Math.floor(magnitude / second)) + fraction(microseconds, scale);
}

/** Inside JSON, every temporal type is a signed 64-bit number whose low 24 bits are microseconds. */
export function decodePackedTemporal(packed: bigint, type: 'date' | 'time' | 'datetime' | 'timestamp'): string {
  const magnitude = packed < 0n ? -packed : packed;
  const whole = Number(magnitude >> 24n);
  const digits = fraction(Number(magnitude & 0xffffffn), 6);
  if (type === 'time') return (packed < 0n ? '-' : '') + clock(whole) + digits;
  return type === 'date' ? dateAndClock(whole).slice(0, 10) : dateAndClock(whole) + digits;
}

// Before MySQL 5.6 there were no fractions, and TIME and DATETIME were their decimal digits.

export function decodeOldTime(bytes: Buffer, start: number): string {
  const digits = bytes.readIntLE(start, 3);
  return (digits < 0 ? '-' : '') + pad(Math.abs(digits), 6).replace(/(..)(..)$/, ':$1:$2');
}

export function decodeOldDatetime(bytes: Buffer, start: number): string {
  const digits = pad(Number(bytes.readBigUInt64LE(start)), 14);
  return digits.replace(/^(....)(..)(..)(..)(..)/, '$1-$2-$3 $4:$5:');
}

export function decodeOldTimestamp(bytes: Buffer, start: number): string {
  const seconds = bytes.readUInt32LE(start);
  return seconds === 0 ? ZERO_DATETIME : utc(seconds);
}
