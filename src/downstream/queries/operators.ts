import { like } from '../../sql/like.ts';
import type { Operator, SqlValue } from '../../sql/syntax-tree.ts';
import { errors } from './errors.ts';

type Numeric = bigint | number;
type Present = NonNullable<SqlValue>;

const LEADING_NUMBER = /^[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?/i;

/** As SQL does it: text counts as the number that it starts with, or as 0. */
function toNumeric(value: Present): Numeric {
  if (typeof value !== 'string') return value;
  const digits = LEADING_NUMBER.exec(value.trimStart())?.[0] ?? '0';
  return /^[-+]?\d{1,20}$/.test(digits) ? BigInt(digits) : Number(digits);
}

export function toInteger(value: Present): bigint {
  const numeric = toNumeric(value);
  return typeof numeric === 'bigint' ? numeric : BigInt(Math.round(Number(inRange(numeric))));
}

export function isTrue(value: SqlValue): boolean {
  return value !== null && Number(toNumeric(value)) !== 0;
}

export const fromBoolean = (condition: boolean): bigint => (condition ? 1n : 0n);
const isFalse = (value: SqlValue): boolean => value !== null && !isTrue(value);

function inRange(result: Numeric | null): Numeric | null {
  const fits = typeof result === 'bigint' ? result >= -(2n ** 63n) && result < 2n ** 64n : Number.isFinite(result ?? 0);
  if (!fits) throw errors.outOfRange();
  return result;
}

/** Two texts compare without regard to case; anything else compares as numbers. */
function compare(left: Present, right: Present): number {
  const bothText = typeof left === 'string' && typeof right === 'string';
  const [a, b] = bothText ? [left.toLowerCase(), right.toLowerCase()] : [toNumeric(left), toNumeric(right)];
  return Number(a > b) - Number(a < b);
}

type Apply = (left: SqlValue, ...operands: SqlValue[]) => SqlValue;

/** NULL on either side gives NULL. */
function strict(apply: (left: Present, right: Present) => SqlValue): Apply {
  return (left, right = null) => (left === null || right === null ? null : apply(left, right));
}

function comparison(holds: (order: number) => boolean): Apply {
  return strict((left, right) => fromBoolean(holds(compare(left, right))));
}

function arithmetic(
  onIntegers: (a: bigint, b: bigint) => Numeric | null,
  onFloats: (a: number, b: number) => Numeric | null,
): Apply {
  return strict((left, right) => {
    const [a, b] = [toNumeric(left), toNumeric(right)];
    return inRange(typeof a === 'bigint' && typeof b === 'bigint' ? onIntegers(a, b) : onFloats(Number(a), Number(b)));
  });
}

const equal = comparison((order) => order === 0);
const atMost = comparison((order) => order <= 0);
const atLeast = comparison((order) => order >= 0);
const subtract = arithmetic(
  (a, b) => a - b,
  (a, b) => a - b,
);
const divide = (a: Numeric, b: Numeric): number | null => (Number(b) === 0 ? null : Number(a) / Number(b));

function and(...values: SqlValue[]): SqlValue {
  if (values.some(isFalse)) return 0n;
  return values.includes(null) ? null : 1n;
}

function or(...values: SqlValue[]): SqlValue {
  if (values.some(isTrue)) return 1n;
  return values.includes(null) ? null : 0n;
}

export const OPERATORS: Record<Operator, Apply> = {
  AND: and,
  OR: or,
  XOR: strict((left, right) => fromBoolean(isTrue(left) !== isTrue(right))),
  NOT: (value) => (value === null ? null : fromBoolean(!isTrue(value))),
  '=': equal,
  '<=>': (left, right = null) => equal(left, right) ?? fromBoolean(left === right),
  '<>': comparison((order) => order !== 0),
  '<': comparison((order) => order < 0),
  '<=': atMost,
  '>': comparison((order) => order > 0),
  '>=': atLeast,
  'IS NULL': (value) => fromBoolean(value === null),
  IN: (value, ...candidates) => or(...candidates.map((candidate) => equal(value, candidate))),
  LIKE: strict((text, pattern) => fromBoolean(like(String(text), String(pattern)))),
  BETWEEN: (value, low = null, high = null) => and(atLeast(value, low), atMost(value, high)),
  '+': arithmetic(
    (a, b) => a + b,
    (a, b) => a + b,
  ),
  '-': subtract,
  '*': arithmetic(
    (a, b) => a * b,
    (a, b) => a * b,
  ),
  '/': arithmetic(divide, divide),
  DIV: arithmetic(
    (a, b) => (b === 0n ? null : a / b),
    (a, b) => (b === 0 ? null : toInteger(Math.trunc(a / b))),
  ),
  '%': arithmetic(
    (a, b) => (b === 0n ? null : a % b),
    (a, b) => (b === 0 ? null : a % b),
  ),
  NEGATE: (value) => subtract(0n, value),
};
