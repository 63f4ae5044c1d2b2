/** Label values in the order of the definition's `labels`, and the value. A value that is not known is left out. */
export type Sample = [labels: string[], value: Value];
type Value = number | boolean | null | undefined;

/** A metric that is read from a status at each scrape, so that nothing on the hot path counts for Prometheus. */
export interface Definition<Source> {
  name: string;
  type: 'gauge' | 'counter';
  help: string;
  labels: string[];
  read(source: Source): Value | Sample[];
}

function definer(type: Definition<unknown>['type']) {
  return <Source>(
    name: string,
    help: string,
    read: Definition<Source>['read'],
    labels: string[] = [],
  ): Definition<Source> => ({
    name: `binrelay_${name}`,
    type,
    help,
    labels,
    read,
  });
}

export const gauge = definer('gauge');
export const counter = definer('counter');

/** Definitions for one part of a status. They have no samples while that part is absent. */
export function within<Whole, Part>(
  select: (whole: Whole) => Part | undefined,
  definitions: Definition<Part>[],
): Definition<Whole>[] {
  return definitions.map((definition) => ({
    ...definition,
    read: (whole) => {
      const part = select(whole);
      return part === undefined ? undefined : definition.read(part);
    },
  }));
}

export function byKey(counts: Record<string, number>): Sample[] {
  return Object.entries(counts).map(([key, count]) => [[key], count]);
}

/** The most series of one per-reader metric, however many readers there are or have been. */
export const MAX_READER_SERIES = 2000;

/** One sample for each set of labels, the worst, and only the worst sets if there are too many. */
export function worstOf(samples: [string[], number][], worst: 'highest' | 'lowest'): Sample[] {
  const direction = worst === 'highest' ? -1 : 1;
  const kept = new Map<string, Sample>();
  for (const sample of samples.sort((a, b) => direction * (a[1] - b[1]))) {
    if (kept.size === MAX_READER_SERIES) break;
    const key = sample[0].join('\0');
    if (!kept.has(key)) kept.set(key, sample);
  }
  return [...kept.values()];
}
