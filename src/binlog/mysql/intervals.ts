import { bisect } from '../bisect.ts';

/** Inclusive at both ends. Lists of them are sorted, and no two touch. */
export type Interval = readonly [first: bigint, last: bigint];

/** The index of the first interval that reaches `value`, or the list's length. */
function firstReaching(intervals: readonly Interval[], value: bigint): number {
  return bisect(intervals.length, (index) => intervals[index]![1] < value);
}

export function overlaps(intervals: readonly Interval[], [first, last]: Interval): boolean {
  const candidate = intervals[firstReaching(intervals, first)];
  return candidate !== undefined && candidate[0] <= last;
}

export function encloses(intervals: readonly Interval[], [first, last]: Interval): boolean {
  const candidate = intervals[firstReaching(intervals, last)];
  return candidate !== undefined && candidate[0] <= first;
}

export function insert(intervals: Interval[], [first, last]: Interval): void {
  const from = firstReaching(intervals, first - 1n);
  let to = from;
  for (; to < intervals.length && intervals[to]![0] <= last + 1n; to++) {
    const [otherFirst, otherLast] = intervals[to]!;
    if (otherFirst < first) first = otherFirst;
    if (otherLast > last) last = otherLast;
  }
  intervals.splice(from, to - from, [first, last]);
}

/** Sorts and joins intervals given in any order. */
export function normalize(intervals: readonly Interval[]): Interval[] {
  const result: Interval[] = [];
  for (const interval of intervals.toSorted((a, b) => Number(a[0] - b[0]))) insert(result, interval);
  return result;
}

export function subtract(intervals: readonly Interval[], removed: readonly Interval[]): Interval[] {
  const result: Interval[] = [];
  for (const [start, last] of intervals) {
    let first = start;
    for (let i = firstReaching(removed, first); i < removed.length && removed[i]![0] <= last; i++) {
      if (removed[i]![0] > first) result.push([first, removed[i]![0] - 1n]);
      first = removed[i]![1] + 1n;
    }
    if (first <= last) result.push([first, last]);
  }
  return result;
}
