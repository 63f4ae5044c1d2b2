/** How many of the indexes below `length` pass `holds`, which must be true up to some index and false from there. */
export function bisect(length: number, holds: (index: number) => boolean): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (holds(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The index of the last item for which `holds` is true, where it is true of a prefix of them; -1 with none. */
export function lastWhere<T>(items: readonly T[], holds: (item: T) => boolean): number {
  return bisect(items.length, (index) => holds(items[index]!)) - 1;
}
