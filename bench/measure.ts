import type { ChildProcess } from 'node:child_process';
import { readFileSync } from 'node:fs';

export const MB = 1e6;
export const GB = 1e9;

type Process = { child: ChildProcess | undefined };

export function percentile(values: number[], fraction: number): number {
  if (values.length === 0) throw new Error('Nothing was measured');
  const sorted = Float64Array.from(values).sort();
  const at = (sorted.length - 1) * fraction;
  return (sorted[Math.floor(at)]! + sorted[Math.ceil(at)]!) / 2;
}

export const median = (values: number[]) => percentile(values, 0.5);

/** User and system time of all threads, in the kernel's steps of 10 ms. */
export function cpuSeconds({ child }: Process): number {
  const fields = readFileSync(`/proc/${child?.pid}/stat`, 'latin1').split(') ')[1]!.split(' ');
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

export async function milliseconds(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export async function medianMilliseconds(repeats: number, work: (repeat: number) => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (let repeat = 0; repeat < repeats; repeat++) times.push(await milliseconds(() => work(repeat)));
  return median(times);
}

/** Measures each side in turn, with the order reversed every round, and gives each side's median of every figure. */
export async function interleave<Side extends string, Subject, Figures extends Record<string, number>>(
  rounds: number,
  sides: Record<Side, Subject>,
  measure: (subject: Subject) => Promise<Figures>,
): Promise<Record<Side, Figures>> {
  const order = Object.keys(sides) as Side[];
  const samples = new Map(order.map((side) => [side, [] as Figures[]]));
  for (let round = 0; round < rounds; round++) {
    for (const side of order) samples.get(side)!.push(await measure(sides[side]));
    order.reverse();
  }
  const medians = (runs: Figures[]) =>
    Object.fromEntries(Object.keys(runs[0]!).map((key) => [key, median(runs.map((run) => run[key]!))]));
  return Object.fromEntries([...samples].map(([side, runs]) => [side, medians(runs)])) as Record<Side, Figures>;
}
